import numpy as np
import pytest
from support.sensor_messages import (
    hear,
    imu,
    new_rig,
    odometry,
    pose,
    pressure,
    sounding,
    times_s,
    twist,
)

# A sensor's usual reading, or a far one.
READINGS = {
    "pressure": lambda t, far: pressure(t, 2e5 + 9000 * t + 30_000 * far),
    "dvl": lambda t, far: twist(t, (0.5 + 0.3 * t, 1.0 * far, 0)),
    "range": lambda t, far: sounding(t, 2 + 0.5 * t + 1.0 * far),
    "odom": lambda t, far: odometry(t, pose(2 * t, 5 * far)),
    "imu": lambda t, far: imu(t, pose(roll=120 * far, yaw=90 * t)),
}
EVERY_S = [tick / 10 for tick in range(30)]


@pytest.mark.parametrize("kind", READINGS)
@pytest.mark.parametrize("spikes_s", [(), (0.0,), (1.0,), (1.0, 1.1), (1.0, 1.2, 1.4, 1.6)])
def test_spikes_are_the_only_readings_lost(kind, spikes_s):
    samples = hear(new_rig(), kind, lambda t: READINGS[kind](t, t in spikes_s))
    assert times_s(samples) == [t for t in EVERY_S if t not in spikes_s]


@pytest.mark.parametrize("kind", READINGS)
def test_a_true_step_is_followed_by_its_third_reading(kind):
    samples = hear(new_rig(), kind, lambda t: READINGS[kind](t, t >= 1), count=13)
    assert times_s(samples) == EVERY_S[:13]


def test_a_spike_after_a_dropout_is_still_a_spike():
    def echo(t):
        return sounding(t, 0 if 1 <= t < 9 else 6 if t == 9 else 2)

    samples = hear(new_rig(), "range", echo, count=100)
    np.testing.assert_allclose([sample.ground_m[2] for sample in samples], [-2.1] * 19)


def test_a_depth_of_minus_267_m_never_passes_however_long_it_lasts():
    samples = hear(new_rig(), "pressure", lambda t: pressure(t, -267e4 if t >= 1 else 2e5))
    assert [sample.pascals for sample in samples] == [2e5] * 10

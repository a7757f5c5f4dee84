import numpy as np
import pytest
from support.sensor_messages import ZERO_S, hear, new_rig, ns, pressure, show, times_s


def reading(clock):
    """Each pressure tells when it was truly measured."""
    return lambda seconds: pressure(clock(seconds), 2e5 + seconds)


def errors_s(samples):
    return np.array(times_s(samples)) - [sample.pascals - 2e5 for sample in samples]


@pytest.mark.parametrize("off_s", [-7200, -1.5, 1.5, 5, 3600])
def test_a_clock_that_is_seconds_or_hours_off(off_s):
    rig = new_rig()
    samples = hear(rig, "pressure", reading(lambda t: t + off_s))
    assert len(samples) == 25 and np.abs(errors_s(samples)).max() < 1e-3
    (warning,) = rig.warnings
    assert f"/pressure are {off_s:+.1f} s off" in warning


def test_zero_stamps_are_replaced_by_the_arrival():
    rig = new_rig()
    samples = hear(rig, "pressure", reading(lambda _: ZERO_S))
    assert len(samples) == 30 and np.abs(errors_s(samples)).max() < 1e-3
    assert "are zero" in rig.warnings[0]


@pytest.mark.parametrize("before_s", [0, 3600])
@pytest.mark.parametrize("step_s", [-3600, -3, 3, 40])
def test_a_step_mid_dive_costs_half_a_second_and_keeps_the_sensors_delay(before_s, step_s):
    rig = new_rig()
    samples = hear(rig, "pressure", reading(lambda t: t - 0.2 + before_s + step_s * (t >= 3)), 60)
    assert len(samples) >= 50 and np.ptp(errors_s(samples)) < 0.21
    assert np.ptp(errors_s(samples)) < 1e-3 or before_s == -step_s
    assert "stepped by" in rig.warnings[0]


def test_a_clock_that_drifts_is_kept_within_a_second():
    samples = hear(new_rig(), "pressure", reading(lambda t: 0.99 * t), 3000)
    assert len(samples) > 2950 and np.abs(errors_s(samples)).max() <= 1.001


def test_stray_repeated_and_late_stamps_give_no_samples():
    odd = {0.5: 500, 1.0: 0.9, 1.5: 1.2, 2.0: -500}
    rig = new_rig()
    samples = hear(rig, "pressure", reading(lambda t: odd.get(t, t)))
    assert len(samples) == 26 and np.abs(errors_s(samples)).max() < 1e-3
    assert rig.warnings == ()


def test_a_driver_that_repeats_its_last_reading_gives_nothing_more():
    assert len(hear(new_rig(), "pressure", reading(lambda t: min(t, 0.9)), 80)) == 10


@pytest.mark.parametrize(
    ("settings", "off_s", "moved_s"),
    [
        ({"camera_time_offset": -0.15}, 0, 0.15),
        ({"camera_time_offset": -1.5}, 0, 1.5),
        ({"camera_time_offset": 3600}, 3600, 0),
        ({"pressure_time_offset": -7200.25}, 7200, -0.25),
        ({"pressure_time_offset": -0.1, "camera_time_offset": -0.3}, 0, 0.2),
    ],
)
def test_offsets_move_the_sensors_and_are_not_second_guessed(settings, off_s, moved_s):
    rig = new_rig(**settings)
    samples = hear(rig, "pressure", reading(lambda t: t + off_s))
    np.testing.assert_allclose(errors_s(samples), [moved_s] * 30, atol=1e-3)
    assert rig.warnings == ()


@pytest.mark.parametrize(
    ("arrival", "image_delay_s"),
    [
        (lambda t: t + 3e7, 0),
        (lambda t: 3e7 + 20 * t, 0),
        (lambda t: 3e7 + t / 10, 0),
        (lambda t: t + 60 * (t > 2.02), 0),
        (lambda t: t, 1.8),
    ],
    ids=["a year later", "slowly", "fast", "paused", "late images"],
)
def test_the_manner_of_playback_changes_no_stamp(arrival, image_delay_s):
    rig, samples = new_rig(), []
    for tick in range(100):
        seconds = tick / 20
        if tick % 20 == 0:
            show(rig, seconds - image_delay_s, received_s=arrival(seconds))
        samples += rig.samples("pressure", "/p", pressure(seconds), ns(arrival(seconds)))
    assert times_s(samples) == [tick / 20 for tick in range(100)]
    assert rig.warnings == ()


def test_a_bag_that_loops_gives_its_samples_again():
    rig = new_rig()
    first, second = (times_s(hear(rig, "pressure", pressure)) for _ in range(2))
    assert first == second and len(first) == 30

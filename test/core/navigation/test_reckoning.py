import numpy as np
import pytest
from numpy.testing import assert_allclose

from wat3r_core.camera import Camera
from wat3r_core.frames import Attitude, Velocity
from wat3r_core.geometry import invert
from wat3r_core.navigation.stations import Part
from wat3r_core.navigation.suite import SensorSuite
from wat3r_core.render.dive import Dive
from wat3r_core.render.instruments import Faults, Instruments
from wat3r_core.render.paths import Vehicle, arc, descend, plan_path, straight, turn
from wat3r_core.render.seabed import make_seabed

METRIC = Part(0, scale_kinds=frozenset({"dvl"}))


def suite_of(samples):
    suite = SensorSuite(1025)
    for sample in samples:
        suite.add(sample)
    return suite


@pytest.mark.parametrize("kinds", [("imu", "dvl"), ("odom",)])
@pytest.mark.parametrize("seed", range(3))
def test_perfect_sensors_reckon_the_true_path(seed, kinds):
    random, seabed = np.random.default_rng(seed), make_seabed(0)
    legs = [straight(1), turn(random.uniform(-200, 200)), descend(0.5), arc(1, 100)]
    path = plan_path(seabed, legs, 10, Vehicle(sway=3))
    instruments = Instruments(Dive(seabed, Camera(8, 8, 8.0), path, 10), seed, Faults.none())
    times_s = np.sort(random.uniform(0.5, len(path) / 10 - 0.5, 6))
    reckoner = suite_of(instruments.samples(kinds)).reckoner(METRIC, times_s[0], times_s[-1])
    truth = instruments.world_from_base(times_s * 1e9)
    assert_allclose(reckoner.motion(times_s), invert(truth[0]) @ truth, atol=0.01)


def test_reckoning_outlasts_a_short_dropout_only():
    attitudes = [Attitude(i * 10**8, "imu", np.eye(3)) for i in range(300)]
    speeds = [Velocity(i * 10**8, "dvl", np.array([0.5, 0, 0]), np.zeros(3)) for i in range(100)]
    suite = suite_of(attitudes + speeds)
    motion = suite.reckoner(METRIC, 11.0, 12.0).motion(np.array([11.0, 12.0]))
    assert_allclose(motion[1, :3, 3], [0.5, 0, 0], atol=1e-9)
    assert suite.reckoner(METRIC, 15.0, 15.1) is None
    assert suite.reckoner(Part(0), 1.0, 2.0) is None
    assert "nothing for 20 s" in suite.reports()[1].fault


def test_samples_that_are_late_or_no_numbers_are_left_out():
    good = [Velocity(i * 10**8, "dvl", np.ones(3), np.zeros(3)) for i in range(10)]
    bad = [
        Velocity(0, "dvl", np.full(3, 50.0), np.zeros(3)),
        Velocity(10**9, "dvl", np.full(3, np.nan), np.zeros(3)),
        *(Attitude(i * 10**8, "imu", np.zeros((3, 3))) for i in range(5)),
    ]
    (log,) = suite_of(good + bad).chosen().values()
    assert_allclose(log.values[-1, :3], 0.9)

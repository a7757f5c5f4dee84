from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from support.seabeds import seabed

from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.geometry import angle_rad, invert, rotate, transform
from wat3r_core.render.dive import Dive
from wat3r_core.render.instruments import DEVICES, DVL, Faults, Instruments
from wat3r_core.render.paths import Vehicle, arc, descend, plan_path, turn

PERFECT = Faults.none()


@cache
def dive(pitch_deg=50):
    legs = [descend(1), arc(3, 300), turn(90)]
    path = plan_path(seabed(), legs, 8, Vehicle(pitch_deg=pitch_deg))
    return Dive(seabed(), Camera(64, 48, 50.0), path, 8)


def read(kind, field, faults=PERFECT, seed=0):
    """A sensor's stamps and values, and the true base at those stamps."""
    instruments = Instruments(dive(), seed, faults)
    samples = instruments.samples([kind])
    stamps_ns = np.array([sample.stamp_ns for sample in samples])
    values = np.array([getattr(sample, field) for sample in samples])
    return stamps_ns, values, instruments.world_from_base(stamps_ns)


@pytest.mark.parametrize("pitch_deg", [0, 50, 90])
def test_the_base_is_level_and_carries_the_camera(pitch_deg):
    instruments = Instruments(dive(pitch_deg))
    world_from_base = instruments.world_from_base(np.arange(len(dive())) * 125_000_000)
    assert world_from_base[:, 2, 2].min() > np.cos(np.radians(2))
    assert world_from_base[0, 0, 0] > 0.99
    world_from_camera = world_from_base @ instruments.base_from_camera
    assert np.allclose(world_from_camera, dive(pitch_deg).world_from_camera)


def test_samples_are_in_order_and_do_not_depend_on_the_other_sensors():
    samples = Instruments(dive(), 3).samples(DEVICES)
    assert (np.diff([sample.stamp_ns for sample in samples]) > 0).all()
    among_all = [sample.velocity_m_s for sample in samples if sample.source == DVL.topic]
    assert np.array_equal(among_all, read("dvl", "velocity_m_s", Faults(), seed=3)[1])


def test_perfect_sensors_reckon_the_true_path():
    _, odom_from_base, truth = read("odom", "odom_from_base")
    reckoned = truth[0] @ invert(odom_from_base[0]) @ odom_from_base
    assert np.abs(reckoned - truth)[:, :3, 3].max() < 0.005
    assert np.degrees(angle_rad(invert(reckoned) @ truth)).max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_dvl_has_the_stated_scale_error_and_bias(seed):
    true_m_s = read("dvl", "velocity_m_s", seed=seed)[1]
    scaled = read("dvl", "velocity_m_s", replace(PERFECT, dvl_scale_error=0.01), seed)[1]
    biased = read("dvl", "velocity_m_s", replace(PERFECT, dvl_bias_m_s=0.01), seed)[1]
    assert np.allclose(np.abs(scaled / true_m_s - 1), 0.01)
    assert np.allclose(np.linalg.norm(biased - true_m_s, axis=1), 0.01)


def test_acoustic_sensors_drop_out():
    for kind, field in ("dvl", "velocity_m_s"), ("range", "ground_m"):
        kept = len(read(kind, field, replace(PERFECT, dropout_share=0.3))[0])
        assert 0.5 < kept / len(read(kind, field)[0]) < 0.9


def test_the_heading_drifts_and_gravity_does_not():
    stamps_ns, attitude, truth = read("imu", "level_from_base", Faults())
    level_from_world = attitude @ truth[:, :3, :3].swapaxes(1, 2)
    assert np.degrees(np.arccos(level_from_world[:, 2, 2])).max() < 1
    heading = np.unwrap(np.arctan2(level_from_world[:, 1, 0], level_from_world[:, 0, 0]))
    drift_deg_s = np.polyfit(stamps_ns / 1e9, np.degrees(heading), 1)[0]
    assert abs(drift_deg_s) == pytest.approx(0.05, abs=0.002)


def test_the_beam_ends_on_the_ground_or_on_what_stands_there():
    _, ground_m, truth = read("range", "ground_m")
    x, y, z = torch.from_numpy(transform(truth, ground_m)).float().T[:, None, None]
    above_m = z - seabed().terrain.height_at(x, y)
    assert above_m.min() > -0.01
    assert above_m.median() < 0.005


def test_pressure_follows_the_depth_of_its_own_port():
    _, pascals, truth = read("pressure", "pascals")
    z = truth[:, 2, 3] + rotate(truth, read("pressure", "position_m")[1])[:, 2]
    assert np.ptp(z) > 0.9
    assert np.ptp(pascals + 1025 * 9.80665 * z) < 1e-6


def test_an_unknown_sensor_is_refused():
    with pytest.raises(InputError, match="sonar"):
        Instruments(dive()).samples(["sonar"])

"""Where metres come from, and what happens to a sensor that is wrong."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.scoring import align
from support.voyages import bend, changed, circuit, descent

from wat3r_core.frames import Altitude, Attitude, Frame, Odometry, Pressure, Velocity
from wat3r_core.geometry import invert, nudge, rotation_vector, transform
from wat3r_core.render.instruments import ALTIMETER, DVL, IMU, PRESSURE, RAW_KINDS

WITH_ODOMETRY = (*RAW_KINDS, "odom")


def faster(factor, after_s=0.0):
    return changed(Velocity, lambda s: replace(s, velocity_m_s=factor * s.velocity_m_s), after_s)


def hull_air(sample):
    return replace(sample, pascals=101_325 + 30 * np.sin(sample.stamp_ns))


def test_with_no_sensor_nothing_claims_metres():
    run = bend().run(kinds=())
    assert (run.segment.metric, run.segment.scale_source) == (False, "none")
    assert not any(pose.metric for pose in run.poses)
    assert run.reconstructor.status.scale_source == "none"


def test_all_sensors_give_metres_and_gravity_to_poses_depth_and_map():
    voyage = bend()
    run = voyage.run(mapper=True)
    assert run.segment.scale_source.startswith("dvl+altimeter")
    assert run.scale_error < 0.02
    assert run.segment.level
    assert run.tilt_deg < 0.6
    assert run.result.warnings == ()

    metric = [pose.metric for pose in run.poses]
    assert len(metric) == len(voyage.frames)
    assert metric == sorted(metric)
    assert metric.index(True) <= 3 * voyage.rate_hz

    depths = [depth for update in run.updates for depth in update.depths if depth.pose.metric]
    assert len(depths) > 10
    for depth in depths:
        truth = voyage.depth(voyage.index(depth.pose.stamp_ns))
        assert np.nanmedian(depth.depth / truth) == pytest.approx(1, abs=0.04)

    # The base starts at the origin, and the ground is where the altimeter has it.
    map_from_base = run.segment.map_from_camera[0] @ invert(voyage.instruments.base_from_camera)
    assert np.abs(map_from_base[:3, 3]).max() < 0.02
    middle = len(voyage.frames) // 2
    seen = transform(invert(run.segment.map_from_camera[middle]), run.segment.cloud.xyz)
    pixels = voyage.camera.project(seen)
    x, y = pixels[inside := voyage.camera.contains(pixels)].round().astype(int).T
    assert np.median(seen[inside, 2] / voyage.depth(middle)[y, x]) == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize(
    ("kind", "name"), [("dvl", "dvl"), ("range", "altimeter"), ("odom", "odometry")]
)
def test_each_sensor_of_length_is_enough(kind, name):
    run = descent().run(kinds=(kind,))
    assert run.segment.scale_source == name
    assert run.scale_error < 0.03


def test_at_one_speed_the_scale_is_as_good_as_the_dvl():
    """Its bias along the way cannot be told from a gain then. On this dive the two add up to 3%."""
    run, instruments = bend().run(kinds=("odom",)), bend().instruments
    reckoned = instruments.dead_reckoning(run.segment.stamps_ns) @ instruments.base_from_camera
    own = align(reckoned[:, :3, 3], bend().world_from_camera[:, :3, 3])
    assert run.world_from_map.scale == pytest.approx(own.scale, abs=0.005)


def test_without_the_cameras_mount_sensors_give_no_metres():
    voyage = bend()
    run = voyage.run(frames=[Frame(frame.stamp_ns, frame.rgb) for frame in voyage.frames[:25]])
    assert not run.segment.metric
    assert any("camera's mount" in warning for warning in run.result.warnings)


@pytest.mark.parametrize("kinds", [("pressure",), ("pressure", "imu")])
def test_pressure_gives_metres_only_once_the_depth_has_changed(kinds):
    voyage = descent()
    run = voyage.run(kinds)
    assert not any(pose.metric for pose in run.poses if pose.stamp_ns < 4.2e9)
    assert run.poses[-1].metric
    assert run.segment.scale_source == "pressure"
    assert run.scale_error < 0.02


def test_an_imu_alone_levels_a_map_that_stays_unscaled():
    run = bend().run(("imu", "pressure"))
    assert (run.segment.metric, run.segment.level) == (False, True)
    assert run.tilt_deg < 1


def test_hull_air_is_rejected_by_name():
    run = descent().run(edit=changed(Pressure, hull_air))
    assert "air in the hull" in run.fault(PRESSURE.topic)
    assert run.scale_error < 0.02
    assert run.ate < 0.003


def test_of_two_pressures_the_outside_one_is_used():
    def with_hull(samples):
        inside = [hull_air(each) for each in samples if isinstance(each, Pressure)]
        return [*(replace(each, source="/hull") for each in inside), *samples]

    run = descent().run(("pressure", "imu"), with_hull)
    assert (run.fault(PRESSURE.topic), run.segment.scale_source) == ("", "pressure")
    assert "air in the hull" in run.fault("/hull")
    assert run.scale_error < 0.02


def test_spikes_and_dropouts_that_get_this_far_do_no_harm():
    def spoilt(sample):
        time_s = sample.stamp_ns / 1e9
        spike = replace(sample, velocity_m_s=np.array([9.0, -4, 2]))
        return None if 3 < time_s < 5 else spike if 7 < time_s < 7.15 else sample

    run = bend().run(edit=changed(Velocity, spoilt))
    assert run.scale_error < 0.02
    assert run.ate < 0.002


def test_an_outvoted_dvl_is_dropped_and_named():
    run = bend().run(WITH_ODOMETRY, faster(1.5))
    assert "times those of" in run.fault(DVL.topic)
    assert any(warning.startswith(f"{DVL.topic} was dropped") for warning in run.result.warnings)
    assert "dvl" not in run.segment.scale_source
    assert run.scale_error < 0.02


def test_a_dvl_that_fails_on_the_way_is_dropped():
    run = circuit().run(edit=faster(1.5, after_s=10))
    assert run.fault(DVL.topic)
    assert not run.fault(ALTIMETER.topic)
    assert run.scale_error < 0.02


def test_two_sensors_that_contradict_each_other_give_no_metres():
    run = bend().run(("dvl", "range"), faster(1.5))
    assert not run.segment.metric
    assert not run.poses[-1].metric
    assert ALTIMETER.topic in run.fault(DVL.topic)
    assert DVL.topic in run.fault(ALTIMETER.topic)


def test_a_brief_wrong_reading_does_not_unseat_a_sensor_of_long_standing():
    def kelp(sample):
        shorter = replace(sample, ground_m=0.7 * sample.ground_m)
        return shorter if 13e9 < sample.stamp_ns < 17e9 else None

    run = circuit().run(("dvl", "range"), changed(Altitude, kelp))
    assert run.segment.scale_source == "dvl"
    assert run.scale_error < 0.03
    assert not run.fault(DVL.topic)


def test_odometry_that_freezes_is_dropped():
    last = [each for each in bend().instruments.samples(["odom"]) if each.stamp_ns < 5e9][-1]
    frozen = changed(Odometry, lambda each: replace(last, stamp_ns=each.stamp_ns), after_s=5)
    run = bend().run(("odom", "imu", "range"), frozen)
    assert "stands still" in run.fault(last.source)
    assert run.scale_error < 0.03


def test_a_map_keeps_its_points_long_after_its_sensor_has_stopped(monkeypatch):
    monkeypatch.setattr("wat3r_core.navigation.uncertainty.KEYFRAME_DRIFT", (1e-4, 1e-4, 0.03))
    run = bend().run(("dvl",), changed(Velocity, lambda _: None, after_s=4), mapper=True)
    assert run.poses[-1].metric
    assert run.poses[-1].motion.velocity_covariance[0, 0] > 0.05**2
    assert len(run.segment.cloud.xyz) > 100_000


def test_an_imu_that_had_the_map_upside_down_is_undone():
    roll = np.diag([1.0, -1, -1])
    run = bend().run(
        edit=changed(Attitude, lambda s: replace(s, level_from_base=s.level_from_base @ roll))
    )
    assert run.fault(IMU.topic)
    assert not run.segment.level
    assert run.tilt_deg < 3


def test_a_change_of_depth_settles_which_is_wrong():
    longer = changed(Altitude, lambda each: replace(each, ground_m=1.5 * each.ground_m))
    run = descent().run(edit=longer)
    assert run.fault(ALTIMETER.topic)
    assert run.scale_error < 0.02


def test_a_dvl_mounted_sideways_is_dropped():
    sideways = changed(Velocity, lambda s: replace(s, velocity_m_s=s.velocity_m_s[[1, 0, 2]]))
    run = bend().run(edit=sideways)
    assert "Check its mount" in run.fault(DVL.topic)
    assert run.segment.scale_source == "altimeter"
    assert run.scale_error < 0.03


def test_an_imu_with_mirrored_axes_is_dropped():
    flip = np.diag([1.0, -1, -1])
    mirrored = changed(
        Attitude, lambda s: replace(s, level_from_base=flip @ s.level_from_base @ flip)
    )
    run = bend().run(edit=mirrored)
    assert "Check its mount" in run.fault(IMU.topic)
    assert run.ate < 0.002


def test_a_late_camera_is_allowed_for():
    run = circuit().run(
        edit=lambda all_: [replace(s, stamp_ns=s.stamp_ns - 15 * 10**7) for s in all_]
    )
    (warning,) = (each for each in run.result.warnings if "ms late" in each)
    assert float(warning.split("adding ")[1].split()[0]) == pytest.approx(-0.15, abs=0.02)
    assert run.scale_error < 0.02
    assert run.ate < 0.002


def test_an_ekf_that_uses_the_same_dvl_is_not_counted_twice():
    def gapless(kinds):
        times_ns = np.arange(0, 11 * 10**9, 10**8)
        dvl = bend().instruments.samples(["dvl"])
        nearest = (min(dvl, key=lambda each: abs(each.stamp_ns - t)) for t in times_ns)
        steady = [replace(each, stamp_ns=int(t)) for each, t in zip(nearest, times_ns, strict=True)]
        return bend().run(kinds, lambda samples: [*samples, *steady])

    alone, both = gapless(("imu",)), gapless(("imu", "odom"))
    assert both.segment.scale_source == "dvl"
    np.testing.assert_allclose(
        both.segment.map_from_camera, alone.segment.map_from_camera, atol=1e-4
    )
    covariances = (run.poses[-1].motion.velocity_covariance for run in (both, alone))
    np.testing.assert_allclose(*covariances, rtol=0.02, atol=1e-9)


def test_a_camera_that_tilts_on_its_joint_leaves_the_base_level_and_still():
    voyage, camera = bend(), bend().camera
    last, frames = voyage.frames[24], voyage.frames[:25]
    for step in range(1, 6):
        turn = nudge(np.eye(4), np.radians([3.0 * step, 0, 0, 0, 0, 0]))
        warp = camera.matrix @ turn[:3, :3].T @ np.linalg.inv(camera.matrix)
        rgb = cv2.warpPerspective(last.rgb, warp, (camera.width, camera.height))
        frames.append(Frame(last.stamp_ns + step * 10**7, rgb, last.base_from_camera @ turn))
    run = voyage.run(frames=frames)
    before, after = run.poses[24], run.poses[-1]
    assert after.stamp_ns == frames[-1].stamp_ns
    step = invert(before.motion.odom_from_body) @ after.motion.odom_from_body
    assert np.degrees(np.linalg.norm(rotation_vector(step))) < 0.5
    assert np.linalg.norm(step[:3, 3]) < 0.02

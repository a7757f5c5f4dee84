"""Footage that misleads a tracker. Most runs get no help from the network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.dives import CAMERA, bend, calibration_of, reconstruct, render
from support.double import StrongNetwork
from support.hard import BlindNetwork, with_gripper, with_snow
from support.scoring import against_dive, align, ate, moved

from wat3r_core.camera import Camera
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.geometry import nudge
from wat3r_core.models.predictor import load_predictor
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.dive import Dive
from wat3r_core.render.paths import Vehicle, arc, hover, plan_path, straight, turn
from wat3r_core.render.seabed import make_seabed
from wat3r_core.results import State
from wat3r_core.settings import Settings

CALIBRATION = calibration_of(CAMERA)


def run(views, predictor=None, edit=lambda frame: frame, **settings):
    frames = [edit(view.frame) for view in views]
    return reconstruct(frames, predictor or BlindNetwork(), CALIBRATION, **settings)


def depths_of(updates):
    return [depth for update in updates for depth in update.depths]


def mapped(depth):
    """Which pixels (H, W) of a depth frame went to the map."""
    x, y = depth.camera.project(depth.cloud.xyz).round().astype(int).T
    pixels = np.zeros(depth.depth.shape, bool)
    pixels[y, x] = True
    return pixels


def whole_ate(result, dive, count=None):
    (segment,) = result.segments
    assert len(segment.stamps_ns) == (count or len(dive))
    error = ate(*against_dive(segment, dive))
    print(f"ATE {error:.3%}")
    return error


def test_an_hour_of_hovering_in_snow_stops_adding_keyframes():
    """A frame every 6 s. It wanders at random along a loop 0.5 m wide, and sways afresh in each."""
    seabed, wide, random = make_seabed(201), Camera(380, 300, 250.0), np.random.default_rng(0)
    stations = np.tile(plan_path(seabed, [hover(1)], 1)[0], (24, 1, 1))
    phase = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    stations[:, :3, 3] += np.c_[np.sin(phase), np.cos(phase), 0.2 * np.sin(2 * phase)] / 4
    views = list(Dive(seabed, wide, stations, 1, visibility_m=6, lamps=0.7, snow=0))
    visits = np.cumsum(random.choice([-1, 0, 1, 1], 600)) % 24

    reconstructor = Reconstructor(BlindNetwork(), Settings(), CALIBRATION)
    keyframes, positions = [], []
    for index, visit in enumerate(visits):
        sway = nudge(np.eye(4), np.r_[random.uniform(-0.025, 0.025, 3), 0, 0, 0])[:3, :3]
        warp = CAMERA.matrix @ sway @ np.linalg.inv(wide.matrix)
        rgb = cv2.warpPerspective(views[visit].frame.rgb, warp, (CAMERA.width, CAMERA.height))
        update = reconstructor.add_frame(with_snow(Frame(6 * index * NS_PER_S, rgb)))
        keyframes.append(reconstructor.keyframes)
        positions += [pose.map_from_camera[:3, 3] for pose in update.poses]
    assert keyframes[150] == keyframes[-1] < 30

    assert len(positions) == len(visits)
    ours, truth = np.array(positions), stations[visits, :3, 3]
    world_from_map = align(ours[150:300], truth[150:300])
    errors_m = np.linalg.norm(moved(world_from_map, ours[300:]) - truth[300:], axis=1)
    print(f"{keyframes[-1]} keyframes, {np.median(errors_m):.4f} m, at worst {errors_m.max():.4f}")
    assert np.median(errors_m) < 0.002
    assert errors_m.max() < 0.01


def test_a_gripper_and_a_clock_stay_out_of_poses_depth_and_map():
    dive, views = bend()
    painted = with_gripper(Frame(0, np.zeros_like(views[0].frame.rgb))).rgb.any(axis=2)

    class SeesTheGripper(StrongNetwork):
        def predict(self, encoded, depth_for):
            prediction = super().predict(encoded, depth_for)
            near = cv2.resize(painted.view(np.uint8), prediction.size[::-1]) > 0
            prediction.depth[:, near] = 0.1 * np.median(prediction.depth)
            return prediction

    result, updates = run(views[:30], SeesTheGripper(dive), with_gripper)
    assert whole_ate(result, dive, 30) < 0.002
    depths = depths_of(updates)
    assert len(depths) == result.keyframes
    assert max(np.isfinite(depth.depth[painted]).mean() for depth in depths) < 0.02
    assert not any(mapped(depth)[painted].any() for depth in depths)
    assert np.mean([mapped(depth).mean() for depth in depths]) > 0.45


def test_a_mask_hides_what_would_pass_for_the_scene(tmp_path):
    """Most of the image is a second video, as from a picture in the picture."""
    dive, views = bend()
    usable = np.tile(np.arange(CAMERA.width) >= 180, (CAMERA.height, 1))
    cv2.imwrite(str(tmp_path / "mask.png"), 255 * usable.astype(np.uint8))
    frames = [
        Frame(view.frame.stamp_ns, np.where(usable[..., None], view.frame.rgb, other.frame.rgb))
        for view, other in zip(views[:16], views[::-1], strict=False)
    ]
    mask = str(tmp_path / "mask.png")
    result, updates = reconstruct(frames, BlindNetwork(), CALIBRATION, mask=mask)
    assert whole_ate(result, dive, 16) < 0.003
    depths = np.stack([depth.depth for depth in depths_of(updates)])
    assert np.isnan(depths[:, ~usable]).all()
    assert np.isfinite(depths[:, usable]).mean() > 0.8


def test_fish_neither_drag_the_pose_nor_enter_the_map():
    legs, vehicle = [straight(1.2), hover(1.5), straight(0.6)], Vehicle(pitch_deg=35)
    dive, views = render(202, legs, 5, vehicle, fish=2, visibility_m=8)
    result, updates = run(views)
    assert whole_ate(result, dive) < 0.002
    depths = depths_of(updates)
    indices = [round(depth.pose.stamp_ns / 1e9 * dive.rate_hz) for depth in depths]
    fish = np.stack([views[i].depth < 0.99 * replace(dive, fish=0).depth(i) for i in indices])
    in_map = np.stack([mapped(depth) for depth in depths])
    assert fish.mean() > 0.02
    assert in_map[fish].mean() < 0.02
    assert in_map[~fish].mean() > 0.4


def test_open_water_and_fish_give_nothing():
    vehicle = Vehicle(pitch_deg=0, altitude_m=15)
    dive, views = render(203, [straight(1)], 6, vehicle, fish=1, snow=0.4, visibility_m=8)
    result, updates = run(views, StrongNetwork(dive))
    assert (result.segments, depths_of(updates)) == ((), [])
    assert not any(update.poses for update in updates)
    assert "12 of 12 frames show nothing to track" in result.warnings[0]


def test_a_drifting_cloud_of_silt_gets_no_pose():
    dive, views = render(204, [straight(3)], 5, silt_outs_s=((1.0, 4.0),), visibility_m=8)
    result, updates = run(views, StrongNetwork(dive))
    assert {update.state for update in updates[5:21]} == {State.LOST}
    assert {update.state for update in updates[24:30]} == {State.TRACKING}
    stamps_s = np.concatenate([segment.stamps_ns for segment in result.segments]) / 1e9
    assert not ((stamps_s >= 1) & (stamps_s <= 4)).any()


def looking_ahead(seed, legs):
    water = {"visibility_m": 4, "lamps": 1, "sun": 0.3, "snow": 0.5}
    return render(seed, legs, 6, Vehicle(pitch_deg=15, altitude_m=1.2), **water)


def test_looking_ahead_by_lamp_light_at_four_metres_visibility():
    dive, views = looking_ahead(206, [straight(1.5), arc(3, 20)])
    assert whole_ate(run(views)[0], dive) < 0.005


def test_a_sliver_of_ground_at_the_limit_of_sight_gives_no_wrong_path():
    """The vehicle rises to clear a piling, and then only the image's lowest rows show anything."""
    dive, views = looking_ahead(205, [straight(1.5)])
    result, updates = run(views)
    assert updates[-2].state is not State.TRACKING
    assert all(ate(*against_dive(segment, dive)) < 0.02 for segment in result.segments)


def test_as_the_water_thickens_poses_stop_before_they_go_wrong():
    vehicle = Vehicle(pitch_deg=60, altitude_m=1.0, speed_m_s=0.4)
    seabed = make_seabed(206)
    dive = Dive(seabed, CAMERA, plan_path(seabed, [straight(2.4)], 5, vehicle), 5, 1, 0.3, 0.6)
    visibility_m = np.geomspace(2.5, 0.4, len(dive))
    views = [replace(dive, visibility_m=each).view(i) for i, each in enumerate(visibility_m)]
    (segment,) = run(views)[0].segments
    assert 0.5 < visibility_m[len(segment.stamps_ns)] < 1.3
    assert ate(*against_dive(segment, dive)) < 0.005


@pytest.mark.parametrize(("seed", "max_ate"), [(209, 0.002), (207, 0.01)])
def test_strobe_stills_that_overlap_by_60_percent(seed, max_ate):
    """In 207 a raised pipe hides all the ground that three of the stills would share."""
    altitude_m, seabed, camera = 2.4, make_seabed(seed), Camera(640, 480, 500.0)
    step_m = 0.4 * altitude_m * camera.height / camera.focal_px
    vehicle = Vehicle(speed_m_s=step_m, altitude_m=altitude_m, pitch_deg=90)
    path = plan_path(seabed, [straight(6 * step_m)], 1, vehicle)
    path = nudge(path, np.random.default_rng(0).normal(0, 0.05, (len(path), 6)))
    dive = Dive(seabed, camera, path, 1, visibility_m=7, sun=0, lamps=1, snow=0.3)
    result, _ = reconstruct([view.frame for view in dive], BlindNetwork(), calibration_of(camera))
    assert whole_ate(result, dive) < max_ate


def test_the_sides_of_a_square_agree_with_compact():
    legs = [straight(1.5), turn(90)] * 3 + [straight(1.5)]
    dive, views = render(208, legs, 2, Vehicle(pitch_deg=35), visibility_m=8, snow=0.3)
    result, _ = run(views, load_predictor(Settings(model="compact")))
    assert whole_ate(result, dive) < 0.005
    ours, truth = (
        np.linalg.norm(path[5::12] - path[::12], axis=1)
        for path in against_dive(result.segments[0], dive)
    )
    print(f"Sides {ours / truth}")
    assert np.ptp(np.log(ours / truth)) < np.log(1.05)

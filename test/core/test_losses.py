import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from wat3r_core import losses
from wat3r_core.models.cameras import encode_cameras
from wat3r_core.models.network import NetworkOutput

SIZE = (28, 40)
SHAPE = (2, 3, *SIZE)
SURE_OF_NOTHING = torch.ones(SHAPE)


def rigid(count, seed):
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.random(count, random_state=seed).as_matrix()
    matrices[:, :3, 3] = np.random.default_rng(seed).normal(size=(count, 3))
    return torch.from_numpy(matrices).float()


@pytest.fixture
def measured():
    """Labels in some world's frame and units, with holes of NaN."""
    torch.manual_seed(0)
    valid = torch.rand(SHAPE) > 0.1
    depth = torch.where(valid, 2 + 3 * torch.rand(SHAPE), torch.nan)
    intrinsics = torch.tensor([[35.0, 0, 20], [0, 33, 14], [0, 0, 1]]).expand(2, 3, 3, 3)
    cameras = rigid(6, seed=0).view(2, 3, 4, 4)
    return losses.Targets(depth, valid, torch.zeros_like(valid), cameras, intrinsics)


@pytest.fixture
def targets(measured):
    return measured.normalised()


def perfect_output(targets):
    unsure = torch.full((2, 3, 1, *SIZE), -30.0)
    points = targets.points().movedim(-1, 2)
    return NetworkOutput(
        encode_cameras(targets.camera_from_world, targets.intrinsics, SIZE).repeat(4, 1, 1, 1),
        torch.cat([targets.depth.nan_to_num(1).log()[:, :, None], unsure], dim=2),
        torch.cat([points.sign() * points.abs().log1p(), unsure], dim=2),
    )


def test_points_project_back_onto_their_pixels(measured):
    row, column = measured.valid[1, 2].nonzero()[50]
    point = torch.cat([measured.points()[1, 2, row, column], torch.ones(1)])
    x, y, z = measured.intrinsics[1, 2] @ (measured.camera_from_world[1, 2] @ point)[:3]
    expected = [column + 0.5, row + 0.5, measured.depth[1, 2, row, column]]
    np.testing.assert_allclose([x / z, y / z, z], expected, atol=1e-4)


def test_normalised_targets_start_at_the_first_camera_at_a_distance_of_one(targets):
    torch.testing.assert_close(targets.camera_from_world[:, 0], torch.eye(4).expand(2, 4, 4))
    for points, valid in zip(targets.points(), targets.valid, strict=True):
        assert points[valid].norm(dim=-1).mean() == pytest.approx(1, abs=0.04)


def test_normalised_targets_forget_the_world_and_its_units(measured, targets):
    cameras = measured.camera_from_world @ rigid(1, seed=1)
    cameras[..., :3, 3] *= 7
    other = replace(measured, depth=7 * measured.depth, camera_from_world=cameras).normalised()
    torch.testing.assert_close(other.depth, targets.depth, equal_nan=True)
    torch.testing.assert_close(other.camera_from_world, targets.camera_from_world)


@pytest.mark.parametrize("relative_depth", [False, True])
def test_the_truth_costs_nothing(targets, relative_depth):
    found = losses.supervised_losses(perfect_output(targets), targets, None, relative_depth)
    assert found.total() == pytest.approx(0, abs=1e-4)


def test_maps_of_some_frames_meet_their_own_labels(targets):
    output = perfect_output(targets)
    some = NetworkOutput(
        output.pose_encodings, output.raw_depth[:, [2, 0]], output.raw_points[:, [2, 0]]
    )
    assert losses.supervised_losses(some, targets, [2, 0]).total() < 1e-4
    swapped = losses.supervised_losses(some, targets, [0, 2])
    assert min(swapped.depth, swapped.points) > 0.1


@pytest.mark.parametrize(
    ("iteration", "channels", "weight"),
    [(3, slice(0, 3), 1), (3, slice(3, 7), 1), (3, slice(7, 9), 0.5), (1, slice(0, 3), 0.36)],
)
def test_camera_loss_weighs_parts_and_iterations(targets, iteration, channels, weight):
    encodings = perfect_output(targets).pose_encodings
    encodings[iteration, ..., channels] += 0.4
    assert losses.camera_loss(encodings, targets) == pytest.approx(0.4 * weight / 4, abs=1e-6)


def test_the_best_confidence_is_a_fifth_over_the_error(targets):
    def cost(confidence):
        return losses.depth_loss(targets.depth + 0.05, confidence * SURE_OF_NOTHING, targets)

    assert cost(4) == pytest.approx(0.05 + 4 * 0.05 - 0.2 * math.log(4), abs=1e-5)
    assert cost(4) < min(cost(3.5), cost(4.5))


def test_only_the_worst_two_percent_are_dropped(targets):
    def cost(share):
        error = torch.where(torch.rand(SHAPE) < share, 100, 0.1)
        return losses.confidence_loss(error, SURE_OF_NOTHING, targets.valid)

    assert cost(0.005) == pytest.approx(0.2)
    assert cost(0.06) > 5


def test_rough_errors_cost_more_than_smooth_ones(targets):
    signs = torch.randint(2, SHAPE) * 2 - 1
    smooth, rough = (
        losses.depth_loss(targets.depth + error, SURE_OF_NOTHING, targets)
        for error in (0.1, 0.1 * signs)
    )
    assert rough > smooth + 0.1


def test_relative_depth_minds_a_shift_more_than_a_scale(targets):
    def cost(depth):
        return losses.relative_depth_loss(depth.nan_to_num(1), SURE_OF_NOTHING, targets)

    assert cost(1.5 * targets.depth) == pytest.approx(0.3 * math.log(1.5), abs=1e-5)
    assert cost(targets.depth + 0.5) > 2 * cost(1.5 * targets.depth)


def test_open_water_is_pushed_far_and_unsure(targets):
    targets = replace(targets, open_water=~targets.valid)
    depth = targets.depth.nan_to_num(1).requires_grad_()
    confidence = torch.full(SHAPE, 2.0, requires_grad=True)
    losses.relative_depth_loss(depth, confidence, targets).backward()
    assert (depth.grad[targets.open_water] < 0).all()
    assert (confidence.grad[targets.open_water] > 0).all()


@pytest.mark.parametrize("relative_depth", [False, True])
@pytest.mark.parametrize("blank_clips", [0, 1, 2])
def test_holes_give_no_gradient_and_no_nan(measured, targets, relative_depth, blank_clips):
    output = perfect_output(targets)
    maps = [
        (m + torch.randn_like(m)).requires_grad_() for m in (output.raw_depth, output.raw_points)
    ]
    measured.valid[:blank_clips] = False
    noisy = NetworkOutput(output.pose_encodings, *maps)
    total = losses.supervised_losses(noisy, measured.normalised(), None, relative_depth).total()
    total.backward()
    assert total.isfinite()
    for raw in maps:
        assert raw.grad.isfinite().all()
        assert not raw.grad.movedim(2, -1)[~measured.valid].any()

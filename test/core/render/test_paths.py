import numpy as np
import pytest
import torch
from support.seabeds import CROWDED, seabed

from wat3r_core.errors import InputError
from wat3r_core.render.habitat import BARE
from wat3r_core.render.paths import Vehicle, arc, descend, hover, plan_path, straight, turn
from wat3r_core.render.raycast import nearest_copy

STEADY = Vehicle(sway=0, pitch_deg=0)


@pytest.mark.parametrize(
    ("legs", "end_m", "facing"),
    [
        ([straight(3)], (3, 0), (1, 0)),
        ([turn(90)], (0, 0), (0, 1)),
        ([arc(2, -90)], (2, -2), (0, -1)),
        ([straight(2), hover(2), turn(180), hover(2), straight(1)], (1, 0), (-1, 0)),
    ],
)
def test_legs_end_where_they_should(legs, end_m, facing):
    last = plan_path(seabed(BARE), legs, 50, STEADY)[-1]
    np.testing.assert_allclose(last[:3, 3], [*end_m, STEADY.altitude_m], atol=0.03)
    np.testing.assert_allclose(last[:3, 2], [*facing, 0], atol=0.03)
    np.testing.assert_allclose(last[:3, 1], [0, 0, -1], atol=1e-9)


def test_poses_are_rigid_and_a_pitch_of_90_looks_down():
    path = plan_path(seabed(), [arc(1, 200)], 10, Vehicle(pitch_deg=90))
    rotations = path[:, :3, :3]
    assert np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3))
    assert np.allclose(np.linalg.det(rotations), 1)
    assert (rotations[:, 2, 2] < -0.99).all()


def test_a_hover_stays_put():
    path = plan_path(seabed(CROWDED), [hover(2)], 10, STEADY)
    assert len(path) == 20
    assert np.allclose(path, path[0])


@pytest.mark.parametrize("heading_deg", [0, 70, 200])
def test_a_low_path_touches_nothing(heading_deg):
    world, vehicle = seabed(CROWDED), Vehicle(altitude_m=0.1, heading_deg=heading_deg)
    path = plan_path(world, [straight(30), arc(5, 180)], 2, vehicle)
    position = torch.from_numpy(path[:, :3, 3]).float()
    x, y, z = position.T[:, None, None]
    assert (z - world.terrain.height_at(x, y)).min() > 0.3
    offsets = nearest_copy(position[:, None] - world.solids.centre)
    in_solid = (world.solids.solid_from_world @ offsets[..., None])[..., 0]
    assert in_solid.abs().amax(-1).min() > 1


@pytest.mark.parametrize(("legs", "rate_hz"), [([], 10), ([straight(0)], 10), ([straight(1)], 0)])
def test_an_impossible_path_is_refused(legs, rate_hz):
    with pytest.raises(InputError, match="a path needs"):
        plan_path(seabed(BARE), legs, rate_hz)


def test_a_descent_is_vertical_and_ends_at_the_altitude():
    still = Vehicle(sway=0)
    places_m = plan_path(seabed(), [descend(2), hover(2)], 10, still)[:, :3, 3]
    assert np.allclose(places_m[0] - places_m[-1], [0, 0, 2], atol=0.01)
    assert np.allclose(places_m[-1], plan_path(seabed(), [hover(1)], 10, still)[0, :3, 3])

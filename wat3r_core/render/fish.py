"""Fish: solids that swim in straight lines, in all the water around the camera."""

import math

import torch
from torch import Tensor

from wat3r_core.render.dice import Dice
from wat3r_core.render.solids import ELLIPSOID, Solids
from wat3r_core.render.textures import Material, living_colours

# The fish fill a cube of this side, which repeats.
_CUBE_M = 8.0
_SHRINKING_M = 0.5
# A body, a tail and a fin, in half lengths of the body: ahead, to the left and up.
_PART_CENTRES = ((0.0, 0.0, 0.0), (-1.1, 0.0, 0.0), (-0.1, 0.0, 0.35))
_PART_HALF_SIZES = ((1.0, 0.25, 0.4), (0.25, 0.05, 0.42), (0.45, 0.03, 0.25))


def swimming_fish(count: int, time_s: float, camera_m: Tensor) -> Solids:
    """The same `count` fish at any time, each at its place nearest to `camera_m` (3,)."""
    dice = Dice(0)
    heading = dice.uniform(0, 2 * math.pi, count)
    cos, sin, zero = heading.cos(), heading.sin(), torch.zeros(count)
    fish_from_world = torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], dim=1)
    fish_from_world = fish_from_world.view(count, 3, 3)
    swum_m = time_s * dice.uniform(0.15, 0.6, count, 1) * fish_from_world[:, 0]
    offset_m = dice.uniform(0, _CUBE_M, count, 3) + swum_m - camera_m
    offset_m = offset_m - _CUBE_M * (offset_m / _CUBE_M).round()

    # A fish shrinks away before it leaves one side of the cube for the other.
    grown = ((_CUBE_M / 2 - offset_m.abs().amax(1)) / _SHRINKING_M).clamp(1e-2, 1)
    size_m = (grown * dice.log_uniform(0.07, 0.2, count))[:, None, None]
    centre = (camera_m + offset_m)[:, None] + size_m * torch.tensor(_PART_CENTRES) @ fish_from_world
    half_size_m = size_m * torch.tensor(_PART_HALF_SIZES)
    centre, radius_m = centre.flatten(0, 1), half_size_m.amax(2).flatten()
    return Solids(
        centre=centre,
        solid_from_world=(fish_from_world[:, None] / half_size_m[..., None]).flatten(0, 1),
        roundness=torch.tensor(ELLIPSOID).expand_as(centre),
        radius_m=radius_m,
        colour=living_colours(dice, len(centre), colourfulness=1.3),
        material=torch.full_like(radius_m, float(Material.GRAVEL)),
        moved_m=centre,
    )

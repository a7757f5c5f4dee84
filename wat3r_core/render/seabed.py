"""A whole seabed, with everything that does not depend on the camera worked out once."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.dice import Dice
from wat3r_core.render.habitat import TILE_M, Habitat
from wat3r_core.render.props import make_props
from wat3r_core.render.solids import Solids
from wat3r_core.render.terrain import CELLS, Terrain, make_terrain
from wat3r_core.render.textures import make_atlas
from wat3r_core.render.twins import copy_patch

_CELL_M = TILE_M / CELLS
_CLEARANCE_BLOCK = 4  # cells
_CLEARANCE_REACH = 3  # blocks


@dataclass(frozen=True)
class Seabed:
    """World z is up. The maps are wrapped, and hold heights in metres.

    `shelter` (3) holds the height below which the sun is hidden, and the mean height of the near
    and of the wider surroundings. `obstacles` (1) is the top of whatever is within about 0.3 m.
    """

    terrain: Terrain
    solids: Solids
    atlas: Tensor
    habitat: Habitat
    towards_sun: Tensor
    shelter: Tensor
    obstacles: Tensor
    caustics: Tensor

    def obstacle_height(self, xy_m: Tensor) -> Tensor:
        """The z (...) above which a vehicle at `xy_m` (..., 2) touches nothing."""
        x, y = (xy_m / TILE_M).reshape(1, 1, -1, 2).unbind(-1)
        return patterns.sample(self.obstacles, x, y).view(xy_m.shape[:-1])


def make_seabed(
    seed: int, habitat: Habitat | None = None, device: torch.device | str = "cpu"
) -> Seabed:
    dice, habitat = Dice(seed, device), habitat or Habitat()
    terrain = make_terrain(dice, habitat)
    solids = make_props(dice, habitat, terrain)
    if habitat.twin:
        terrain, solids = copy_patch(habitat.twin, terrain, solids)
    canopy = _canopy(terrain, solids)

    # The sun lies along a whole number of cells, so that shadows are shifts of the map.
    azimuth, sun_slope = dice.number(0, 2 * math.pi), math.tan(math.radians(dice.number(40, 75)))
    shift = (round(2.4 * math.cos(azimuth)), round(2.4 * math.sin(azimuth)))
    rise_m = math.hypot(*shift) * _CELL_M * sun_slope
    towards_sun = F.normalize(dice.constant([*shift, rise_m / _CELL_M]), dim=0)
    surroundings = [patterns.blur(canopy, sigma_m / TILE_M) for sigma_m in (0.12, 0.6)]
    shelter = torch.stack([_shadow_height(canopy, shift, rise_m), *surroundings])

    caustics = torch.exp(-3 * patterns.fractal(dice, 256, 14, 4).abs())
    return Seabed(
        terrain=terrain,
        solids=solids,
        atlas=make_atlas(dice, habitat),
        habitat=habitat,
        towards_sun=towards_sun,
        shelter=patterns.wrap(shelter),
        obstacles=patterns.wrap(_dilate(canopy)),
        caustics=patterns.wrap(caustics[None] / caustics.mean() - 1),
    )


def _canopy(terrain: Terrain, solids: Solids) -> Tensor:
    """The top (CELLS, CELLS) of the ground and the solids, from rays dropped on each solid."""
    canopy = terrain.height[0, :-1, :-1].flatten().clone()
    reach = torch.exp2(torch.log2(solids.radius_m / _CELL_M + 1).ceil()).long()
    for cells in reach.unique().tolist():
        which = (reach == cells).nonzero()[:, 0]
        steps = torch.arange(-cells, cells + 1, device=canopy.device)
        centre = solids.centre[which, :, None]
        cell = (centre[:, :2] / _CELL_M).round().long() + torch.cartesian_prod(steps, steps).T
        above_m = cells * _CELL_M
        origin = F.pad(cell * _CELL_M - centre[:, :2], (0, 0, 0, 1), value=above_m)
        down = F.pad(torch.zeros_like(centre[:, :2]), (0, 0, 0, 1), value=-1)
        top = centre[:, 2] + above_m - solids.intersect(which, origin, down)
        column, row = (cell % CELLS).unbind(1)
        canopy.scatter_reduce_(0, (row * CELLS + column).flatten(), top.flatten(), "amax")
    return canopy.view(CELLS, CELLS)


def _shadow_height(canopy: Tensor, shift: tuple[int, int], rise_m: float) -> Tensor:
    def moved(height: Tensor, steps: int) -> Tensor:
        return height.roll((-steps * shift[1], -steps * shift[0]), (0, 1)) - steps * rise_m

    shadow = moved(canopy, 1)
    for steps in (1, 2, 4, 8, 16):
        shadow = torch.maximum(shadow, moved(shadow, steps))
    return shadow


def _dilate(canopy: Tensor) -> Tensor:
    blocks = F.max_pool2d(canopy[None, None], _CLEARANCE_BLOCK)
    padded = F.pad(blocks, (_CLEARANCE_REACH,) * 4, mode="circular")
    return F.max_pool2d(padded, 2 * _CLEARANCE_REACH + 1, stride=1)[0]

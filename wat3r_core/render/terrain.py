"""The ground: a height field with its colours and materials."""

from dataclasses import dataclass
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.dice import Dice
from wat3r_core.render.habitat import TILE_M, Habitat
from wat3r_core.render.textures import Material, living_colours

CELLS = 1280
_LUMP_SIZES_M = (5.0, 3.1, 2.0, 1.3, 0.85, 0.55, 0.37, 0.24)


@dataclass(frozen=True)
class Terrain:
    """Wrapped maps: `height` (1), and `surface` (6) of the slope in x and y, RGB and material."""

    height: Tensor
    surface: Tensor

    def height_at(self, x_m: Tensor, y_m: Tensor) -> Tensor:
        """The ground's z under places (B, H, W)."""
        return patterns.sample(self.height, x_m / TILE_M, y_m / TILE_M)[:, 0]


def make_terrain(dice: Dice, habitat: Habitat) -> Terrain:
    def noise(longest_m: float, falloff: float) -> Tensor:
        return patterns.fractal(dice, CELLS, TILE_M / longest_m, falloff)

    plateau = torch.sigmoid(noise(dice.number(9, 22), 2.7) * dice.number(4, 14))
    walls = 4 * plateau * (1 - plateau) * min(habitat.cliff_m, 1)
    sand_level = NormalDist().inv_cdf(min(max(1 - habitat.rock_share, 1e-4), 1 - 1e-4))
    rocky = torch.sigmoid(8 * (noise(dice.number(4, 12), 2.1) + 2 * walls - sand_level))
    crags = noise(dice.number(0.8, 2.5), dice.number(1.8, 2.3))
    grid = patterns.places(CELLS, dice.device)
    warp = torch.stack([noise(1.5, 2.2), noise(1.5, 2.2)]) / TILE_M

    height = habitat.relief_m * noise(20, 2.8) + habitat.cliff_m * plateau
    height += habitat.roughness_m * rocky * (1 + 1.5 * crags.abs())
    height += habitat.ripple_m * (1 - rocky) * _ripples(dice, grid + 0.07 * warp)

    tint = dice.normal(0.12 * habitat.colourfulness, 2, 3, 1, 1).exp()
    sand = dice.constant([0.62, 0.54, 0.4]).view(3, 1, 1) * tint[0] * dice.number(0.6, 1.1)
    rock = dice.constant([0.3, 0.25, 0.18]).view(3, 1, 1) * tint[1] * dice.number(0.6, 1.5)
    colour = torch.lerp(sand, rock, rocky)
    material = rocky * float(Material.ROCK)

    for size_m in (size_m for size_m in _LUMP_SIZES_M if size_m <= habitat.largest_lump_m):
        across = round(TILE_M / size_m)
        density = habitat.lump_density * (0.04 + F.interpolate(rocky[None, None], across)[0, 0])
        at = grid + warp * 0.085 * size_m**0.6 + dice.number(0, 1 / across)
        lumps = patterns.lumps(dice, at, density)
        height += lumps.height * TILE_M
        cover = (lumps.height * across * 12).clamp(max=1)
        colours = living_colours(dice, across**2, habitat.colourfulness * min(0.6 / size_m, 1))
        colour = torch.lerp(colour, colours.T[:, lumps.cell], cover * dice.number(0.4, 0.9))
        kind = dice.uniform(Material.ROCK, Material.CORAL, across**2).round()
        material = torch.where(cover > 0, kind.take(lumps.cell), material)

    stains = torch.tanh(2 * noise(dice.number(1, 6), 1.5)) + 0.5 * noise(3, 1.1)
    colour = colour * torch.exp(habitat.patchiness * stains * (1 + dice.normal(0.2, 3, 1, 1)))
    slope = patterns.gradient(height) * CELLS / TILE_M
    surface = torch.cat([slope, colour, material[None]])
    return Terrain(patterns.wrap(height[None]), patterns.wrap(surface))


def _ripples(dice: Dice, at: Tensor) -> Tensor:
    # Whole numbers of waves along each side keep the tile seamless.
    along_x, along_y = int(dice.number(60, 150)), int(dice.number(-90, 90))
    return torch.sin(2 * torch.pi * (along_x * at[0] + along_y * at[1]))

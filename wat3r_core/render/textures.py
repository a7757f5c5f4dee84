"""Fine detail: tiles that multiply a surface's colour, filtered to the size of a pixel."""

from enum import IntEnum

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.dice import Dice
from wat3r_core.render.habitat import Habitat

_SIZE = 512
_LEVELS = 8
_PEBBLES_ACROSS = (14, 23, 37, 60, 95)


class Material(IntEnum):
    SAND = 0
    GRAVEL = 1
    ROCK = 2
    CORAL = 3


# A row for each material: how much it takes of grain, patches, cracks, debris, pebbles and polyps.
_MIXES = (
    (0.10, 0.03, 0.00, 0.55, 0.06, 0.00),
    (0.08, 0.05, 0.02, 0.20, 0.42, 0.00),
    (0.13, 0.15, 0.18, 0.30, 0.18, 0.04),
    (0.08, 0.08, 0.06, 0.05, 0.12, 0.2),
)
_LIVING_COLOURS = (
    (0.62, 0.26, 0.08),
    (0.58, 0.44, 0.10),
    (0.52, 0.16, 0.20),
    (0.34, 0.17, 0.40),
    (0.20, 0.30, 0.10),
    (0.36, 0.26, 0.14),
    (0.50, 0.42, 0.32),
    (0.16, 0.13, 0.09),
)


def living_colours(dice: Dice, count: int, colourfulness: float) -> Tensor:
    """Albedos (count, 3) of corals, sponges and weed."""
    colours = dice.constant(_LIVING_COLOURS)[dice.index(len(_LIVING_COLOURS), count)]
    muted = colours.mean(1, keepdim=True) * dice.constant([1.15, 1.0, 0.8])
    return muted * (colours / muted) ** colourfulness * dice.normal(0.2, count, 1).exp()


def make_atlas(dice: Dice, habitat: Habitat) -> Tensor:
    """Log albedo (3, rows, columns): materials one under another, mipmap levels side by side."""
    weights = dice.constant(_MIXES) * dice.log_uniform(0.65, 1.5, len(_MIXES), len(_MIXES[0]))
    tiles = torch.einsum("mp,pchw->mchw", habitat.contrast * weights, _layers(dice, habitat))
    tiles = tiles - tiles.mean((2, 3), keepdim=True)
    levels = []
    for _ in range(_LEVELS):
        wrapped = F.pad(tiles, (1, 1, 1, 1), mode="circular")
        levels.append(F.pad(wrapped, (0, 0, 0, _SIZE - tiles.shape[-1])))
        tiles = F.avg_pool2d(wrapped, 4, stride=2)
    return torch.cat(levels, dim=3).transpose(0, 1).flatten(1, 2).contiguous()


def sample_atlas(atlas: Tensor, material: Tensor, u: Tensor, v: Tensor, pixel: Tensor) -> Tensor:
    """Log albedo (B, 3, H, W) at (u, v), for pixels `pixel` wide. All are (B, H, W), in tiles."""
    level = torch.log2(0.6 * pixel * _SIZE).clamp(0, _LEVELS - 1.001)
    finer = level.floor()
    u, v, top = u - u.floor(), v - v.floor(), material * (_SIZE + 2) + 0.5

    def at(level: Tensor) -> Tensor:
        size = _SIZE * torch.exp2(-level)
        left = 2 * (_SIZE - size + level) + 0.5
        x, y = (left + u * size) / (atlas.shape[2] - 1), (top + v * size) / (atlas.shape[1] - 1)
        return patterns.look_up(atlas, x, y)

    return torch.lerp(at(finer), at(finer + 1), (level - finer)[:, None])


def _layers(dice: Dice, habitat: Habitat) -> Tensor:
    """The patterns (6, 3, size, size) that materials are mixed from."""

    def noise(lowest: float, falloff: float) -> Tensor:
        return patterns.fractal(dice, _SIZE, lowest, falloff)

    def tinted(pattern: Tensor) -> Tensor:
        return pattern * (1 + dice.normal(0.25 * habitat.colourfulness, 3, 1, 1))

    at = patterns.places(_SIZE, dice.device) + 0.003 * torch.stack([noise(16, 2), noise(16, 2)])
    layers = [
        noise(6, dice.number(0.7, 1.2)),
        sum(tinted(torch.sigmoid(9 * noise(lowest, 1.5) - 5)) for lowest in (5, 11, 23)) * 1.5,
        -2 * torch.exp(-((5 * noise(dice.number(5, 16), 2)) ** 2)),
        _pebbles(dice, at, dice.number(0.03, 0.12), habitat.colourfulness),
        _pebbles(dice, at, dice.number(0.4, 0.8), habitat.colourfulness),
        torch.tanh(1.5 * noise(dice.number(30, 70), 5)),
    ]
    return torch.stack([torch.as_tensor(layer).expand(3, -1, -1) for layer in layers])


def _pebbles(dice: Dice, at: Tensor, density: float, colourfulness: float) -> Tensor:
    """Stones of many sizes, each with a tone of its own, a lit side and a shaded one."""
    image = at.new_zeros(3, _SIZE, _SIZE)
    for across in _PEBBLES_ACROSS:
        lumps = patterns.lumps(dice, at + dice.number(0, 1), at.new_full((across, across), density))
        tones = dice.normal(0.8, 1, across**2) + dice.normal(0.13 * colourfulness, 3, across**2)
        shading = 0.6 * patterns.gradient(lumps.height)[1] * _SIZE
        image = torch.where(lumps.height > 0, tones[:, lumps.cell], image) + shading.clamp(-1.5, 1)
    return image

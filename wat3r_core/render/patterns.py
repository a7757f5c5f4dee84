"""Square maps that repeat without a seam. Places are in tiles: x along a row, y down a column."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render.dice import Dice


def fractal(dice: Dice, size: int, lowest: float, falloff: float) -> Tensor:
    """Noise (size, size) of unit variance, from `lowest` cycles per tile up.

    Its amplitude falls as frequency ** -falloff: 1 is equally rough at every scale, 3 is smooth.
    """
    relative = _frequencies(size, dice.device) / lowest
    amplitude = relative.square().clamp(max=1) * relative.clamp(min=1) ** -falloff
    spectrum = torch.view_as_complex(dice.normal(1, *amplitude.shape, 2)) * amplitude
    noise = torch.fft.irfft2(spectrum, s=(size, size))
    return noise / noise.std()


def blur(image: Tensor, sigma_tiles: float) -> Tensor:
    """A Gaussian blur of `image` (..., size, size)."""
    frequencies = _frequencies(image.shape[-1], image.device)
    gain = torch.exp(-2 * (torch.pi * sigma_tiles * frequencies) ** 2)
    return torch.fft.irfft2(torch.fft.rfft2(image) * gain, s=image.shape[-2:])


def gradient(image: Tensor) -> Tensor:
    """The change per cell of `image` (size, size) along x and y, (2, size, size)."""
    return torch.stack([image.roll(-1, axis) - image.roll(1, axis) for axis in (1, 0)]) / 2


def places(size: int, device: torch.device) -> Tensor:
    """The (x, y) of every cell, (2, size, size)."""
    steps = torch.arange(size, device=device) / size
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))


@dataclass(frozen=True)
class Lumps:
    """Domes on a map. `height` is in tiles and 0 between them; `cell` says whose a place is."""

    height: Tensor
    cell: Tensor


def lumps(dice: Dice, at: Tensor, density: Tensor) -> Lumps:
    """At most one dome in each cell of `density` (n, n), seen at the places `at` (2, H, W)."""
    across = len(density)
    radius = dice.uniform(0.2, 0.5, across**2)
    centre = 0.5 + (0.5 - radius) * dice.uniform(-1, 1, 2, across**2)
    present = dice.uniform(0, 1, across**2) < density.flatten()
    peak = radius * dice.uniform(0.3, 1.0, across**2) * present / across

    scaled = at % 1 * across
    corner = scaled.floor().clamp(max=across - 1)
    cell = (corner[1] * across + corner[0]).long()
    x, y = scaled - corner
    distance = torch.hypot(x - centre[0].take(cell), y - centre[1].take(cell)) / radius.take(cell)
    return Lumps((1 - distance.square()).clamp(min=0).sqrt() * peak.take(cell), cell)


def wrap(maps: Tensor) -> Tensor:
    """`maps` (C, size, size) with the first row and column repeated, as `sample` needs them."""
    return F.pad(maps[None], (0, 1, 0, 1), mode="circular")[0]


def sample(wrapped: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Wrapped maps (C, size + 1, size + 1) at places (B, H, W), as (B, C, H, W)."""
    return look_up(wrapped, x - x.floor(), y - y.floor())


def look_up(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`maps` (C, rows, columns) at (B, H, W) places from 0 to 1, bilinearly, as (B, C, H, W)."""
    grid = torch.stack([x, y], dim=-1).mul_(2).sub_(1)
    return F.grid_sample(maps.expand(len(x), -1, -1, -1), grid, "bilinear", "border", True)


def _frequencies(size: int, device: torch.device) -> Tensor:
    rows = torch.fft.fftfreq(size, 1 / size, device=device)
    return torch.hypot(rows[:, None], torch.fft.rfftfreq(size, 1 / size, device=device))

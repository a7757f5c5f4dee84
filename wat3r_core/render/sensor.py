"""What comes between the scene and the file: marine snow, the lens and the sensor."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render.dice import Dice
from wat3r_core.render.raycast import Viewpoints

# The particles of marine snow fill a cube of this side, which repeats.
SNOW_CUBE_M = 4.0


def marine_snow(views: Viewpoints, depth_m: Tensor, particles_m: Tensor) -> Tensor:
    """How much (B, 1, H, W) each pixel is covered by particles at (B, N, 3) in the world."""
    count, height, width = depth_m.shape
    offset = particles_m - views.world_from_camera[:, None, :3, 3]
    offset = offset - SNOW_CUBE_M * (offset / SNOW_CUBE_M).round()
    x, y, z = (offset @ views.world_from_camera[:, :3, :3]).unbind(-1)
    px_per_m = views.focal_px[:, None] / z.clamp(min=0.1)
    column, row = (x * px_per_m + width / 2).floor(), (y * px_per_m + height / 2).floor()
    seen = (z > 0.1) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    pixel = torch.where(seen, row.long() * width + column.long(), 0)
    seen &= z < depth_m.flatten(1).gather(1, pixel)

    area_px = seen * (0.004 * px_per_m).square().clamp(max=6)
    cover = depth_m.new_zeros(count, height * width).scatter_add_(1, pixel, area_px)
    return soften(soften(cover.view(count, 1, height, width))).clamp(max=1)


def soften(images: Tensor) -> Tensor:
    """A 3 × 3 binomial blur of `images` (B, C, H, W)."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = torch.add(padded[..., :-2] + padded[..., 2:], padded[..., 1:-1], alpha=2)
    return torch.add(rows[..., :-2, :] + rows[..., 2:, :], rows[..., 1:-1, :], alpha=2) / 16


def expose(
    dice: Dice, radiance: Tensor, rays: Tensor, vignetting: Tensor | float, noise: Tensor | float
) -> Tensor:
    """Linear light (B, 3, H, W) to gamma-coded values from 0 to 1.

    A pixel r focal lengths from the centre keeps exp(-vignetting r²) of its light. `noise` is the
    deviation of the result, which for photon noise is nearly the same at every brightness.
    """
    radius_squared = rays[:, :1].square() + rays[:, 1:2].square()
    light = radiance * torch.exp(-vignetting * radius_squared)
    coded = (light.clamp(min=1e-6).log() / 2.2).exp()
    return (coded + noise * dice.normal(1, *coded.shape)).clamp(0, 1)

"""The light that reaches the camera: sun, lamps and water. All is linear RGB."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.habitat import FAR_M, TILE_M
from wat3r_core.render.raycast import Hits, Viewpoints, nearest_copy
from wat3r_core.render.seabed import Seabed
from wat3r_core.render.textures import sample_atlas
from wat3r_core.render.twins import in_original
from wat3r_core.water import Water

_COARSE_TEXTURE_M, _FINE_TEXTURE_M = 5.3, 1.37
_CAUSTICS_M = 6.1
_JOINT_M = 0.012
_OPEN_WATER_M = 1e3


@dataclass(frozen=True)
class Lighting:
    """Each broadcasts to (B, 3, 1, 1). Colours are the light on a surface that faces the source."""

    sun: Tensor
    sky: Tensor
    caustics: Tensor  # from 0 to 1
    lamp: Tensor  # at 1 m, on its axis, which is parallel to the camera's
    lamp_in_camera_m: Tensor
    lamp_focus: Tensor  # the beam falls off as this power of the cosine
    time_s: Tensor


@dataclass(frozen=True)
class _Surface:
    """(B, 3, H, W) each, in the world."""

    point: Tensor
    normal: Tensor
    albedo: Tensor


def shade(
    seabed: Seabed, views: Viewpoints, hits: Hits, lighting: Lighting, water: Water
) -> Tensor:
    """The images (B, 3, H, W)."""
    depth = hits.depth_m[:, None].clamp(max=2 * FAR_M)
    sight = hits.direction * depth
    range_m = _length(sight)
    surface = _surface(seabed, views, hits, sight, range_m)
    light = _daylight(seabed, surface, lighting) + _lamplight(views, surface, lighting, water)

    # The water thickens towards the edge of what is drawn, which hides that edge.
    edge = ((range_m / FAR_M - 0.7) / 0.3).clamp(0, 1)
    path_m = (range_m / (1 - edge.square())).clamp(max=_OPEN_WATER_M)
    upward = hits.direction[:, 2:] * depth / range_m
    glow = water.veiling_light * torch.exp(0.7 * upward)
    lit_water = Water(water.attenuation_per_m, water.backscatter_per_m, glow)
    return lit_water.apply(surface.albedo * light, path_m)


def _surface(
    seabed: Seabed, views: Viewpoints, hits: Hits, sight: Tensor, range_m: Tensor
) -> _Surface:
    point = views.origin + sight
    ground = patterns.sample(seabed.terrain.surface, point[:, 0] / TILE_M, point[:, 1] / TILE_M)
    normal = F.pad(-ground[:, :2], (0, 0, 0, 0, 0, 1), value=1)
    colour, material = ground[:, 2:5], ground[:, 5].round()

    view, row, column = (hits.solid >= 0).nonzero(as_tuple=True)
    solids, which = seabed.solids, hits.solid[view, row, column]
    offset = nearest_copy(point[view, :, row, column] - solids.centre[which])
    normal[view, :, row, column] = solids.normal(which, offset)
    colour[view, :, row, column] = solids.colour[which]
    material[view, row, column] = solids.material[which]
    normal = normal / _length(normal)

    facing = (_dot(normal, sight).abs() / range_m).clamp(min=0.05)
    pixel_m = (range_m * facing.rsqrt())[:, 0] / views.focal_px[:, None, None]
    painted = in_original(seabed.habitat.twin, point) if seabed.habitat.twin else point.clone()
    painted[view, :, row, column] -= solids.moved_m[which]
    if side_m := seabed.habitat.paving_m:
        painted[:, :2] %= side_m
        colour = colour * _joints(painted, side_m, pixel_m)
    detail = _detail(seabed, painted, normal, material, pixel_m)
    return _Surface(point, normal, (colour * detail.exp()).clamp(max=1))


def _joints(in_tile_m: Tensor, side_m: float, pixel_m: Tensor) -> Tensor:
    """The shade (B, 1, H, W) of the lines between floor tiles, as blurred as a pixel is wide."""
    from_edge_m = side_m / 2 - (in_tile_m[:, :2] - side_m / 2).abs().amax(1)
    width_m = (_JOINT_M**2 + pixel_m.square() / 2).sqrt()
    return 1 - 0.8 * (_JOINT_M / width_m * torch.exp(-(from_edge_m / width_m).square()))[:, None]


def _detail(
    seabed: Seabed, point: Tensor, normal: Tensor, material: Tensor, pixel_m: Tensor
) -> Tensor:
    """Two scales of texture, projected along the axis that the surface faces most."""
    x, y, z = point.unbind(1)
    nx, ny, nz = normal.abs().unbind(1)
    wall = 1.3 * nz < torch.maximum(nx, ny)
    u, v = torch.where(wall & (nx > ny), y, x), torch.where(wall, z, y)
    size = seabed.habitat.coarseness * _COARSE_TEXTURE_M
    coarse = sample_atlas(seabed.atlas, material, u / size, v / size, pixel_m / size)
    # Turning and bending the fine scale keeps its repeats from looking alike.
    u, v = 0.8 * u + 0.6 * v + 0.2 * (1.3 * v).sin(), 0.8 * v - 0.6 * u + 0.2 * (1.7 * u).sin()
    size = seabed.habitat.coarseness * _FINE_TEXTURE_M
    return coarse + sample_atlas(seabed.atlas, material, u / size, v / size, pixel_m / size)


def _daylight(seabed: Seabed, surface: _Surface, lighting: Lighting) -> Tensor:
    # Looking up the shelter from just off the surface keeps a surface from shading itself.
    x, y, z = torch.add(surface.point, surface.normal, alpha=0.04).unbind(1)
    above = z[:, None] - patterns.sample(seabed.shelter, x / TILE_M, y / TILE_M)
    sunlit = torch.sigmoid(25 * above[:, :1] + 1)
    openness = torch.sigmoid(14 * above[:, 1:2] + 1.3) * torch.sigmoid(3 * above[:, 2:] + 1.5)

    drift = 0.02 * lighting.time_s[..., 0, :, :]
    ripple = patterns.sample(seabed.caustics, x / _CAUSTICS_M + drift, y / _CAUSTICS_M)
    facing = _dot(surface.normal, seabed.towards_sun.view(3, 1, 1)).clamp(min=0)
    sun = facing * sunlit * (1 + lighting.caustics * ripple)
    sky = (0.95 + 0.5 * surface.normal[:, 2:]) * (0.1 + 0.9 * openness)
    return lighting.sun * sun + lighting.sky * sky


def _lamplight(views: Viewpoints, surface: _Surface, lighting: Lighting, water: Water) -> Tensor:
    mount = lighting.lamp_in_camera_m.expand_as(views.origin)
    beam = surface.point - (views.origin + views.to_world(mount))
    distance_m = _length(beam)
    on_axis = _dot(beam, views.world_from_camera[:, :3, 2, None, None]) / distance_m
    facing = (-_dot(beam, surface.normal) / distance_m).clamp(min=0.05)
    spread = torch.exp(lighting.lamp_focus * on_axis.clamp(min=0.1).log())
    strength = facing * spread / (0.1 + distance_m.square())
    return lighting.lamp * strength * water.transmission(distance_m)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)


def _length(vectors: Tensor) -> Tensor:
    return _dot(vectors, vectors).sqrt()

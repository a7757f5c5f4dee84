"""What each pixel sees."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from wat3r_core.render.habitat import FAR_M, TILE_M
from wat3r_core.render.seabed import Seabed
from wat3r_core.render.solids import Solids
from wat3r_core.render.terrain import Terrain

_RINGS = 320
_RING_SCALE_M = 0.5  # rings are evenly spaced within this distance, and geometrically beyond
_PATCH_PX = 8
_NO_SOLID = 2**31 - 1


@dataclass(frozen=True)
class Viewpoints:
    """B cameras: `world_from_camera` (B, 4, 4), and their pixels (B, 3, H, W) at a depth of 1."""

    world_from_camera: Tensor
    rays: Tensor
    focal_px: Tensor

    @property
    def origin(self) -> Tensor:
        """(B, 3, 1, 1)."""
        return self.world_from_camera[:, :3, 3, None, None]

    def to_world(self, vectors: Tensor) -> Tensor:
        """Directions (B, 3, H, W) from the cameras' axes to the world's."""
        return (self.world_from_camera[:, :3, :3] @ vectors.flatten(2)).view_as(vectors)


@dataclass(frozen=True)
class Hits:
    """`depth_m` (B, H, W) is infinite in open water. `solid` is -1 where no solid is seen."""

    depth_m: Tensor
    solid: Tensor
    direction: Tensor  # (B, 3, H, W), in the world, per unit of depth


def cast(seabed: Seabed, views: Viewpoints) -> Hits:
    direction = views.to_world(views.rays)
    ground = _cast_terrain(seabed.terrain, views, direction)
    depth, solid = _cast_solids(seabed.solids, views.origin[..., 0, 0], direction)
    return Hits(torch.minimum(ground, depth), torch.where(depth < ground, solid, -1), direction)


def nearest_copy(offset_m: Tensor) -> Tensor:
    """Offsets (..., 3) between places, with the seabed's repeats taken out."""
    across = offset_m[..., :2]
    return torch.cat([across - TILE_M * (across / TILE_M).round(), offset_m[..., 2:]], dim=-1)


def _cast_terrain(terrain: Terrain, views: Viewpoints, direction: Tensor) -> Tensor:
    """Depth of the ground, without marching.

    The ground is sampled on a fan of bearings around the camera. Along a bearing, the skyline (the
    highest elevation so far) only rises, so a binary search finds where a ray first dips under it.
    """
    height, width = direction.shape[2:]
    x, y, z = views.origin.unbind(1)
    dx, dy, dz = direction.unbind(1)
    ahead = views.world_from_camera[:, :2, 2] - views.world_from_camera[:, :2, 1]
    heading = torch.atan2(ahead[:, 1], ahead[:, 0])[:, None, None]
    bearing = (torch.atan2(dy, dx) - heading + math.pi) % (2 * math.pi) - math.pi
    span = bearing.abs().amax((1, 2), keepdim=True)

    spokes = 3 * (height + width) // 2
    fan = heading + span * torch.linspace(-1, 1, spokes, device=x.device)[:, None]
    growth = torch.linspace(0, math.log1p(FAR_M / _RING_SCALE_M), _RINGS, device=x.device)
    rings = _RING_SCALE_M * torch.expm1(growth)
    ground = terrain.height_at(x + rings * fan.cos(), y + rings * fan.sin()) - z
    skyline = torch.atan2(ground, rings).cummax(2).values

    # Elevations span less than 4, so this offset lets one search serve every spoke.
    spoke = ((bearing / span + 1) * (spokes - 1) / 2).round().long()
    offsets = 4 * torch.arange(spokes, device=x.device, dtype=torch.float64)[:, None]
    outward = torch.hypot(dx, dy)
    wanted = torch.atan2(dz, outward).double() + 4 * spoke
    found = torch.searchsorted((skyline + offsets).flatten(1), wanted.flatten(1))
    ring = found.view_as(spoke) - spoke * _RINGS
    hit, ring = ring < _RINGS, ring.clamp(1, _RINGS - 1)

    index = (spoke * _RINGS + ring).flatten(1)
    before, after = (ground.flatten(1).gather(1, index - k).view_as(dx) for k in (1, 0))
    slope = (after - before) / rings.diff().take(ring - 1)
    closing = (dz - slope * outward).clamp(max=-1e-4)
    depth = ((after - slope * rings.take(ring)) / closing).clamp(1e-3, 10 * FAR_M)
    for _ in range(2):  # Newton steps, from the spoke onto the pixel's own ray
        gap = z + depth * dz - terrain.height_at(x + depth * dx, y + depth * dy)
        depth = depth * (1 - (gap / (closing * depth)).clamp(-0.01, 0.01))
    return torch.where(hit, depth, torch.inf)


def _cast_solids(solids: Solids, origin: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
    """Depth and index of the nearest solid. Each meets only the patches that it may cover."""
    count, _, height, width = direction.shape
    padded = F.pad(direction, (0, -width % _PATCH_PX, 0, -height % _PATCH_PX), mode="replicate")
    blocks = F.pixel_unshuffle(padded, _PATCH_PX)
    patches = blocks.flatten(2).mT.reshape(count, -1, 3, _PATCH_PX**2)

    offset = nearest_copy(solids.centre - origin[:, None])
    view, solid, patch = _overlaps(offset, solids.radius_m, patches)
    depth = solids.intersect(solid, -offset[view, solid, :, None], patches[view, patch])

    # Positive floats sort like their bits, so one minimum finds both the depth and its solid.
    keys = depth.view(torch.int32).long() << 32 | solid[:, None]
    nearest = keys.new_full((count * patches.shape[1], _PATCH_PX**2), 0x7F800000 << 32 | _NO_SOLID)
    slot = (view * patches.shape[1] + patch)[:, None].expand_as(keys)
    nearest.scatter_reduce_(0, slot, keys, "amin")
    nearest = nearest.view(count, *blocks.shape[2:], _PATCH_PX, _PATCH_PX).transpose(2, 3)
    nearest = nearest.reshape(count, *padded.shape[2:])[:, :height, :width]
    return (nearest >> 32).int().view(torch.float32), nearest & _NO_SOLID


def _overlaps(offset: Tensor, radius_m: Tensor, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The view, solid and patch (P,) wherever a solid's sphere meets a patch's cone of rays."""
    corners = F.normalize(patches[..., :: _PATCH_PX**2 - 1], dim=2)
    axes = F.normalize(corners.sum(-1), dim=2)
    patch_angle = 0.6 * corners.diff(dim=-1).norm(dim=2).amax((1, 2))[:, None]
    distance = offset.norm(dim=-1)
    towards = offset / distance[..., None]
    angle = torch.where(distance > radius_m, torch.asin(radius_m / distance), math.pi) + patch_angle

    ahead = F.normalize(axes.mean(1, keepdim=True), dim=2)
    view_angle = (axes * ahead).sum(2).amin(1, keepdim=True).clamp(max=1).acos()
    in_view = (towards * ahead).sum(2) >= (angle + view_angle).clamp(max=math.pi).cos()
    in_view &= offset[..., :2].norm(dim=-1) < FAR_M

    # Each view's candidates come first, so that one product of matrices tests them all.
    seen, candidates = in_view.byte().topk(int(in_view.sum(1).max()), dim=1, sorted=False)
    least = torch.where(seen > 0, angle.gather(1, candidates).clamp(max=math.pi).cos(), 2)
    cosines = towards.take_along_dim(candidates[..., None], dim=1) @ axes.mT
    view, candidate, patch = (cosines >= least[..., None]).nonzero(as_tuple=True)
    return view, candidates[view, candidate], patch

"""A patch of seabed that occurs twice, to tempt a false loop."""

from dataclasses import replace

import torch
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.habitat import TILE_M, Twin
from wat3r_core.render.solids import Solids
from wat3r_core.render.terrain import CELLS, Terrain

_BLEND_M = 0.6


def copy_patch(twin: Twin, terrain: Terrain, solids: Solids) -> tuple[Terrain, Solids]:
    """The ground and all that stands on it, with the original patch laid over the copy's place."""
    x, y = TILE_M * patterns.places(CELLS, terrain.height.device)
    share = 1 - ((_distance_m(x, y, twin.copy_m) - twin.radius_m) / _BLEND_M).clamp(0, 1)
    columns, rows = _shift_cells(twin)

    def copied(wrapped: Tensor) -> Tensor:
        maps = wrapped[:, :-1, :-1]
        return patterns.wrap(torch.lerp(maps, maps.roll((rows, columns), (1, 2)), share))

    x, y, _ = solids.centre.unbind(1)
    kept = solids.select(_distance_m(x, y, twin.copy_m) > twin.radius_m + _BLEND_M)
    originals = solids.select(_distance_m(x, y, twin.original_m) < twin.radius_m)
    copies = replace(originals, centre=originals.centre + _shift_m(twin, x))
    return Terrain(copied(terrain.height), copied(terrain.surface)), Solids.join([kept, copies])


def in_original(twin: Twin, point_m: Tensor) -> Tensor:
    """Points (B, 3, H, W), with those in the copy moved to where they were copied from."""
    inside = _distance_m(point_m[:, :1], point_m[:, 1:2], twin.copy_m) < twin.radius_m
    return point_m - inside * _shift_m(twin, point_m).view(3, 1, 1)


def _shift_cells(twin: Twin) -> tuple[int, int]:
    x, y = ((b - a) * CELLS / TILE_M for a, b in zip(twin.original_m, twin.copy_m, strict=True))
    return round(x), round(y)


def _shift_m(twin: Twin, like: Tensor) -> Tensor:
    return like.new_tensor([*_shift_cells(twin), 0]) * TILE_M / CELLS


def _distance_m(x_m: Tensor, y_m: Tensor, place_m: tuple[float, float]) -> Tensor:
    x, y = x_m - place_m[0], y_m - place_m[1]
    return torch.hypot(x - TILE_M * (x / TILE_M).round(), y - TILE_M * (y / TILE_M).round())

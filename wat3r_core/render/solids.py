"""Things that stand on the ground. One shape serves for all: a quadric cut by a cube."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

# In its own frame, a solid is the part of the cube |p| <= 1 where sum(roundness * p²) <= 1.
ELLIPSOID = (1.0, 1.0, 1.0)
BOULDER = (0.72, 0.72, 0.72)
CYLINDER = (1.0, 1.0, 1e-4)
BOX = (0.35, 0.35, 0.35)


@dataclass(frozen=True)
class Solids:
    """K solids. `radius_m` bounds each; `solid_from_world` (K, 3, 3) turns and scales.

    A solid's texture is that of the place `moved_m` (K, 3) behind it, so it travels with a fish.
    """

    centre: Tensor
    solid_from_world: Tensor
    roundness: Tensor
    radius_m: Tensor
    colour: Tensor
    material: Tensor
    moved_m: Tensor

    @classmethod
    def join(cls, parts: Sequence["Solids"]) -> "Solids":
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def select(self, which: Tensor) -> "Solids":
        return Solids(*(getattr(self, field.name)[which] for field in fields(self)))

    def intersect(self, which: Tensor, origin: Tensor, direction: Tensor) -> Tensor:
        """How far (P, R) rays go before entering the solids `which` (P,); infinite for a miss.

        `origin`, relative to each solid's centre, and `direction` broadcast to (P, 3, R).
        """
        solid_from_world, roundness = self.solid_from_world[which], self.roundness[which, :, None]
        start, step = _transform(solid_from_world, origin), _transform(solid_from_world, direction)
        weighted = roundness * step
        a = (weighted * step).sum(1)
        middle = -(weighted * start).sum(1) / a
        closest = torch.addcmul(start, step, middle[:, None])
        inside = 1 - (roundness * closest.square()).sum(1)
        half = (inside.clamp(min=0) / a).sqrt()

        inverse = 1 / step
        centre, reach = -start * inverse, inverse.abs()
        enter = torch.maximum((centre - reach).amax(1), middle - half)
        leave = torch.minimum((centre + reach).amin(1), middle + half)
        return torch.where((enter < leave) & (enter > 0), enter, torch.inf)

    def normal(self, which: Tensor, offset: Tensor) -> Tensor:
        """Outward directions (P, 3), not of unit length, at `offset` (P, 3) from the centres."""
        solid_from_world, roundness = self.solid_from_world[which], self.roundness[which]
        point = _transform(solid_from_world, offset[..., None])[..., 0]
        squared = point.square()
        face = squared.amax(1, keepdim=True)
        curved = (roundness * squared).sum(1, keepdim=True) >= face
        outward = point * torch.where(curved, roundness, squared == face)
        return _transform(solid_from_world.mT, outward[..., None])[..., 0]


def _transform(matrix: Tensor, vectors: Tensor) -> Tensor:
    """`matrix` (P, 3, 3) @ `vectors` (P, 3, R), which is slow as a product of tiny matrices."""
    result = matrix[:, :, :1] * vectors[:, :1]
    for axis in (1, 2):
        result.addcmul_(matrix[:, :, axis, None], vectors[:, None, axis])
    return result

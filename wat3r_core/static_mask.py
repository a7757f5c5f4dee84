"""Which pixels show still, solid ground: not open water, fish or marine snow."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

DEPTH_TOLERANCE = 0.05
BORDER_PX = 4
CUT_SHARE = 0.9
BIMODAL_RATIO = 2.0  # of the far mean to the near one
BIMODAL_VALLEY = 0.05  # the share of pixels in the middle third between the means


@dataclass(frozen=True)
class MaskRule:
    """`agreeing_views` of None means all views but two. `always_cut` cuts by depth regardless."""

    agreeing_views: int | None
    always_cut: bool


PAPER_RULE = MaskRule(agreeing_views=None, always_cut=True)
# On a transect few pixels are in nearly every view, and a flat seabed has no background to cut.
MAP_RULE = MaskRule(agreeing_views=2, always_cut=False)


def static_mask(
    depth: Tensor,
    intrinsics: Tensor,
    camera_from_world: Tensor,
    rule: MaskRule,
    views: Sequence[int] | None = None,
) -> Tensor:
    """The mask (V, H, W) of `views`, or of all.

    `depth` is (S, H, W) with NaN where unknown, `intrinsics` (S, 3, 3) with pixel centres at whole
    numbers, and `camera_from_world` (S, 4, 4).
    """
    count = len(depth)
    chosen = list(range(count) if views is None else views)
    needed = max(count - 2 if rule.agreeing_views is None else rule.agreeing_views, 1)
    votes = [_agreeing_views(depth, intrinsics, camera_from_world, view) for view in chosen]
    return foreground(depth[chosen], rule) & (torch.stack(votes) >= needed)


def foreground(depth: Tensor, rule: MaskRule) -> Tensor:
    """The near one of two clusters of each depth map (S, H, W)."""
    values = depth[:, ::4, ::4].flatten(1)
    limits = torch.nanquantile(values, values.new_tensor([0.01, 0.99]), dim=1, keepdim=True)
    near, far = limits
    values = values.clamp(near, far)
    for _ in range(10):
        middle = (near + far) / 2
        near = values.where(values <= middle, torch.nan).nanmean(1, keepdim=True)
        far = values.where(values >= middle, torch.nan).nanmean(1, keepdim=True)
    middle = (near + far) / 2
    cut = CUT_SHARE * middle
    if not rule.always_cut:
        between = ((values - middle).abs() < (far - near) / 6).sum(1, keepdim=True)
        sparse = between < BIMODAL_VALLEY * values.isfinite().sum(1, keepdim=True)
        cut = cut.where((far > BIMODAL_RATIO * near) & sparse, torch.inf)
    return depth < cut[..., None]


def _agreeing_views(
    depth: Tensor, intrinsics: Tensor, camera_from_world: Tensor, view: int
) -> Tensor:
    """For each pixel (H, W) of `view`, the other views that see it at the same depth."""
    count, height, width = depth.shape
    others = [i for i in range(count) if i != view]
    rows, columns = (torch.arange(size).to(depth) for size in (height, width))
    x, y = torch.meshgrid(columns, rows, indexing="xy")
    scaled_pixels = (torch.stack([x, y, torch.ones_like(x)]) * depth[view]).flatten(1)

    other_from_view = (camera_from_world[others] @ camera_from_world[view].inverse()).to(depth)
    projection = intrinsics[others].to(depth) @ other_from_view[:, :3]
    turn = projection[..., :3] @ intrinsics[view].inverse().to(depth)
    x, y, z = torch.baddbmm(
        projection[..., 3:], turn, scaled_pixels.expand(count - 1, -1, -1)
    ).unbind(1)
    x, y = x / z, y / z
    inside = (x >= BORDER_PX) & (x <= width - 1 - BORDER_PX)
    inside &= (y >= BORDER_PX) & (y <= height - 1 - BORDER_PX)
    grid = torch.stack([x * (2 / (width - 1)) - 1, y * (2 / (height - 1)) - 1], dim=-1)
    there = functional.grid_sample(
        depth[others, None], grid.nan_to_num(2.0)[:, None], mode="nearest", align_corners=True
    )[:, 0, 0]
    return (inside & ((there - z).abs() < DEPTH_TOLERANCE * z)).sum(0).view(height, width)

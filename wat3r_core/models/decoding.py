"""From what the heads give to cameras, depth and points."""

import numpy as np
import torch
from torch import Tensor

from wat3r_core.models.cameras import decode_cameras
from wat3r_core.prediction import Prediction


def activate_depth(raw_depth: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 2, H, W) to depth along the optical axis and its confidence, each (..., H, W)."""
    return raw_depth[..., 0, :, :].exp(), _confidence(raw_depth)


def activate_points(raw_points: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 4, H, W) to points in the first camera's frame (..., H, W, 3) and their confidence."""
    logarithmic = raw_points[..., :3, :, :].movedim(-3, -1)
    return logarithmic.sign() * logarithmic.abs().expm1(), _confidence(raw_points)


def _confidence(raw: Tensor) -> Tensor:
    return 1 + raw[..., -1, :, :].exp()


def decode(
    pose_encoding: Tensor | np.ndarray, raw_depth: Tensor | np.ndarray, size: tuple[int, int]
) -> Prediction:
    """`pose_encoding` (S, 9) and `raw_depth` (D, 2, H, W) at `size` (H, W), from any device.

    The cameras come out in float64 and the maps in float32.
    """
    cameras = decode_cameras(torch.as_tensor(pose_encoding).detach().cpu().double(), size)
    maps = activate_depth(torch.as_tensor(raw_depth).detach().float())
    camera_from_world, intrinsics, depth, confidence = (t.cpu().numpy() for t in (*cameras, *maps))
    return Prediction(size, camera_from_world, intrinsics, depth, confidence)

"""Pose encodings to cameras and back.

An encoding is the translation (3) and the xyzw quaternion (4, of any length) of `camera_from_world`
in OpenCV axes, then the vertical and the horizontal field of view in radians.
"""

import torch
from torch import Tensor
from torch.nn import functional

# The camera head's ReLU can give a field of view of exactly zero, which has no focal length.
MIN_FIELD_OF_VIEW_RAD = 1e-3


def _matrix(rows: list[list[Tensor]]) -> Tensor:
    return torch.stack([torch.stack(row, dim=-1) for row in rows], dim=-2)


def rotation_from_quaternion(xyzw: Tensor) -> Tensor:
    """(..., 4), of any length, to (..., 3, 3)."""
    x, y, z, w = functional.normalize(xyzw, dim=-1).unbind(-1)
    return _matrix(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )


def quaternion_from_rotation(rotation: Tensor) -> Tensor:
    """(..., 3, 3) to unit xyzw quaternions (..., 4) with w >= 0."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation.flatten(-2).unbind(-1)
    # This is 4 q q^T. Every row is a multiple of q; that of the largest diagonal is the safest.
    outer = _matrix(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    best = outer.diagonal(dim1=-2, dim2=-1).argmax(dim=-1)
    row = outer.take_along_dim(best[..., None, None], dim=-2).squeeze(-2)
    xyzw = functional.normalize(row, dim=-1)
    return torch.where(xyzw[..., 3:] < 0, -xyzw, xyzw)


def decode_cameras(pose_encoding: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """(..., 9) to `camera_from_world` (..., 4, 4) and `intrinsics` (..., 3, 3) at `size` (H, W)."""
    translation, xyzw, field_of_view = pose_encoding.split([3, 4, 2], dim=-1)
    half_tangents = (field_of_view.clamp(min=MIN_FIELD_OF_VIEW_RAD) / 2).tan()
    tan_y, tan_x = half_tangents.unbind(-1)
    zero, one = torch.zeros_like(tan_x), torch.ones_like(tan_x)
    cy, cx = one * size[0] / 2, one * size[1] / 2
    intrinsics = _matrix([[cx / tan_x, zero, cx], [zero, cy / tan_y, cy], [zero, zero, one]])
    upper = torch.cat([rotation_from_quaternion(xyzw), translation[..., None]], dim=-1)
    return torch.cat([upper, _matrix([[zero, zero, zero, one]])], dim=-2), intrinsics


def encode_cameras(camera_from_world: Tensor, intrinsics: Tensor, size: tuple[int, int]) -> Tensor:
    """The inverse of `decode_cameras`. The principal point is taken to be the image's centre."""
    half_tangents = [size[0] / 2 / intrinsics[..., 1, 1], size[1] / 2 / intrinsics[..., 0, 0]]
    field_of_view = 2 * torch.stack(half_tangents, dim=-1).atan()
    xyzw = quaternion_from_rotation(camera_from_world[..., :3, :3])
    return torch.cat([camera_from_world[..., :3, 3], xyzw, field_of_view], dim=-1)

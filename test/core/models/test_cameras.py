import numpy as np
import torch
from scipy.spatial.transform import Rotation

from wat3r_core.models.cameras import (
    decode_cameras,
    encode_cameras,
    quaternion_from_rotation,
    rotation_from_quaternion,
)


def random_quaternions():
    """Unit xyzw with w >= 0, among them the half turns, where w is zero."""
    xyzw = np.vstack([np.random.default_rng(0).normal(size=(196, 4)), np.eye(4)])
    xyzw[:, 3] = np.abs(xyzw[:, 3])
    return torch.from_numpy(xyzw / np.linalg.norm(xyzw, axis=1, keepdims=True))


def test_rotations_agree_with_scipy_at_any_length():
    xyzw = random_quaternions()
    expected = torch.from_numpy(Rotation.from_quat(xyzw.numpy()).as_matrix())
    torch.testing.assert_close(rotation_from_quaternion(-3 * xyzw), expected)
    torch.testing.assert_close(quaternion_from_rotation(expected), xyzw)


def test_encoding_undoes_decoding_for_any_batch_shape():
    torch.manual_seed(0)
    parts = [torch.randn(200, 3), random_quaternions(), 0.3 + 2 * torch.rand(200, 2)]
    encoding = torch.cat(parts, dim=1).reshape(4, 50, 9)
    cameras = decode_cameras(encoding, (70, 98))
    torch.testing.assert_close(encode_cameras(*cameras, (70, 98)), encoding)


def test_the_vertical_field_of_view_comes_first():
    encoding = torch.tensor([1, 2, 3, 0, 0, 0, 1, torch.pi / 2, 2 * np.arctan(0.5)]).float()
    camera_from_world, intrinsics = decode_cameras(encoding, (70, 98))
    assert camera_from_world[:, 3].tolist() == [1, 2, 3, 1]
    torch.testing.assert_close(intrinsics, torch.tensor([[98.0, 0, 49], [0, 35, 35], [0, 0, 1]]))


def test_a_field_of_view_of_zero_decodes_to_finite_cameras():
    assert all(part.isfinite().all() for part in decode_cameras(torch.zeros(9), (70, 98)))

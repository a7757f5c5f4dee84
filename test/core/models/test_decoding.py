import numpy as np
import torch

from wat3r_core.models.decoding import activate_points, decode


def test_raw_arrays_become_depth_and_confidence():
    raw_depth = np.log([2.5, 3.0])[None, :, None, None] * np.ones((1, 2, 14, 28))
    prediction = decode(np.tile([0, 0, 0, 0, 0, 0, 2.0, 1, 1], (3, 1)), raw_depth, (14, 28))
    np.testing.assert_allclose(prediction.depth, np.full((1, 14, 28), 2.5), rtol=1e-6)
    np.testing.assert_allclose(prediction.depth_confidence, np.full((1, 14, 28), 4), rtol=1e-6)
    np.testing.assert_allclose(prediction.camera_from_world, np.tile(np.eye(4), (3, 1, 1)))


def test_points_keep_their_sign():
    points, confidence = activate_points(torch.tensor([0.5, 1, 3, 1]).log()[:, None, None])
    torch.testing.assert_close(points, torch.tensor([[[-1.0, 0, 2]]]))
    assert confidence.item() == 2

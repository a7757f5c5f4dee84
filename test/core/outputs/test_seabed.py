import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.small_runs import segment

from wat3r_core.outputs.seabed import find_seabed_from_map


@pytest.mark.parametrize("seed", range(10))
def test_finds_the_plane_in_any_frame_and_unit_among_outliers(seed):
    rng, part = np.random.default_rng(seed), segment(points=2000, seed=seed)
    xyz = part.cloud.xyz.copy()
    xyz[:600] = rng.uniform((0, -3, 0.5), (8, 3, 30), (600, 3))
    map_from_seabed = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    scale, cameras = 10 ** rng.uniform(-3, 3), part.map_from_camera.copy()
    cameras[:, :3, 3] = scale * cameras[:, :3, 3] @ map_from_seabed.T
    found = find_seabed_from_map(scale * xyz @ map_from_seabed.T, cameras)
    np.testing.assert_allclose(found @ map_from_seabed, np.eye(3), atol=0.03)


@pytest.mark.parametrize("points", [0, 2, 50])
def test_without_a_plane_up_is_the_first_images(points):
    found = find_seabed_from_map(np.ones((points, 3)), np.eye(4)[None])
    np.testing.assert_array_equal(found, [[1, 0, 0], [0, 0, 1], [0, -1, 0]])

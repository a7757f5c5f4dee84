"""Small made-up reconstructions for the tests of the outputs."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.camera import Camera
from wat3r_core.results import Cloud, DepthFrame, Pose, Reconstruction, Segment

START_NS = 1_700_000_000_123_456_789


def segment(poses=5, points=300, seed=0):
    """Cameras that travel along x, 2 units above a strip of seabed at z = 0."""
    rng = np.random.default_rng(seed)
    map_from_camera = np.tile(np.eye(4), (poses, 1, 1))
    map_from_camera[:, :3, :3] = Rotation.from_rotvec(rng.normal(size=(poses, 3))).as_matrix()
    map_from_camera[:, :3, 3] = np.linspace((0, 0, 2), (8, 0, 2), poses)
    xyz = rng.uniform((0, -1, -0.02), (8, 1, 0.02), (points, 3)).astype(np.float32)
    cloud = Cloud(xyz, rng.integers(0, 256, (points, 3), np.uint8))
    return Segment(START_NS + 33_366_667 * np.arange(poses), map_from_camera, cloud)


def reconstruction(*segments, depth=2.0, **changes):
    camera = Camera(32, 24, 30.0)
    sample = DepthFrame(
        Pose(START_NS, np.eye(4), 0),
        camera,
        np.full((24, 32), depth, np.float32),
        np.zeros((24, 32, 3), np.uint8),
        segment().cloud,
    )
    run = Reconstruction(segments, 12, 3, (sample,), camera, True, "compact", "cpu", ())
    return replace(run, **changes)

"""Random poses and points, for geometry that needs no images."""

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert, nudge, transform
from wat3r_core.tracking.flow import Tracks
from wat3r_core.tracking.sparse_map import SparseMap

CAMERA = Camera(640, 480, 500.0)


def random_poses(random, *shape, turn=1.0, move=1.0):
    return nudge(np.eye(4), random.standard_normal((*shape, 6)) * np.repeat([turn, move], 3))


def exact_map(random, camera=CAMERA, keyframes=6, each=80):
    """A sparse map in which every pose, landmark and observation is true."""
    sparse_map, points = SparseMap(camera), np.zeros((0, 3))
    for index in range(keyframes):
        pose = nudge(random_poses(random, turn=0.08, move=0.05), np.r_[0, 0, 0, 0.2 * index, 0, 0])
        keyframe = sparse_map.add_keyframe(index, 0 if index else None, pose, 3.0)
        pixels = camera.project(transform(invert(pose), points))
        seen = Tracks(np.arange(len(points)), pixels)[camera.contains(pixels)]
        fresh = random.uniform(0, [camera.width - 1, camera.height - 1], (each, 2))
        depths = random.uniform(2, 4, each)
        keyframe.tracks = seen + sparse_map.add_landmarks(keyframe, fresh, depths)
        points = np.r_[points, transform(pose, camera.rays(fresh) * depths[:, None])]
    return sparse_map

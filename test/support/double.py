"""A stand-in for a strong network: the renderer's truth, with errors of the published size."""

import time

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from wat3r_core.geometry import invert, nudge, rigid, rotation_vector, scaled
from wat3r_core.models.cameras import encode_cameras
from wat3r_core.models.decoding import decode

DEPTH_ERROR = 0.10
ROTATION_ERROR_RAD = np.radians(2)
POSITION_ERROR = 0.01  # in scene depths
FOCAL_ERROR = 0.05
OPEN_WATER_M = 30.0


class StrongNetwork:
    """Each window has a random Sim(3). Frames whose index is in `silt` get confident nonsense."""

    name, device, is_strong = "strong test double", "cpu", True

    def __init__(self, dive, seed=0, delay_s=0.0, silt=()):
        self.dive, self.delay_s, self.silt = dive, delay_s, silt
        self.encoded, self.windows = [], []
        self._random = np.random.default_rng(seed)
        self._size = tuple(
            round(side / 28) * 14 for side in (dive.camera.height, dive.camera.width)
        )

    def encode(self, frames):
        return [self._look_up(frame) for frame in frames]

    def _look_up(self, frame):
        index = round(frame.stamp_ns / 1e9 * self.dive.rate_hz)
        self.encoded.append(index)
        depth = np.minimum(self.dive.depth(index), OPEN_WATER_M)
        return index, cv2.resize(depth, self._size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def describe(self, encoded):
        """Waves over the seabed, read at the middle of the view, with noise."""
        index, depth = encoded
        focus = self.dive.world_from_camera[index] @ [0, 0, np.median(depth), 1]
        waves = np.random.default_rng(0).normal(0, 1, (64, 4))
        return np.sin(waves @ focus) + np.random.default_rng(index).normal(0, 0.5, 64)

    def predict(self, encoded, depth_for):
        time.sleep(self.delay_s)
        random, count = self._random, len(encoded)
        indices, true_depth = [i for i, _ in encoded], np.stack([depth for _, depth in encoded])
        self.windows.append((indices, list(depth_for)))

        # A lens that seems longer makes the scene seem deeper, and each pan and tilt smaller.
        zoom = np.exp(FOCAL_ERROR * random.standard_normal())
        truth = self.dive.world_from_camera[indices]
        first_from_camera = invert(truth[0]) @ truth
        turns = Rotation.from_rotvec(rotation_vector(first_from_camera) / [zoom, zoom, 1])
        poses = rigid(turns.as_matrix(), first_from_camera[:, :3, 3] * [1, 1, zoom])
        depth = zoom * true_depth * np.exp(DEPTH_ERROR * self._smooth_noise(count))
        sigma = np.repeat([ROTATION_ERROR_RAD, POSITION_ERROR * np.median(depth)], 3) / 3**0.5
        poses = nudge(poses, sigma * random.standard_normal((count, 6)))
        confidence = np.where(true_depth < OPEN_WATER_M, 2.0, -6.0)

        for place, index in enumerate(indices):
            if index in self.silt:
                poses[place] = nudge(poses[place - 1], random.normal(0, 0.15, 6))
                depth[place] = 2 * np.exp(0.2 * self._smooth_noise(1)[0])
                confidence[place] = 2.0

        unit = np.exp(random.uniform(-1.5, 1.5))
        origin = nudge(np.eye(4), random.standard_normal(6))
        camera = self.dive.camera
        stretch = np.diag([self._size[1] / camera.width, self._size[0] / camera.height, 1])
        encoding = encode_cameras(
            torch.from_numpy(invert(origin @ scaled(poses, unit))),
            torch.from_numpy(zoom * stretch @ camera.matrix).expand(count, 3, 3),
            self._size,
        )
        raw_depth = np.stack([np.log(depth * unit), confidence], axis=1)
        return decode(encoding, raw_depth[list(depth_for)], self._size)

    def _smooth_noise(self, count):
        """Fields (count, H, W) with a standard deviation of 1 and a few bumps each."""
        coarse = self._random.standard_normal((count, 3, 4))
        fields = [cv2.resize(c, self._size[::-1], interpolation=cv2.INTER_CUBIC) for c in coarse]
        return np.stack(fields) / np.sqrt(np.mean(np.square(fields)))

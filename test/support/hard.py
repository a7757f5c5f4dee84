"""What makes footage hard, painted onto frames, and a network that is no help with it."""

import cv2
import numpy as np

from wat3r_core.frames import Frame
from wat3r_core.prediction import Prediction


class BlindNetwork:
    """Takes every view for the same flat floor, from the same place."""

    name, device, is_strong = "blind test double", "cpu", False

    def encode(self, frames):
        return list(frames)

    def describe(self, frame):
        return cv2.resize(frame.rgb, (4, 3), interpolation=cv2.INTER_AREA).ravel().astype(float)

    def predict(self, encoded, depth_for):
        rows = 1 / np.linspace(0.35, 1.3, 42, dtype=np.float32)[:, None]
        depth = np.tile(rows, (len(depth_for), 1, 56))
        poses = np.tile(np.eye(4), (len(encoded), 1, 1))
        lenses = np.tile([[40.0, 0, 28], [0, 40, 21], [0, 0, 1]], (len(encoded), 1, 1))
        return Prediction((42, 56), poses, lenses, depth, np.full_like(depth, 3))


def with_gripper(frame):
    """Plain jaws and their wrist in view, under a burnt-in clock that ticks."""
    rgb = frame.rgb.copy()
    size = np.array(rgb.shape[1::-1])

    def at(*shares):
        return (np.array(shares) * size).astype(np.int32)

    cv2.fillPoly(rgb, [at((0.35, 1), (0.42, 0.72), (0.58, 0.72), (0.65, 1))], (50, 50, 55))
    for side in (-1, 1):
        jaw = np.array([(0.03, 0.74), (0.13, 0.6), (0.06, 0.48), (0.18, 0.6), (0.09, 0.8)])
        cv2.fillPoly(rgb, [at(*(jaw * (side, 1) + (0.5, 0)))], (210, 120, 30))
    text = f"10:31:{frame.stamp_ns / 1e9:04.1f} DEPTH 31.2m"
    cv2.putText(rgb, text, at(0.03, 0.08).tolist(), 0, size[0] / 750, (255, 255, 255), 1)
    return Frame(frame.stamp_ns, rgb)


def with_snow(frame, count=150):
    """Specks that are new in every frame, and fresh sensor noise."""
    random = np.random.default_rng(frame.stamp_ns)
    height, width = frame.rgb.shape[:2]
    light = np.zeros((height, width), np.float32)
    light.flat[random.integers(0, light.size, count)] = random.uniform(100, 900, count)
    light = cv2.GaussianBlur(light, (0, 0), 1) + random.standard_normal(light.shape, np.float32)
    return Frame(frame.stamp_ns, np.clip(frame.rgb + light[..., None], 0, 255).astype(np.uint8))

"""An endless flat seabed, cheap enough for hours of frames, and a network that knows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from benchmarks.scoring import Track
from wat3r_core.camera import Camera
from wat3r_core.frames import Frame
from wat3r_core.geometry import invert, nudge, rotate, scaled
from wat3r_core.prediction import Prediction
from wat3r_core.render.dive import Dive
from wat3r_core.render.habitat import BARE
from wat3r_core.render.paths import Leg, Vehicle, plan_path
from wat3r_core.render.seabed import make_seabed

CAMERA = Camera(96, 72, 75.0)
_RATE_HZ = 15.0
_VEHICLE = Vehicle(speed_m_s=0.1, pitch_deg=90, altitude_m=2.0, heading_deg=-15)
_WEAVE = (Leg(4.0, 30), Leg(4.0, -30))

_TEXEL_M = 0.025
_STRIP_TEXELS = (240, 480)  # along the way, and across it
_GRAINS_TEXELS = (3, 8, 25)
_DESCRIPTOR_SIZE = (16, 12)
_DEPTH_ERROR, _POSE_ERROR = 0.05, 0.01


def weaving_dive(seed: int, frames: int) -> Dive:
    """A path over ground at z = 0, for the instruments. Its images come from `plain_view`."""
    seabed = make_seabed(seed, BARE)
    length_m = frames / _RATE_HZ * _VEHICLE.speed_m_s
    legs = _WEAVE * (int(length_m / sum(leg.length_m for leg in _WEAVE)) + 1)
    return Dive(seabed, CAMERA, plan_path(seabed, legs, _RATE_HZ, _VEHICLE)[:frames], _RATE_HZ)


def plain_view(seed: int, world_from_camera: np.ndarray) -> np.ndarray:
    """An image (H, W, 3). Each strip of ground has a texture of its own, so no place recurs."""
    along, across = _STRIP_TEXELS
    first = int(np.floor(world_from_camera[0, 3] / (along * _TEXEL_M) - 0.5))
    x_m, y_m = first * along * _TEXEL_M, -across / 2 * _TEXEL_M
    world_from_texel = np.array([[_TEXEL_M, 0, x_m], [0, _TEXEL_M, y_m], [0, 0, 0], [0, 0, 1]])
    pixel_from_texel = CAMERA.matrix @ invert(world_from_camera)[:3] @ world_from_texel
    size = CAMERA.width, CAMERA.height
    grey = cv2.warpPerspective(_two_strips(seed, first), pixel_from_texel, size)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


@dataclass(frozen=True)
class _Seen:
    world_from_camera: np.ndarray
    thumbnail: np.ndarray


class PlainNetwork:
    """The truth with small errors, in a new unit for each window."""

    name, device, is_strong = "stand-in", "cpu", True

    def __init__(self, truth: Track, seed: int) -> None:
        self._truth, self._random = truth, np.random.default_rng(seed)
        self._rays = CAMERA.rays(CAMERA.pixel_grid())

    def encode(self, frames: Sequence[Frame]) -> list[_Seen]:
        return [
            _Seen(
                self._truth.nearest(frame.stamp_ns),
                cv2.resize(frame.rgb[..., 0], _DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA),
            )
            for frame in frames
        ]

    def describe(self, encoded: _Seen) -> np.ndarray:
        contrast = (encoded.thumbnail - encoded.thumbnail.mean()).ravel()
        return (contrast / np.linalg.norm(contrast)).astype(np.float32)

    def predict(self, encoded: Sequence[_Seen], depth_for: Sequence[int]) -> Prediction:
        truth = np.stack([seen.world_from_camera for seen in encoded])
        unit = np.exp(self._random.uniform(-1, 1))
        poses = nudge(
            invert(truth[0]) @ truth, self._random.normal(0, _POSE_ERROR, (len(truth), 6))
        )
        depth = np.stack([unit * self._depth(truth[index]) for index in depth_for])
        matrix = CAMERA.matrix + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
        return Prediction(
            (CAMERA.height, CAMERA.width),
            invert(scaled(poses, unit)),
            np.stack([matrix] * len(truth)),
            depth.astype(np.float32),
            np.full_like(depth, 5, dtype=np.float32),
        )

    def _depth(self, world_from_camera: np.ndarray) -> np.ndarray:
        true_m = -world_from_camera[2, 3] / rotate(world_from_camera, self._rays)[..., 2]
        bumps = self._random.normal(0, _DEPTH_ERROR, (3, 4))
        return true_m * np.exp(cv2.resize(bumps, true_m.shape[::-1], interpolation=cv2.INTER_CUBIC))


@lru_cache(maxsize=2)
def _two_strips(seed: int, first: int) -> np.ndarray:
    return np.hstack([_strip(seed, first), _strip(seed, first + 1)])


def _strip(seed: int, number: int) -> np.ndarray:
    random, (along, across) = np.random.default_rng([seed, number % 2**32]), _STRIP_TEXELS
    layers = [
        cv2.resize(
            random.standard_normal((across // grain, along // grain)),
            _STRIP_TEXELS,
            interpolation=cv2.INTER_CUBIC,
        )
        for grain in _GRAINS_TEXELS
    ]
    return (128 + 24 * np.sum(layers, axis=0)).clip(0, 255).astype(np.uint8)

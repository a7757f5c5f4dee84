"""Timing one window on the tuned path and on the plain one."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from wat3r_core.frames import Frame
from wat3r_core.models.decoding import decode
from wat3r_core.models.devices import explained_memory_errors
from wat3r_core.models.images import network_image
from wat3r_core.models.network import Network
from wat3r_core.models.precision import inference
from wat3r_core.models.predictor import NetworkPredictor
from wat3r_core.models.sizes import ModelSize
from wat3r_core.prediction import Prediction

FRAMES = 8
NEW_FRAMES = 4
# The new frames, and one shared frame that ties the window's scale to the map's.
DEPTH_FOR = range(FRAMES - NEW_FRAMES - 1, FRAMES)
IMAGE_SIZE = (294, 518)


@dataclass(frozen=True)
class Timing:
    """Medians over `rounds`, from uint8 frames to arrays on the host."""

    tuned_s: float
    plain_s: float
    rounds: int

    @property
    def speedup(self) -> float:
        return self.plain_s / self.tuned_s


class Window:
    """Seeded frames and weights, and the two ways to get a prediction from them.

    Both share the precision and the attention kernel, and neither has a point head.
    """

    def __init__(
        self,
        size: ModelSize,
        device: torch.device,
        precision: str,
        image_size: tuple[int, int] = IMAGE_SIZE,
    ) -> None:
        torch.manual_seed(0)
        with explained_memory_errors(), device:
            self._network = Network(size)
        self._network.point_head = None
        self._device = device
        self._predictor = NetworkPredictor(
            self._network, "seeded", device, precision, max(image_size)
        )
        images = np.random.default_rng(0).integers(0, 256, (FRAMES, *image_size, 3), np.uint8)
        self._frames = [Frame(index, rgb) for index, rgb in enumerate(images)]
        self._shared = self._predictor.encode(self._frames[:-NEW_FRAMES])

    def tuned(self) -> Prediction:
        new = self._predictor.encode(self._frames[-NEW_FRAMES:])
        return self._predictor.predict(self._shared + new, DEPTH_FOR)

    @explained_memory_errors()
    def plain(self) -> Prediction:
        """The network's own forward pass: every frame encoded and decoded, in one batch."""
        longest_px = self._predictor.longest_px
        images = torch.stack([network_image(f.rgb, longest_px, self._device) for f in self._frames])
        with inference(self._predictor.precision, self._device):
            output = self._network(images[None])
        size = (images.shape[-2], images.shape[-1])
        return decode(output.pose_encodings[-1, 0], output.raw_depth[0], size)


def time_window(window: Window, seconds: float) -> Timing:
    """Alternate the two paths for `seconds`, and at least once.

    The first round warms up. It counts only where it is the only one, and then its extra cost
    falls on the tuned path.
    """
    deadline = time.perf_counter() + seconds
    rounds: list[tuple[float, float]] = []
    while not rounds or time.perf_counter() < deadline:
        rounds.append((_seconds(window.tuned), _seconds(window.plain)))
    tuned, plain = zip(*(rounds[1:] or rounds), strict=True)
    return Timing(statistics.median(tuned), statistics.median(plain), len(tuned))


def _seconds(predict: Callable[[], Prediction]) -> float:
    start = time.perf_counter()
    predict()
    return time.perf_counter() - start

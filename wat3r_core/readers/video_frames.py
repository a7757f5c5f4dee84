"""FFmpeg's decoded frames to RGB pictures."""

from dataclasses import dataclass
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from wat3r_core import limits


def decoder_limits() -> dict[str, str]:
    """Options that make a decoder refuse an oversized frame before it allocates one."""
    return {"max_pixels": str(limits.MAX_IMAGE_PIXELS)}


class FrameConverter:
    """One for a whole stream: each frame would otherwise set up a converter of its own."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def rgb(self, frame: av.VideoFrame) -> np.ndarray:
        """The picture (H, W, 3) uint8, by the colour matrix and range that the stream states."""
        rgb = np.ascontiguousarray(self._reformatter.reformat(frame, format="rgb24").to_ndarray())
        return _even_field(rgb) if frame.interlaced_frame else rgb

    @staticmethod
    def luma(frame: av.VideoFrame) -> np.ndarray:
        """The first plane (H, W) of an 8-bit frame, as it is stored."""
        plane: Any = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
        return rows[: frame.height, : frame.width]


@dataclass(frozen=True)
class Orientation:
    """What turns a stored picture upright: a transposition, then flips."""

    transposes: bool = False
    flips_x: bool = False
    flips_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """From the display matrix, which unlike the frame's `rotation` also tells of mirroring."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        entries = np.frombuffer(bytes(matrix), np.int32).tolist()
        x_from_x, y_from_x, _, x_from_y, y_from_y = entries[:5]
        if abs(y_from_x) > abs(x_from_x):
            return cls(True, x_from_y < 0, y_from_x < 0)
        return cls(False, x_from_x < 0, y_from_y < 0)

    def upright_size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transposes else (width, height)

    def upright(self, rgb: np.ndarray) -> np.ndarray:
        if self.transposes:
            rgb = cv2.transpose(rgb)
        if self.flips_x and self.flips_y:
            return cv2.flip(rgb, -1)
        return cv2.flip(rgb, int(self.flips_x)) if self.flips_x or self.flips_y else rgb


def _even_field(rgb: np.ndarray) -> np.ndarray:
    """The two fields show different moments. The even rows are kept, and fill in the odd ones."""
    even = rgb[::2]
    below = np.concatenate([even[1:], even[-1:]])
    whole = rgb.copy()
    whole[1::2] = cv2.addWeighted(even, 0.5, below, 0.5, 0)[: len(rgb) // 2]
    return whole

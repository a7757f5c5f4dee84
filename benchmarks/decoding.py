"""What decoding one camera message costs, against the bare library doing the same.

Times are CPU times on one thread. The two take turns, and the median ratio is reported.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import av
import cv2
import numpy as np

from wat3r_core.readers.messages import ImageDecoder

_WIDTH, _HEIGHT, _FRAMES, _ROUNDS = 1920, 1080, 20, 9

Decode = Callable[[Any], object]


@dataclass(frozen=True)
class Case:
    """`bare` makes a fresh decoder of the library's own."""

    name: str
    messages: Sequence[Any]
    bare: Callable[[], Decode]


def pictures() -> list[np.ndarray]:
    """A texture that slides past."""
    noise = np.random.default_rng(0).integers(256, size=(_HEIGHT // 6, _WIDTH // 5, 3))
    scene = cv2.resize(noise.astype(np.uint8), None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    return [scene[:, 5 * i : 5 * i + _WIDTH].copy() for i in range(_FRAMES)]


def raw_case(encoding: str, images: Sequence[np.ndarray], conversion: int) -> Case:
    shape, dtype = images[0].shape, images[0].dtype
    size = {"width": _WIDTH, "height": _HEIGHT, "step": images[0][0].nbytes, "is_bigendian": 0}
    messages = [SimpleNamespace(encoding=encoding, data=i.tobytes(), **size) for i in images]

    def bare(message: Any) -> np.ndarray:
        values = np.frombuffer(message.data, dtype).reshape(shape)
        values = values if dtype == np.uint8 else (values >> 4).astype(np.uint8)
        return cv2.cvtColor(values, conversion)

    return Case(encoding, messages, lambda: bare)


def still_case(suffix: str, images: Sequence[np.ndarray]) -> Case:
    def bare(message: Any) -> np.ndarray:
        bgr: Any = cv2.imdecode(message.data, cv2.IMREAD_COLOR)
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    files = (cv2.imencode(f".{suffix}", image)[1].ravel() for image in images)
    return Case(suffix, [SimpleNamespace(format=suffix, data=f) for f in files], lambda: bare)


def video_case(codec: str, images: Sequence[np.ndarray]) -> Case:
    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = _WIDTH, _HEIGHT, "yuv420p"
    encoder.time_base = Fraction(1, 25)
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "x265-params": "log-level=0"}
    frames = [*(av.VideoFrame.from_ndarray(image, "rgb24") for image in images), None]
    packets = [bytes(packet) for frame in frames for packet in encoder.encode(frame)]

    def bare() -> Decode:
        decoder: Any = av.CodecContext.create(codec, "r")
        return lambda message: [
            frame.to_ndarray(format="rgb24") for frame in decoder.decode(av.Packet(message.data))
        ]

    return Case(codec, [SimpleNamespace(format=codec, data=data) for data in packets], bare)


def cases() -> Iterator[Case]:
    colour = pictures()
    grey = [image[..., 0].copy() for image in colour]
    yield raw_case("bgr8", colour, cv2.COLOR_BGR2RGB)
    yield raw_case("mono8", grey, cv2.COLOR_GRAY2RGB)
    yield raw_case("mono16", [g.astype(np.uint16) * 16 + 5 for g in grey], cv2.COLOR_GRAY2RGB)
    yield raw_case("bayer_rggb8", grey, cv2.COLOR_BayerBG2RGB)
    yield raw_case("yuv422", [image[..., :2].copy() for image in colour], cv2.COLOR_YUV2RGB_UYVY)
    yield from (still_case(suffix, colour[:5]) for suffix in ("jpeg", "png"))
    yield from (video_case(codec, colour) for codec in ("h264", "hevc"))


def ours() -> Decode:
    decoder: ImageDecoder[None] = ImageDecoder()
    return lambda message: decoder.decode(message, None)


def seconds_each(decode: Decode, messages: Sequence[Any]) -> float:
    start_s = time.process_time()
    for message in messages:
        decode(message)
    return (time.process_time() - start_s) / len(messages)


def main() -> None:
    cv2.setNumThreads(1)
    print("| Encoding | Ours (ms) | Ours over bare |\n|---|---|---|")
    for case in cases():
        rounds = [
            (seconds_each(ours(), case.messages), seconds_each(case.bare(), case.messages))
            for _ in range(_ROUNDS)
        ]
        time_ms = 1e3 * statistics.median(our_s for our_s, _ in rounds)
        ratio = statistics.median(our_s / bare_s for our_s, bare_s in rounds)
        print(f"| `{case.name}` | {time_ms:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()

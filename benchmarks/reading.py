"""What reading a recording costs: against the bare libraries, and as the recording grows.

Times are CPU times, from opening to the last RGB picture, with the files in the page cache.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from rosbags.highlevel import AnyReader

from benchmarks.isolation import isolated
from benchmarks.recordings import BAGS, ENCODINGS, IMAGE_TOPIC, write_recording
from wat3r_core.readers.recording import open_recording

Reader = Callable[[Path], Iterator[np.ndarray]]

_LONGER = 10
_GROWN = (*BAGS, "cut mcap", "cut sqlite", "cut ros1", "zstd sqlite")


def ours(path: Path) -> Iterator[np.ndarray]:
    with open_recording(path) as recording:
        for frame in recording.frames():
            yield frame.rgb


def bare_bag(path: Path) -> Iterator[np.ndarray]:
    with AnyReader([path]) as reader:
        images = [each for each in reader.connections if each.topic == IMAGE_TOPIC]
        for connection, _, data in reader.messages(images):
            yield _bare_picture(reader.deserialize(data, connection.msgtype))


def _bare_picture(message: Any) -> np.ndarray:
    if hasattr(message, "format"):
        return _to_rgb(cv2.imdecode(message.data, cv2.IMREAD_COLOR))
    pixels = message.data.reshape(message.height, message.width, 3)
    return pixels if message.encoding == "rgb8" else _to_rgb(pixels)


def bare_video(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")


def bare_folder(path: Path) -> Iterator[np.ndarray]:
    for file in sorted(path.iterdir()):
        yield _to_rgb(cv2.imread(str(file)))


def _to_rgb(bgr: Any) -> np.ndarray:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def cpu_s(reader: Reader, path: Path) -> tuple[float, int]:
    """The time, and the number of pictures."""
    started = time.process_time()
    count = sum(1 for _ in reader(path))
    return time.process_time() - started, count


def overhead(path: Path, bare: Reader, rounds: int) -> tuple[float, float]:
    """The bare loop's seconds a picture, and our time over its. Medians of alternating rounds."""
    bare_s, ratios = [], []
    # The first round loads the libraries.
    for _ in range(rounds + 1):
        (theirs_s, count), (ours_s, our_count) = cpu_s(bare, path), cpu_s(ours, path)
        if our_count != count:
            raise RuntimeError(f"{our_count} of the {count} pictures in {path} were read.")
        bare_s.append(theirs_s / count)
        ratios.append(ours_s / theirs_s)
    return statistics.median(bare_s[1:]), statistics.median(ratios[1:])


def cost(path: Path) -> tuple[float, float]:
    """Seconds and peak MiB, in a fresh process whose first reading loads the libraries."""
    seconds = min(cpu_s(ours, path)[0] for _ in range(3))
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak_kib) / 1024


def print_overheads(frames: int, rounds: int) -> None:
    cases: list[tuple[str, str, Reader]] = [
        *((bag, encoding, bare_bag) for bag in BAGS for encoding in ENCODINGS),
        ("video", "h264", bare_video),
        ("folder", "jpeg", bare_folder),
        ("folder", "png", bare_folder),
    ]
    print("| Container | Images | Bare, ms a frame | Ours over bare |\n|---|---|---|---|")
    for container, encoding, bare in cases:
        with tempfile.TemporaryDirectory() as scratch:
            path = write_recording(Path(scratch), container, encoding, frames)
            bare_s, ratio = overhead(path, bare, rounds)
        print(f"| {container} | {encoding} | {1e3 * bare_s:.2f} | {ratio:.2f} |", flush=True)


def print_growth(frames: int) -> None:
    print(
        f"| Bag | Time at {_LONGER}x, over 1x | Peak MiB at 1x | At {_LONGER}x |\n|---|---|---|---|"
    )
    for container in _GROWN:
        costs = []
        for count in (frames, _LONGER * frames):
            with tempfile.TemporaryDirectory() as scratch:
                costs.append(
                    isolated(cost, write_recording(Path(scratch), container, "jpeg", count))
                )
        (short_s, short_mib), (long_s, long_mib) = costs
        print(
            f"| {container} | {long_s / short_s:.1f} | {short_mib:.0f} | {long_mib:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=300, help="a recording's length")
    parser.add_argument("--rounds", type=int, default=5, help="of each reader, for the overhead")
    parser.add_argument("--only", choices=("overhead", "growth"))
    arguments = parser.parse_args()
    if arguments.only != "growth":
        print_overheads(arguments.frames, arguments.rounds)
    if arguments.only != "overhead":
        print_growth(arguments.frames)


if __name__ == "__main__":
    main()

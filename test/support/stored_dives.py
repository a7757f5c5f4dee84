"""One rendered dive, stored in each container and encoding, and how far the results differ.

    PYTHONPATH=test python -m support.stored_dives

runs every combination, and prints each one's deviation from the dive that was never stored.
"""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from support import bags, videos
from support.dives import CAMERA, bend, calibration_of, reconstruct
from support.double import StrongNetwork
from support.image_messages import RAW_ENCODINGS, compressed, encoded, raw
from support.scoring import ate

PERIOD_NS = 125_000_000
# For messages and files alike, the suffix and the bits in use.
STILLS = {
    "jpeg": (".jpg", 8),
    "png": (".png", 8),
    "png 10-bit": (".png", 10),
    "tiff 12-bit": (".tif", 12),
}
CODECS = {"h264": "libx264", "h265": "libx265"}
MESSAGE_ENCODINGS = (
    *RAW_ENCODINGS,
    *STILLS,
    *(f"{codec} {carrier}" for codec in CODECS for carrier in videos.CARRIERS),
)
VIDEO_CONTAINERS = ("mp4", "mov", "mkv", "ts")
COMBINATIONS = (
    *((container, encoding) for encoding in MESSAGE_ENCODINGS for container in bags.CONTAINERS),
    *((container, codec) for codec in CODECS for container in VIDEO_CONTAINERS),
    *(("folder", encoding) for encoding in STILLS),
)


@cache
def pictures():
    """The seabed is reddish, so a swap of red and blue shows."""
    return [view.frame.rgb for view in bend()[1]]


@cache
def unstored():
    return _segment(pictures())


def read_back(folder, container, encoding):
    """The dive's pictures after storing them. Their times must be the dive's own."""
    if container == "folder":
        for index, rgb in enumerate(pictures()):
            (folder / f"{index}{STILLS[encoding][0]}").write_bytes(_still(rgb, encoding))
        path, start_ns, period_ns = folder, 0, 10**9
    elif container in VIDEO_CONTAINERS:
        times_ms = [index * PERIOD_NS // 10**6 for index in range(len(pictures()))]
        path = folder / f"dive.{container}"
        videos.write_video(path, pictures(), times_ms, CODECS[encoding])
        start_ns, period_ns = 0, PERIOD_NS
    else:
        path = bags.write_part(folder / "dive", _rows(encoding), container)
        start_ns, period_ns = bags.START_NS, PERIOD_NS
    frames, recording = bags.read(path)
    assert recording.warnings == []
    assert [f.stamp_ns - start_ns for f in frames] == [
        index * period_ns for index in range(len(pictures()))
    ]
    return [frame.rgb for frame in frames]


def compare(rgbs):
    """The deviation as a share of the path's length, and the map's mean colour (3,)."""
    segment, reference = _segment(rgbs), unstored()
    assert np.array_equal(segment.stamps_ns, reference.stamps_ns)
    positions = (each.map_from_camera[:, :3, 3] for each in (segment, reference))
    return ate(*positions), segment.cloud.rgb.mean(axis=0)


def _segment(rgbs):
    dive, views = bend()
    frames = [replace(view.frame, rgb=rgb) for view, rgb in zip(views, rgbs, strict=True)]
    result, _ = reconstruct(frames, StrongNetwork(dive), calibration_of(CAMERA))
    (segment,) = result.segments
    return segment


def _still(rgb, encoding):
    suffix, bits = STILLS[encoding]
    return encoded(rgb if bits == 8 else rgb.astype(np.uint16) << (bits - 8), suffix)


def _rows(encoding):
    """Video has B-frames in the one message that allows them."""
    stamps_ns = [bags.START_NS + index * PERIOD_NS for index in range(len(pictures()))]
    timed = zip(pictures(), stamps_ns, strict=True)
    if encoding in RAW_ENCODINGS:
        messages = [raw(rgb, encoding, stamp_ns) for rgb, stamp_ns in timed]
    elif encoding in STILLS:
        label = encoding.split()[0]
        messages = [compressed(_still(rgb, encoding), label, stamp_ns) for rgb, stamp_ns in timed]
    else:
        codec, carrier = encoding.split()
        packets = _packets(codec, "bframes=2" if carrier == "ffmpeg" else "")
        messages = [videos.CARRIERS[carrier](data, codec, stamps_ns[i]) for i, data in packets]
    return [("/cam/image_raw", *row) for row in zip(stamps_ns, messages, strict=True)]


@cache
def _packets(codec, params):
    return videos.packets(pictures(), CODECS[codec], params)


def main():
    """Containers that give the very same pictures share one reconstruction."""
    previous, outcome = None, None
    for container, encoding in COMBINATIONS:
        with tempfile.TemporaryDirectory() as folder:
            rgbs = read_back(Path(folder), container, encoding)
        if not np.array_equal(rgbs, previous):
            previous, outcome = rgbs, compare(rgbs)
        print(f"{outcome[0]:.3%}  {container}: {encoding}, mean colour {outcome[1].round()}")


if __name__ == "__main__":
    main()

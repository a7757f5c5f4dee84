"""Pictures encoded as video: packets, the messages that carry them, and files."""

from fractions import Fraction

import av
import cv2
import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.image_messages import MATRICES, compressed, header, yuv

from wat3r_core.readers.video_messages import DEFINITIONS

FFMPEG_PACKET, COMPRESSED_VIDEO = DEFINITIONS
VIDEO_STORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _text in DEFINITIONS.items():
    VIDEO_STORE.register(get_types_from_msg(_text, _name))

_PLAIN = {
    "libx264": ("x264-params", "scenecut=0:b-adapt=0:threads=1"),
    "libx265": ("x265-params", "scenecut=0:b-adapt=0:log-level=none:pools=none:frame-threads=1"),
}


def pan(count=30, width=96, height=64, seed=0):
    """A reddish texture that slides past, so that a frame decoded from the wrong one is far off."""
    noise = np.random.default_rng(seed).normal(size=(height, width + 3 * count))
    texture = cv2.GaussianBlur(noise, (0, 0), 2)
    scene = np.clip(35 * texture[..., None] / texture.std() + (170, 100, 80), 0, 255)
    return [scene[:, 3 * i : 3 * i + width].astype(np.uint8) for i in range(count)]


def _configure(context, size, pixels, matrix, full_range, params):
    context.height, context.width = size
    context.pix_fmt, context.time_base = pixels, Fraction(1, 1000)
    context.colorspace, context.color_range = MATRICES[matrix][0], 1 + full_range
    if context.name in _PLAIN:
        key, plain = _PLAIN[context.name]
        context.options = {"preset": "veryfast", key: f"{plain}:crf=12:{params}".rstrip(":")}


def _frame(picture, time_ms, pixels, matrix, full_range):
    """`picture` is RGB, or a single channel to store as it is."""
    if picture.ndim == 2:
        planes = np.vstack([picture, np.zeros_like(picture[::2])])
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    else:
        frame = av.VideoFrame.from_ndarray(yuv(picture, matrix, full_range), "yuv444p")
    frame = frame.reformat(format=pixels)
    frame.colorspace, frame.color_range = MATRICES[matrix][0], 1 + full_range
    frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
    return frame


def packets(
    pictures, encoder="libx264", params="", pixels="yuv420p", matrix="bt601", full_range=False
):
    """(index, bytes) in the order of decoding. Without `params`, as a camera sends them."""
    context = av.CodecContext.create(encoder, "w")
    params = f"keyint=10:bframes=0:{params}"
    _configure(context, pictures[0].shape[:2], pixels, matrix, full_range, params)
    context.framerate = 25
    frames = [_frame(p, 40 * i, pixels, matrix, full_range) for i, p in enumerate(pictures)]
    return [(p.pts // 40, bytes(p)) for frame in [*frames, None] for p in context.encode(frame)]


def ffmpeg_packet(data, label="libx264", stamp_ns=0, pts=0):
    kind = VIDEO_STORE.types[FFMPEG_PACKET]
    return kind(header(stamp_ns), 0, 0, label, pts, 0, False, np.frombuffer(data, np.uint8))


def compressed_video(data, label="h264", stamp_ns=0):
    kind = VIDEO_STORE.types[COMPRESSED_VIDEO]
    return kind(header(stamp_ns).stamp, "camera", np.frombuffer(data, np.uint8), label)


CARRIERS = {"ffmpeg": ffmpeg_packet, "foxglove": compressed_video, "compressed": compressed}


def write_video(
    path,
    pictures,
    times_ms=None,
    encoder="libx264",
    params="",
    pixels="yuv420p",
    matrix="bt709",
    full_range=False,
    options=None,
    pixel_aspect=None,
):
    """At 25 Hz, unless `times_ms` are given. `options` are the container's."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(encoder, rate=25)
        _configure(stream.codec_context, pictures[0].shape[:2], pixels, matrix, full_range, params)
        if encoder not in _PLAIN:
            stream.codec_context.bit_rate = 20_000_000
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        times_ms = range(0, 40 * len(pictures), 40) if times_ms is None else times_ms
        for picture, time_ms in zip(pictures, times_ms, strict=True):
            container.mux(stream.encode(_frame(picture, time_ms, pixels, matrix, full_range)))
        container.mux(stream.encode())
    return path

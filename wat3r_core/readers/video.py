"""A video file as a recording."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.readers.source import Recording

# FFmpeg draws text files as video with these.
_TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")


class VideoRecording(Recording):
    """The upright frames of the main video stream, stamped from its start."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path)
        refusal = f"{path} is not a readable video, ROS bag or image folder"
        try:
            # An absolute path, so that FFmpeg cannot take a name with a colon for a URL.
            opened = av.open(str(path.resolve()), metadata_errors="replace")
        except av.FFmpegError as error:
            raise InputError(f"{refusal}: {error.strerror}.") from error
        self._container = resources.enter_context(opened)
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{refusal}: it has no video stream that FFmpeg decodes.")
        if stream.codec_context.name in _TEXT_CODECS:
            raise InputError(f"{refusal}: it is text.")
        stream.thread_type = "AUTO"
        self._stream = stream
        self.frame_count = stream.frames or None

    def _read(self) -> Iterator[Frame]:
        # One converter for all frames: each frame would otherwise set up its own.
        converter = VideoReformatter()
        period_s = 1 / Fraction(self._stream.guessed_rate or 25)
        start_s, untimed, time_s = None, False, -period_s
        if self._stream.start_time is not None and self._stream.time_base:
            start_s = self._stream.start_time * self._stream.time_base
        for frame in self._decoded():
            if frame.pts is None or frame.time_base is None:
                untimed, time_s = True, time_s + period_s
            else:
                start_s = frame.pts * frame.time_base if start_s is None else start_s
                time_s = frame.pts * frame.time_base - start_s
            if frame.is_corrupt:
                self._drop(f"The frame at {float(time_s):.2f} s is damaged.")
                continue
            rgb = converter.reformat(frame, format="rgb24").to_ndarray()
            upright = np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))
            yield Frame(round(time_s * NS_PER_S), upright)
        if untimed:
            self.warnings.append(
                f"The video has frames without times: stamped at {float(1 / period_s):g} Hz."
            )

    def _decoded(self) -> Iterator[av.VideoFrame]:
        packets = 0
        try:
            for packet in self._container.demux(self._stream):
                packets += packet.size > 0
                yield from self._decode(packet)
        except av.FFmpegError as error:
            self.warnings.append(f"The video breaks off after {packets} frames: {error.strerror}.")
            yield from self._decode(None)
        else:
            if packets < self._stream.frames:
                self.warnings.append(
                    f"The video holds {packets} of the {self._stream.frames} frames that it lists."
                )

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self._stream.decode(packet)
        except av.FFmpegError as error:
            self._drop(f"{error.strerror}.")
            return []

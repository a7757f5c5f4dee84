"""A video file as a recording."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.limits import check_image_size
from wat3r_core.readers.calibration_choice import ChosenCalibration, choose_calibration
from wat3r_core.readers.source import Recording
from wat3r_core.readers.video_file import open_video, stated_length
from wat3r_core.readers.video_frames import FrameConverter, Orientation
from wat3r_core.settings import Settings

_USUAL_RATE_HZ = 25
# Times that go back by more than this have started again, as in files joined end to end.
_RESTART_S = 1
# A video may end this long before its sound does.
_END_SLACK_S = 1
# No camera's pixels are further from square.
_MAX_PIXEL_ASPECT = 3


def _fraction(ratio: Any) -> Fraction:
    """PyAV's own ratios, from version 19 on, hold only 32 bits."""
    return Fraction(ratio.numerator, ratio.denominator)


class VideoRecording(Recording):
    """The main video stream's frames, upright and with square pixels, stamped from its start."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        super().__init__(path)
        self._container, self._stream = container, stream = open_video(path, resources)
        self._tick_s = _fraction(stream.time_base or 1)
        self._period_s = 1 / _fraction(stream.guessed_rate or _USUAL_RATE_HZ)
        aspect = _fraction(stream.sample_aspect_ratio or 1)
        self._pixel_aspect = aspect if 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT else 1
        self._stored_size = (0, 0)
        self._converter = FrameConverter()
        self._orientation: Orientation | None = None
        self._packets_read = 0
        self.frame_count, self.duration_s = stated_length(container, stream)
        self._listed_frames = self.frame_count or 0

    def _read(self) -> Iterator[Frame]:
        time_s = Fraction(0)
        for time_s, frame, is_sound in self._timed():
            stamp_ns = round(time_s * NS_PER_S)
            if stamp_ns >= self.span.end_ns:
                return
            if not self.span.holds(stamp_ns):
                continue
            if is_sound:
                yield Frame(stamp_ns, self._picture(frame))
            else:
                self._drop(f"The video is damaged at {float(time_s):.2f} s, up to a keyframe.")
        self._warn_if_cut(float(time_s + self._period_s))

    def _choose_calibration(self, settings: Settings, size: tuple[int, int]) -> ChosenCalibration:
        """With pixels that are not square, it may be of the picture as shown or as stored."""
        shown = choose_calibration(settings, size)
        if shown.calibration or self._pixel_aspect == 1:
            return shown
        stored = choose_calibration(settings, self._stored_size)
        if (given := stored.calibration) is None:
            return shown
        return replace(stored, calibration=given.stretched(*size))

    def _picture(self, frame: av.VideoFrame) -> np.ndarray:
        check_image_size(width := max(round(frame.width * self._pixel_aspect), 1), frame.height)
        self._orientation = self._orientation or Orientation.of(frame)
        self._stored_size = self._orientation.upright_size(frame.width, frame.height)
        rgb = self._converter.rgb(frame)
        if width != frame.width:
            rgb = cv2.resize(rgb, (width, frame.height))
        return self._orientation.upright(rgb)

    def _timed(self) -> Iterator[tuple[Fraction, av.VideoFrame, bool]]:
        start_s = (
            None if self._stream.start_time is None else self._stream.start_time * self._tick_s
        )
        time_s, has_warned = -self._period_s, False
        for frame, is_sound in self._decoded():
            if (stated_s := self._stated_s(frame)) is None:
                time_s += self._period_s
                if frame.pts is None and not has_warned:
                    has_warned, rate_hz = True, float(1 / self._period_s)
                    self.warnings.append(
                        f"The video has frames without times: stamped at {rate_hz:g} Hz."
                    )
            else:
                if start_s is None or (time_s >= 0 and stated_s - start_s < time_s - _RESTART_S):
                    start_s = stated_s - time_s - self._period_s
                time_s = stated_s - start_s
            yield time_s, frame, is_sound

    def _stated_s(self, frame: av.VideoFrame) -> Fraction | None:
        """AVI holds only the times of decoding, from which FFmpeg misjudges those of B-frames."""
        delay = self._stream.codec_context.reorder_depth
        if delay and self._container.format.name == "avi":
            return None if frame.dts is None else frame.dts * self._tick_s - delay * self._period_s
        return None if frame.pts is None else frame.pts * self._tick_s

    def _decoded(self) -> Iterator[tuple[av.VideoFrame, bool]]:
        """Each frame, and whether it is sound. Damage smears all frames up to the next keyframe."""
        # What the container says of frames still in the decoder: whether each is a key or damaged.
        is_key: dict[int | None, bool] = {}
        is_sound = True
        for packet in chain(self._packets(), [None]):
            if packet is not None and (packet.is_keyframe or packet.is_corrupt):
                is_key[packet.pts] = not packet.is_corrupt
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError as error:
                frames, is_sound = [], False
                self._drop(f"{error.strerror}.")
            for frame in frames:
                is_sound = is_key.pop(frame.pts, is_sound or frame.key_frame)
                is_sound = is_sound and not frame.is_corrupt
                yield frame, is_sound

    def _packets(self) -> Iterator[av.Packet]:
        try:
            for packet in self._from_keyframe():
                if packet.size:
                    self._packets_read += 1
                    yield packet
        except IndexError:
            return  # PyAV's way to end a file in which a new stream turned up.
        except av.FFmpegError as error:
            self.warnings.append(
                f"The video breaks off after {self._packets_read} frames: {error.strerror}."
            )

    def _from_keyframe(self) -> Iterator[av.Packet]:
        """From one before the span. A seek without an index may land late, and is repeated."""
        start = self._stream.start_time
        if not self.span.start_ns or start is None:
            return self._container.demux(self._stream)
        wanted = start + int(Fraction(self.span.start_ns, NS_PER_S) / self._tick_s)
        lead = 0
        with suppress(av.FFmpegError, OverflowError):
            while True:
                self._container.seek(wanted - lead, stream=self._stream)
                packets = self._container.demux(self._stream)
                key = next((packet for packet in packets if packet.is_keyframe), None)
                if key is not None and key.pts is not None and key.pts <= wanted:
                    return chain([key], packets)
                if wanted - lead < start:
                    return chain([] if key is None else [key], packets)
                lead = 4 * lead + 1 + int(1 / self._tick_s)
        return self._container.demux(self._stream)

    def _warn_if_cut(self, end_s: float) -> None:
        listed = self._listed_frames
        if self._packets_read < listed and not self.span.start_ns:
            self.warnings.append(
                f"The video holds {self._packets_read} of the {listed} frames that it lists."
            )
        elif self._packets_read and end_s < (self.duration_s or 0) - _END_SLACK_S:
            self.warnings.append(
                f"The video ends at {end_s:.1f} s of the {self.duration_s:.1f} s that it states."
            )

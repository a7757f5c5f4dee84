"""A video's format, and the times of its frames, without decoding any."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from wat3r_core.readers.video_file import open_video


@dataclass(frozen=True)
class VideoSurvey:
    """`times_s` (N,) rise from the video's start. They and `frames` are None unless counted."""

    container: str
    encoding: str
    frames: int | None = None
    times_s: np.ndarray | None = None


def survey_video(path: Path, count: bool) -> VideoSurvey:
    """To `count` is to read the whole file."""
    with ExitStack() as resources:
        container, stream = open_video(path, resources)
        codec = stream.codec_context
        names = (
            f"Video ({container.format.long_name})",
            f"{codec.name} {codec.pix_fmt or ''}".strip(),
        )
        if not count:
            return VideoSurvey(*names)
        ticks: list[int | None] = []
        # The recording's own reader tells of a file that breaks off. PyAV raises IndexError at the
        # end of one in which a new stream turned up.
        with suppress(av.FFmpegError, IndexError):
            packets = container.demux(stream)
            ticks.extend(packet.pts for packet in packets if packet.size and not packet.is_discard)
        timed = np.unique([tick for tick in ticks if tick is not None])
        if not (ticks and len(timed) == len(ticks) and stream.time_base):
            return VideoSurvey(*names, len(ticks))
        return VideoSurvey(*names, len(ticks), (timed - timed[0]) * float(stream.time_base))

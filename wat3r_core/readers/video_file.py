"""Opens a video file, and nothing that the file names."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from wat3r_core.errors import InputError
from wat3r_core.limits import check_image_size
from wat3r_core.readers.video_frames import decoder_limits

# FFmpeg draws text files as video with these.
_TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")
_PLAYLIST_STARTS = (b"#EXTM3U", b"ffconcat")
_MP4_FIRST_BOXES = (b"ftyp", b"mdat", b"wide")
# Before 19, which needs Python 3.11, PyAV refuses a file whose tags are not UTF-8 unless told this.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def open_video(path: Path, resources: ExitStack) -> tuple[InputContainer, av.VideoStream]:
    """The container, and its main video stream."""
    refusal = f"{path} is not a readable video, ROS bag or image folder"
    # FFmpeg gets an open file and no protocol to open another with, so a playlist leads nowhere.
    file = resources.enter_context(path.open("rb"))
    start = file.peek()
    try:
        container = av.open(
            file,
            "r",
            options=decoder_limits(),
            container_options={"protocol_whitelist": "none"},
            **_ANY_TAGS,
        )
    except av.FFmpegError as error:
        raise InputError(_known_fault(path, start) or f"{refusal}: {error.strerror}.") from error
    resources.enter_context(container)
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise InputError(f"{refusal}: it has no video stream that FFmpeg decodes.")
    if stream.codec_context.name in _TEXT_CODECS:
        raise InputError(f"{refusal}: it is text.")
    check_image_size(stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.options = {**decoder_limits()}
    stream.codec_context.thread_type = "AUTO"
    return container, stream


def stated_length(
    container: InputContainer, stream: av.VideoStream
) -> tuple[int | None, float | None]:
    """How many frames and seconds the file says that the stream has."""
    frames, tick_s = max(stream.frames, 0) or None, float(stream.time_base or 0)
    if container.format.name == "avi" and frames:
        # AVI counts slots in time, which a camera may have left empty.
        return None, frames * tick_s
    if stream.duration:
        return frames, stream.duration * tick_s
    if not container.duration:
        return frames, None
    # Matroska's duration runs from time zero, and not from its first frame.
    start = (stream.start_time or 0) if "matroska" in container.format.name else 0
    return frames, container.duration / av.time_base - start * tick_s


def _known_fault(path: Path, start: bytes) -> str | None:
    if start.startswith(_PLAYLIST_STARTS):
        return f"{path} is a playlist. Name the videos themselves, in order."
    if start[4:8] in _MP4_FIRST_BOXES:
        return (
            f"The index of the video {path} is missing or damaged, as when a recording is cut off. "
            "Rebuild it in a copy with a tool such as untrunc. MKV and TS files need no index."
        )
    return None

"""Opens a bag, a video or an image folder. Each kind's library loads only when it is needed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.readers.chapters import Chapters
from wat3r_core.readers.containers.names import METADATA, Paths, named_inputs, part_name, parts_in
from wat3r_core.readers.folder import IMAGE_SUFFIXES, FolderRecording
from wat3r_core.readers.source import WHOLE, Recording, Span
from wat3r_core.settings import SENSOR_KINDS, Settings

__all__ = ["Recording", "Span", "is_bag", "open_recording"]

_CAMERA_ONLY = Settings().updated({f"{kind}_topic": "off" for kind in SENSOR_KINDS})


@contextmanager
def open_recording(
    paths: Paths,
    image_topic: str | None = None,
    settings: Settings | None = None,
    span: Span = WHOLE,
) -> Iterator[Recording]:
    """The recording at a path, or at several that are parts of one dive, with its calibration.

    In a bag with several cameras, `image_topic` chooses one. A bag's sensors are read as `settings`
    say, and not at all without them.
    """
    settings = settings or _CAMERA_ONLY
    with ExitStack() as resources:
        try:
            recording = _open(named_inputs(paths), image_topic or None, settings, resources)
            recording.select(span)
            recording.calibrate(settings)
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or 'the recording'}: {error.strerror}."
            ) from error
        yield recording


def is_bag(path: Path) -> bool:
    """Whether it is a bag's folder or one of its files. A ROS 1 bag may lie among pictures."""
    if not path.is_dir():
        return path.name == METADATA or part_name(path) is not None
    parts = parts_in(path)
    if all(part.is_ros1 for part in parts):
        return bool(parts) and not any(map(_is_image, path.iterdir()))
    return True


def _open(
    paths: Sequence[Path], image_topic: str | None, settings: Settings, resources: ExitStack
) -> Recording:
    first, *others = paths
    kind = _kind(first)
    for path in others:
        if _kind(path) != kind:
            raise InputError(
                f"{first} and {path} cannot be parts of one dive. Name only bags, only videos or "
                "only image folders."
            )
    if kind == "bag":
        from wat3r_core.readers.bag import BagRecording
        from wat3r_core.readers.bag_file import open_bag

        bag = resources.enter_context(open_bag(paths))
        return BagRecording(first, bag, image_topic, settings)
    if image_topic:
        raise InputError(f"{first} is not a ROS bag, so it has no topics. Leave out --image-topic.")
    return Chapters(paths, _open_footage) if others else _open_footage(first, resources)


def _kind(path: Path) -> str:
    return "bag" if is_bag(path) else "folder" if path.is_dir() else "video"


def _open_footage(path: Path, resources: ExitStack) -> Recording:
    if path.is_dir():
        return FolderRecording(path)
    if _is_image(path):
        raise InputError(f"{path} is a single image. Name the folder that holds the sequence.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    from wat3r_core.readers.video import VideoRecording

    return VideoRecording(path, resources)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES

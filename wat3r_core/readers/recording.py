"""Opens a bag, a video or an image folder. Each kind's library loads only when it is needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.readers.folder import IMAGE_SUFFIXES, FolderRecording
from wat3r_core.readers.source import Recording
from wat3r_core.settings import SENSOR_KINDS, Settings

__all__ = ["Recording", "open_recording"]

_ROS2_SUFFIXES = (".mcap", ".db3")
_CAMERA_ONLY = Settings().updated({f"{kind}_topic": "off" for kind in SENSOR_KINDS})


@contextmanager
def open_recording(
    path: Path | str, image_topic: str | None = None, settings: Settings | None = None
) -> Iterator[Recording]:
    """The recording at `path`. In a bag with several cameras, `image_topic` chooses one.

    A bag's sensors are read as `settings` say, and not at all without them.
    """
    with ExitStack() as resources:
        try:
            recording = _open(Path(path), image_topic or None, settings or _CAMERA_ONLY, resources)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        yield recording


def _open(
    path: Path, image_topic: str | None, settings: Settings, resources: ExitStack
) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.name == "metadata.yaml":
        path = path.parent
    if parts := _bag_parts(path):
        from wat3r_core.readers.bag import BagRecording

        return BagRecording(path, parts, image_topic, settings, resources)
    if image_topic:
        raise InputError(f"{path} is not a ROS bag, so it has no topics. Leave out --image-topic.")
    if path.is_dir():
        return FolderRecording(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{path} is a single image. Name the folder that holds the sequence.")
    if path.suffix == ".zstd":
        raise InputError(f"{path} is a compressed part of a bag. Name the bag's folder.")
    from wat3r_core.readers.video import VideoRecording

    return VideoRecording(path, resources)


def _bag_parts(path: Path) -> list[Path]:
    """What to open if `path` is a bag: itself, or its files if it has no metadata."""
    if not path.is_dir():
        return [path] if path.suffix in (".bag", *_ROS2_SUFFIXES) else []
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    if (path / "metadata.yaml").exists() and any(
        file.suffix in (".zstd", *_ROS2_SUFFIXES) for file in files
    ):
        return [path]
    return [file for file in files if file.suffix in _ROS2_SUFFIXES]

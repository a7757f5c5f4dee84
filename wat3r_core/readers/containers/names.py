"""What a file's name says: whether it is part of a bag, of which series, and which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wat3r_core.errors import InputError

METADATA = "metadata.yaml"

Paths = Path | str | Sequence[Path | str]

# With a prefix, rosbag puts each part's own time in its name.
_NAME = re.compile(
    r"(?P<series>.*?)(?:(?:_?\d{4}(?:-\d\d){5})?_(?P<number>\d{1,6}))?"
    r"\.(?:(?P<ros2>mcap|db3)(?P<packed>\.zstd?)?|(?:orig\.)?bag(?:\.active)?)",
    re.IGNORECASE | re.DOTALL,
)
_SIDE_FILE = re.compile(r"(?<=\.db3)-(?:wal|shm|journal)$")


@dataclass(frozen=True)
class PartName:
    """`container` is mcap, db3 or bag. `is_packed` means that the whole file is compressed."""

    path: Path
    series: str
    number: int | None
    container: str
    is_packed: bool

    @property
    def is_ros1(self) -> bool:
        return self.container == "bag"

    @property
    def original(self) -> str:
        """The name that it shares with its compressed copy, or with a reindexed bag's backup."""
        return self.path.stem if self.is_packed else self.path.name.replace(".orig.", ".")


def named_inputs(paths: Paths) -> list[Path]:
    """Each once. A bag's metadata stands for its folder, and SQLite's side files for theirs."""
    found: dict[Path, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        meant = path.parent if path.name == METADATA else Path(_SIDE_FILE.sub("", str(path)))
        found.setdefault(meant.resolve(), meant)
    return list(found.values())


def part_name(path: Path) -> PartName | None:
    if not (match := _NAME.fullmatch(path.name)):
        return None
    number = int(match["number"]) if match["number"] else None
    container = (match["ros2"] or "bag").lower()
    return PartName(path, match["series"], number, container, bool(match["packed"]))


def parts_in(folder: Path) -> list[PartName]:
    """By series and number, and each part once.

    A power loss during compression leaves the plain file, which is the whole one, and its copy.
    """
    files = (file for file in folder.iterdir() if not file.name.startswith("."))
    found = [name for file in files if (name := part_name(file)) and file.is_file()]
    found.sort(key=lambda name: (name.path.stat().st_size > 0, name.path.name == name.original))
    return sorted({name.original: name for name in found}.values(), key=in_order)


def in_order(name: PartName) -> tuple[str, int, str]:
    return name.series, name.number or 0, name.path.name

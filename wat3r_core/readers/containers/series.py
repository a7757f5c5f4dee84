"""The parts that one run of a recorder wrote, and how the paths that a user names divide so."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.containers.metadata import Metadata, read_metadata
from wat3r_core.readers.containers.names import PartName, in_order, part_name, parts_in
from wat3r_core.readers.containers.packed_parts import PackedParts, bears_out
from wat3r_core.readers.containers.part import Part, Shelf
from wat3r_core.readers.containers.recorder_clock import undo_steps_back

# Bags of several dives may share a folder and be numbered like parts.
_MAX_PAUSE_NS = 60 * NS_PER_S

Source = Part | PackedParts


class Series:
    """`sources` give the messages of `parts`. `missing` names the parts that should be there."""

    def __init__(
        self, names: Iterable[PartName], shelf: Shelf, is_folder: bool, metadata: Metadata | None
    ) -> None:
        self.parts = [Part(name, shelf) for name in sorted(names, key=in_order)]
        self._shelf = shelf
        self._first = self.parts[0].name
        self._gaps = [
            (before, before.name.number + 1, after.name.number - 1)
            for before, after in pairwise(self.parts)
            if before.name.number is not None
            and after.name.number is not None
            and after.name.number > before.name.number + 1
        ]
        self.sources: Sequence[Source] = self.parts
        self.missing = [_numbered(first, last) for _, first, last in self._gaps]
        # ROS 2 names a bag's folder as its parts, which it numbers from 0.
        is_own_folder = is_folder and self._first.series == self._first.path.parent.resolve().name
        if is_own_folder and self._first.number and not self._first.is_ros1:
            self.missing.insert(0, _numbered(0, self._first.number - 1))
        present = {part.name.original for part in self.parts}
        listed = {name.original for name in metadata.parts} if metadata else set()
        if metadata and present <= listed:
            absent = (name for name in metadata.parts if name.original not in present)
            self.missing = [name.path.name for name in absent]
            is_all_there = present == listed and len(present) > 1
            if is_all_there and self._first.is_packed and bears_out(self.parts[0], metadata):
                self.sources = [PackedParts(self.parts, metadata)]
        if self.sources is self.parts:
            undo_steps_back(self.parts)

    @property
    def name(self) -> str:
        return self._first.series or self._first.path.name

    @property
    def gaps_ns(self) -> list[int]:
        """When each run of missing parts begins."""
        return [before.times_ns[1] for before, _, _ in self._gaps if before.times_ns]

    @property
    def is_one_run(self) -> bool:
        """Without a part 0, files that lie far apart in time are dives that someone numbered."""
        return self._first.number == 0 or not any(
            _is_pause(before, after)
            for before, after in pairwise(self.parts)
            if after.name.number == (before.name.number or 0) + 1
        )

    def earlier_parts(self) -> list[Part]:
        """Those beside it that were not named. If they are compressed, only the first."""
        first = self._first
        if not first.number:
            return []
        parts = [
            Part(name, self._shelf)
            for name in parts_in(first.path.parent)
            if (name.series, name.container) == (first.series, first.container)
            and name.number is not None
            and name.number < first.number
        ]
        if any(part.name.is_packed for part in parts):
            del parts[1:]
        if not first.is_ros1 and parts and parts[0].name.number == 0:
            return parts
        later = self.parts[0]
        for index, part in reversed(list(enumerate(parts))):
            if not (part.times_ns and later.times_ns) or _is_pause(part, later):
                return parts[index + 1 :]
            later = part
        return parts


def find_series(paths: Sequence[Path], shelf: Shelf) -> list[Series]:
    """Each path is a bag's folder or one of its files."""
    groups: defaultdict[tuple[Path, str, str], dict[str, PartName]] = defaultdict(dict)
    metadata: dict[Path, Metadata | None] = {}
    for path in paths:
        if path.is_dir():
            metadata[path.resolve()] = listing = read_metadata(path)
            names = _one_dive_in(path, listing)
        else:
            names = list(filter(None, [part_name(path)]))
        if not names:
            raise InputError(f"{path} is not a ROS bag.")
        for name in names:
            key = name.path.parent.resolve(), name.series, name.container
            groups[key].setdefault(name.original, name)
    found = []
    for (folder, _, _), group in groups.items():
        series = Series(group.values(), shelf, folder in metadata, metadata.get(folder))
        if folder in metadata and not metadata[folder] and not series.is_one_run:
            raise _several_dives(folder, list(group.values()))
        found.append(series)
    return found


def _one_dive_in(folder: Path, metadata: Metadata | None) -> list[PartName]:
    """The series that the metadata lists, or else the only one. ROS 2's come before ROS 1's."""
    names = parts_in(folder)
    listed = {(name.series, name.container) for name in metadata.parts} if metadata else set()
    if own := [name for name in names if (name.series, name.container) in listed]:
        return own
    names = [name for name in names if not name.is_ros1] or names
    if len(names) > 1:
        kinds = {(name.series, name.container) for name in names}
        if len(kinds) > 1 or len({name.number for name in names} - {None}) < len(names):
            raise _several_dives(folder, names)
    return names


def _several_dives(folder: Path, names: Sequence[PartName]) -> InputError:
    files = ", ".join(name.path.name for name in names[:8])
    return InputError(
        f"The folder {folder} holds bags that are not one split recording. "
        f"Name the files that make up the dive. Found: {files}."
    )


def _is_pause(before: Part, after: Part) -> bool:
    if not (before.times_ns and after.times_ns):
        return False
    return abs(after.times_ns[0] - before.times_ns[1]) > _MAX_PAUSE_NS


def _numbered(first: int, last: int) -> str:
    return f"part {first}" if first == last else f"parts {first} to {last}"

"""Several videos or image folders as one recording."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.readers.calibration_choice import ChosenCalibration
from wat3r_core.readers.source import WHOLE, Recording, Span
from wat3r_core.settings import Settings

_NUMBER = re.compile(r"\d+")


class Chapters(Recording):
    """Each begins where the one before ends. Only one is open at a time."""

    def __init__(
        self, paths: Sequence[Path], open_chapter: Callable[[Path, ExitStack], Recording]
    ) -> None:
        self._paths, self._open_chapter = _in_order(paths), open_chapter
        super().__init__(self._paths[0])
        counts, self._durations_s = [], []
        for path in self._paths:
            with ExitStack() as resources:
                chapter = open_chapter(path, resources)
                counts.append(chapter.frame_count)
                self._durations_s.append(chapter.duration_s)
        self._current = chapter
        self.frame_count = sum(filter(None, counts)) if all(counts) else None
        self.duration_s = sum(filter(None, self._durations_s)) if all(self._durations_s) else None

    def _choose_calibration(self, settings: Settings, size: tuple[int, int]) -> ChosenCalibration:
        """As the chapter with the first picture would."""
        return self._current._choose_calibration(settings, size)

    def _read(self) -> Iterator[Frame]:
        offset_ns = 0
        for path, duration_s in zip(self._paths, self._durations_s, strict=True):
            if offset_ns >= self.span.end_ns:
                return
            end_ns = offset_ns + round((duration_s or 0) * NS_PER_S)
            if not duration_s or end_ns > self.span.start_ns:
                # One that does not say how long it is must be read from its start to find out.
                start_s = max(self.span.start_ns - offset_ns, 0) / NS_PER_S if duration_s else 0
                last_ns = None
                for frame in self._frames(path, Span(start_s)):
                    stamp_ns = offset_ns + frame.stamp_ns
                    if not duration_s or stamp_ns >= end_ns:
                        end_ns = stamp_ns + (1 if last_ns is None else stamp_ns - last_ns)
                    last_ns = stamp_ns
                    yield replace(frame, stamp_ns=stamp_ns)
            offset_ns = end_ns

    def _frames(self, path: Path, span: Span) -> Iterator[Frame]:
        with ExitStack() as resources:
            chapter = self._current = self._open_chapter(path, resources)
            chapter.select(span)
            try:
                with closing(chapter.stream()) as stream:
                    yield from (item for item in stream if isinstance(item, Frame))
            except InputError as error:
                # A span may begin after a chapter's last frame and before its end.
                if span == WHOLE:
                    self.warnings.append(str(error))
            finally:
                self.warnings += [f"{chapter.name}: {warning}" for warning in chapter.warnings]


def _in_order(paths: Sequence[Path]) -> list[Path]:
    """As given, unless they are numbered without padding: a shell lists clip10 before clip2."""
    names = [str(path) for path in paths]
    if len({_NUMBER.sub("0", name) for name in names}) > 1 or len(set(map(len, names))) == 1:
        return list(paths)
    return sorted(paths, key=lambda path: list(map(int, _NUMBER.findall(str(path)))))

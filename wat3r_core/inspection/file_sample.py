"""Reads a few stretches of a video or an image folder, each as a run of that time would."""

from collections.abc import Sequence
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.inspection.pictures import STRETCHES, PictureCheck
from wat3r_core.inspection.report import Problem
from wat3r_core.inspection.wording import duration
from wat3r_core.readers.recording import open_recording
from wat3r_core.readers.source import Span

# A video's sound may outlast its pictures by a second, and the last stretch must hold some.
_MIN_LAST_S = 1.5
_LOSS_FIX = "A run uses what can be read. If this is a copy, compare it with the original."


class FileSample:
    """Gives `check` the pictures of each stretch within `span`."""

    def __init__(self, paths: Sequence[Path], span: Span, check: PictureCheck) -> None:
        self._paths, self._span, self._check = paths, span, check
        self._warned_s: dict[str, float] = {}
        self._empty_s: list[float] = []

    @property
    def problems(self) -> list[Problem]:
        messages = [
            f"In the sample from {duration(at_s)}: {said}" for said, at_s in self._warned_s.items()
        ]
        if self._empty_s:
            times = ", ".join(map(duration, self._empty_s))
            messages.append(f"No frame decodes in what is sampled from {times}.")
        return [Problem("damaged", message, _LOSS_FIX) for message in messages]

    def read_start(self) -> np.ndarray:
        """Returns the times (N,) of its frames."""
        return self._read(self._span, self._check.per_stretch)

    def read_on(self, start_s: float, end_s: float, rate_hz: float) -> None:
        """The other stretches. The last is read to its end, which shows a file that is cut off."""
        if end_s - start_s < 1 / rate_hz:
            return
        length_s = self._check.per_stretch / rate_hz
        last_s = max(end_s - max(length_s, _MIN_LAST_S), start_s)
        count = min(int((last_s - start_s) / length_s), STRETCHES - 1)
        starts_s = np.linspace(start_s, last_s, count + 1).tolist()
        # Where there is room for all, the first would only prolong the one at the start.
        for ends_s in pairwise(starts_s[-(STRETCHES - 1) :]):
            self._read(Span(*ends_s), self._check.per_stretch)
        self._read(Span(starts_s[-1], self._span.end_s), None)

    def _read(self, span: Span, limit: int | None) -> np.ndarray:
        times_s = []
        try:
            with (
                open_recording(self._paths, span=span) as recording,
                closing(recording.stream()) as stream,
            ):
                for frame in islice((item for item in stream if isinstance(item, Frame)), limit):
                    times_s.append(frame.stamp_ns / NS_PER_S)
                    self._check.add(frame.rgb, times_s[-1])
        except InputError:
            self._empty_s.append(span.start_s)
        else:
            for warning in recording.warnings:
                self._warned_s.setdefault(warning, span.start_s)
        return np.array(times_s)

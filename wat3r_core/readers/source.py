"""What every kind of recording shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame


class Recording(ABC):
    """One camera's frames, and what the file says about that camera.

    `frame_count` is what the file announces, if anything. `warnings` is complete once `frames()`
    has ended.
    """

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self.frame_count: int | None = None
        self.calibration: Calibration | None = None
        self.warnings: list[str] = []
        self._unreadable = 0
        self._first_fault = ""

    def frames(self) -> Iterator[Frame]:
        """Full-size frames with rising stamps, decoded one at a time. Call it once."""
        last_ns, kept, late = None, 0, 0
        try:
            for frame in self._read():
                if last_ns is not None and frame.stamp_ns <= last_ns:
                    late += 1
                    continue
                last_ns, kept = frame.stamp_ns, kept + 1
                yield frame
        finally:
            total = kept + late + self._unreadable
            if self._unreadable:
                self.warnings.append(
                    f"Dropped {self._unreadable} of {total} frames as unreadable. "
                    f"The first: {self._first_fault}"
                )
            if late:
                self.warnings.append(
                    f"Dropped {late} of {total} frames for a stamp no later than the one before."
                )
        if not kept:
            reason = self._first_fault or " ".join(self.warnings)
            raise InputError(f"No frame of {self.name} can be read. {reason}".strip())

    @abstractmethod
    def _read(self) -> Iterator[Frame]:
        """The frames that decode, in the file's order. The others are passed to `_drop`."""

    def _drop(self, fault: str) -> None:
        self._unreadable += 1
        self._first_fault = self._first_fault or fault

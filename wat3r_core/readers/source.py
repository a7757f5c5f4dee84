"""What every kind of recording shares."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from pathlib import Path

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame, Sample
from wat3r_core.results import SensorReport


class Recording(ABC):
    """One camera's frames, and what the file says about that camera.

    `frame_count` is what the file announces, if anything. `warnings`, and `sensors` on those that
    gave no samples, are complete once the reading has ended.
    """

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self.frame_count: int | None = None
        self.calibration: Calibration | None = None
        self.warnings: list[str] = []
        self.sensors: tuple[SensorReport, ...] = ()
        self._last_ns: int | None = None
        self._unreadable = 0
        self._first_fault = ""

    def frames(self) -> Iterator[Frame]:
        """The `stream` without its samples."""
        return (item for item in self.stream() if isinstance(item, Frame))

    def stream(self) -> Generator[Frame | Sample, None, None]:
        """Full-size frames with rising stamps, each after the samples around it. Call it once."""
        kept = late = 0
        try:
            for item in self._read():
                if isinstance(item, Frame):
                    if self._is_late(item):
                        late += 1
                        continue
                    self._last_ns, kept = item.stamp_ns, kept + 1
                yield item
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
    def _read(self) -> Iterator[Frame | Sample]:
        """The frames that decode, in the file's order. The others are passed to `_drop`."""

    def _is_late(self, frame: Frame) -> bool:
        return self._last_ns is not None and frame.stamp_ns <= self._last_ns

    def _drop(self, fault: str) -> None:
        self._unreadable += 1
        self._first_fault = self._first_fault or fault

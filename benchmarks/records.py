"""What a case measured, and its place on disk. The tables are built from these alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from wat3r_core.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Score:
    """`posed` and `ate` are those of the longest segment. `wrong` counts poses in any."""

    frames: int
    posed: int
    ate: float | None
    wrong: int
    seconds: float | None

    @property
    def share_posed(self) -> float:
        return self.posed / self.frames

    @property
    def right(self) -> int:
        return max(self.posed - self.wrong, 0)


@dataclass(frozen=True)
class Row:
    """One recording: our score, and that of COLMAP's better `mapper` if it ran."""

    label: str
    ours: Score
    loops: int
    false_loops: int
    colmap: Score | None = None
    mapper: str = ""


@dataclass(frozen=True)
class Check:
    """A figure as it is printed. `met` is None where it has no `target`."""

    figure: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class CaseResult:
    rows: tuple[Row, ...]
    checks: tuple[Check, ...]
    machine: str


def shown(value: float | None, style: str) -> str:
    return "none" if value is None else style.format(value)


def at_most(figure: str, value: float | None, limit: float, style: str = "{:.2%}") -> Check:
    """A figure that could not be measured misses its target."""
    met = value is not None and bool(value <= limit)
    return Check(figure, shown(value, style), f"≤ {style.format(limit)}", met)


def at_least(figure: str, value: float | None, limit: float, style: str = "{:.1%}") -> Check:
    met = value is not None and bool(value >= limit)
    return Check(figure, shown(value, style), f"≥ {style.format(limit)}", met)


def exactly(figure: str, value: object, wanted: object) -> Check:
    return Check(figure, str(value).lower(), str(wanted).lower(), value == wanted)


def save(path: Path, record: object) -> None:
    """A run that is stopped leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(TypeAdapter(type(record)).dump_json(record, indent=1))
    unfinished.replace(path)


def load(path: Path, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from another version. Delete it.") from error

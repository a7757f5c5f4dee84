"""Stored results as Markdown, and their place in a page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.records import CaseResult, Row, Score, shown
from wat3r_core.errors import InputError

START, END = "<!-- benchmark: start -->", "<!-- benchmark: end -->"

_SCORE_COLUMNS = ("Posed", "ATE", "Wrong", "Time")
_ROW_COLUMNS = ("", *_SCORE_COLUMNS, "Loops (false)", "COLMAP", *_SCORE_COLUMNS)
_VERDICTS = {True: "yes", False: "**no**", None: ""}


def markdown(results: Sequence[tuple[Case, CaseResult]], seed: int) -> str:
    machines = " and ".join(dict.fromkeys(result.machine for _, result in results))
    checks = [
        ("" if place else case.title, each.figure, each.measured, each.target, _VERDICTS[each.met])
        for case, result in results
        for place, each in enumerate(result.checks)
    ]
    rows = defaultdict(list)
    for case, result in results:
        for row in result.rows:
            rows[case.table].append(_cells(row))
    parts = [f"Seed {seed}, on {machines}."]
    if checks:
        parts.append(_table("Targets", ("Case", "Figure", "Measured", "Target", "Met"), checks))
    parts += [_table(heading, _ROW_COLUMNS, cells) for heading, cells in rows.items()]
    return "\n\n".join(parts)


def around_region(page: Path) -> tuple[str, str]:
    """The text of `page` before its marked region, and after it."""
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise InputError(f"{page} has no place for the tables. Add the lines {START} and {END}.")
    return before, after


def rewrite_region(page: Path, text: str) -> None:
    before, after = around_region(page)
    page.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}", encoding="utf-8")


def _cells(row: Row) -> tuple[str, ...]:
    loops = f"{row.loops} ({row.false_loops})"
    mapper = row.mapper if row.colmap and row.colmap.posed else ""
    return row.label, *_score_cells(row.ours), loops, mapper, *_score_cells(row.colmap)


def _score_cells(score: Score | None) -> tuple[str, ...]:
    if score is None:
        return ("",) * len(_SCORE_COLUMNS)
    seconds = "" if score.seconds is None else f"{score.seconds:.0f} s"
    return f"{score.posed}/{score.frames}", shown(score.ate, "{:.3%}"), str(score.wrong), seconds


def _table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows))
    return "\n".join([f"### {heading}\n", *lines])

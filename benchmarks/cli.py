"""`python -m benchmarks`: run cases, store their results, and write the tables."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.bench import Bench
from benchmarks.cases import CASES, Case
from benchmarks.records import CaseResult, load, save
from benchmarks.tables import around_region, markdown, rewrite_region
from wat3r_core.cli.console import console, new_app
from wat3r_core.errors import InputError
from wat3r_core.folders import cache_folder
from wat3r_core.models.devices import hardware_name

_CACHE = cache_folder() / "benchmarks"
_PAGE = Path(__file__).parents[1] / "docs" / "results.md"
_NAMES = ", ".join(case.name for case in CASES)

app = new_app("Score rendered dives and real footage, beside COLMAP.")


@app.command()
def benchmark(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[CASE]...", help=f"For --only: {_NAMES}.")
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Run the named cases. With none, just write the tables.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Decides the seabeds and sensor faults.")] = 7,
    colmap: Annotated[bool, typer.Option(help="Run COLMAP on the rendered dives.")] = True,
    footage: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder that holds pool/ and reef/.")
    ] = None,
    colmap_on_footage: Annotated[
        bool, typer.Option("--colmap-on-footage", help="Run it on the real footage too.")
    ] = False,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Only render, and run COLMAP where it is not timed.")
    ] = False,
    cache: Annotated[Path, typer.Option(metavar="DIR", help="For frames and results.")] = _CACHE,
    page: Annotated[Path, typer.Option(metavar="FILE", help="The page to rewrite.")] = _PAGE,
) -> None:
    """Score rendered dives and real footage beside COLMAP, and write the tables of a page."""
    cases = _chosen(names or [], footage) if only or names else _all(footage)
    around_region(page)
    if cases and colmap and not find_spec("pycolmap"):
        raise InputError("pycolmap is missing. Install the extra `benchmark`, or give --no-colmap.")
    bench = Bench(seed, cache, footage, colmap, colmap_on_footage)
    if prepare:
        for trial in (trial for case in cases for trial in case.trials):
            bench.prepare(trial)
        return
    for case in cases:
        result = run_case(case, bench)
        save(_result_file(bench, case), result)
        print(markdown([(case, result)], seed), end="\n\n", flush=True)

    files = [(case, _result_file(bench, case)) for case in CASES]
    stored = [(case, load(file, CaseResult)) for case, file in files if file.exists()]
    if not stored:
        raise InputError(f"{bench.folder} holds no results. Run a case first.")
    rewrite_region(page, markdown(stored, seed))
    console.print(f"{page} now shows {len(stored)} of {len(CASES)} cases.")


def run_case(case: Case, bench: Bench) -> CaseResult:
    outcomes = [bench.run(trial) for trial in case.trials]
    checks = [*case.judge(*outcomes)] if case.judge else []
    checks += case.measure(bench.seed) if case.measure else []
    machine = f"{hardware_name(torch.device('cpu'))} (threads: {torch.get_num_threads()})"
    return CaseResult(tuple(outcome.row for outcome in outcomes), tuple(checks), machine)


def _all(footage: Path | None) -> list[Case]:
    if footage is None:
        console.print("The real footage is left out. Name its folder with --footage.")
    return _chosen([case.name for case in CASES if footage or not case.needs_footage], footage)


def _chosen(names: list[str], footage: Path | None) -> list[Case]:
    cases = {case.name: case for case in CASES}
    for name in names:
        if name not in cases:
            raise InputError(f"There is no case '{name}'. Choose from {_NAMES}.")
        if cases[name].needs_footage and not (footage and (footage / name).is_dir()):
            raise InputError(f"The case '{name}' needs --footage DIR, with a folder {name} in it.")
    return [cases[name] for name in dict.fromkeys(names)]


def _result_file(bench: Bench, case: Case) -> Path:
    return bench.folder / "results" / f"{case.name}.json"

import pytest

from benchmarks.cli import app
from benchmarks.records import CaseResult, Row, Score, at_most, save
from benchmarks.tables import END, START
from wat3r_core.errors import InputError


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(f"Before\n{START}\nstale\n{END}\nAfter\n")
    return tmp_path / "page.md"


def benchmark(page, *words):
    app(["--cache", str(page.parent), "--page", str(page), *words], standalone_mode=False)


def test_the_tables_come_from_what_is_stored_for_the_seed(page):
    row = Row("Dive", Score(50, 49, 0.0012, 0, 31.2), 2, 1, Score(10, 0, None, 0, None), "global")
    checks = at_most("ATE", 0.0012, 0.001), at_most("Scale", None, 0.02), at_most("Map", 0, 0.1)
    save(page.parent / "seed-3/results/forward.json", CaseResult((row,), checks, "a CPU"))
    save(page.parent / "seed-4/results/murk.json", CaseResult((row,), (), "a CPU"))
    benchmark(page, "--seed", "3", "--only")
    text = page.read_text()
    assert text.startswith(f"Before\n{START}\n\nSeed 3, on a CPU.")
    assert text.endswith(f"{END}\nAfter\n")
    assert "| ATE | 0.12% | ≤ 0.10% | **no** |" in text
    assert "| Scale | none | ≤ 2.00% | **no** |" in text
    assert "| Map | 0.00% | ≤ 10.00% | yes |" in text
    assert "| Dive | 49/50 | 0.120% | 0 | 31 s | 2 (1) |  | 0/10 | none | 0 |  |" in text
    assert "stale" not in text and "murk" not in text
    benchmark(page, "--seed", "3", "--only")
    assert page.read_text() == text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "loop", "lop"], "no case 'lop'"),
        (["--only", "pool"], "needs --footage"),
        (["--only"], "holds no results"),
    ],
)
def test_bad_requests_are_refused_before_any_work(page, words, message):
    with pytest.raises(InputError, match=message):
        benchmark(page, *words)
    assert list(page.parent.iterdir()) == [page]


def test_a_page_without_the_marks_and_a_damaged_result_are_named(page):
    (page.parent / "seed-7/results").mkdir(parents=True)
    (page.parent / "seed-7/results/loop.json").write_text("{")
    with pytest.raises(InputError, match=r"loop\.json is damaged"):
        benchmark(page, "--only")
    page.write_text("No marks")
    with pytest.raises(InputError, match="no place for the tables"):
        benchmark(page, "--only")

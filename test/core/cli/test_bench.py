import re

import pytest
import typer
from support.seeded import TINY
from typer.testing import CliRunner

from wat3r_core.cli.bench import bench
from wat3r_core.errors import InputError
from wat3r_core.models.sizes import SIZES


def run(*arguments):
    app = typer.Typer()
    app.command()(bench)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_both_paths_are_reported_with_their_ratio(monkeypatch):
    monkeypatch.setitem(SIZES, "compact", TINY)
    result = run("--model=compact", "--device=cpu", "--seconds=0")
    assert result.exit_code == 0
    assert "seeded weights, fp32" in result.stdout
    assert "8 frames of 518x294, 4 of them new" in result.stdout
    figures = re.findall(r"^(?:plain|tuned|ratio) +([\d.]+)", result.stdout, re.MULTILINE)
    plain_s, tuned_s, ratio = map(float, figures)
    assert ratio == pytest.approx(plain_s / tuned_s, rel=0.05)


@pytest.mark.parametrize("option", ["--model=huge", "--device=huge", "--precision=huge"])
def test_an_unknown_choice_is_refused(option):
    with pytest.raises(InputError, match="not 'huge'"):
        run(option)

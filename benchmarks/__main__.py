from benchmarks.cli import app
from wat3r_core.cli.console import run

run(app)

"""The `wat3r` command."""

from wat3r_core.cli.bench import bench
from wat3r_core.cli.console import new_app, run
from wat3r_core.cli.demo import demo
from wat3r_core.cli.inspect import inspect
from wat3r_core.cli.predict import predict
from wat3r_core.cli.reconstruct import reconstruct

app = new_app("Poses, depth and a map from one underwater camera.")
for command in (inspect, reconstruct, predict, demo, bench):
    app.command()(command)


def main() -> None:
    run(app)

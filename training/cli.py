"""`wat3r-train`. Torch is imported only once a command runs."""

import math
from pathlib import Path
from typing import Annotated

import typer

from wat3r_core.cli.console import console, new_app, run
from wat3r_core.errors import InputError
from wat3r_training.recipe import Recipe

app = new_app("Train depth and pose networks for underwater cameras.")


@app.callback()
def _keep_commands_named() -> None:
    """Without a callback, typer would drop the name of a lone command."""


@app.command()
def pretrain(
    out: Annotated[Path, typer.Option(help="A new or empty folder for the weights and the log.")],
    steps: Annotated[int, typer.Option(min=1, help="Optimiser steps.")] = Recipe.steps,
    minutes: Annotated[
        float | None, typer.Option(help="Shorten the schedule to end within this time.")
    ] = None,
    learning_rate: Annotated[float, typer.Option(help="At its peak.")] = Recipe.learning_rate,
    seed: Annotated[int, typer.Option(min=1, max=4000, help="Picks the scenes.")] = Recipe.seed,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    start_from: Annotated[
        str | None, typer.Option(help="Continue from this model instead of fresh weights.")
    ] = None,
    encoder: Annotated[
        Path | None, typer.Option(help="DINOv2-small's weights, in place of the hub's copy.")
    ] = None,
) -> None:
    """Train the compact model on rendered seabeds."""
    minutes = math.inf if minutes is None else minutes
    if not (minutes > 0 and learning_rate > 0):
        raise InputError("--minutes and --learning-rate must be above 0.")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"The folder {out} is not empty. Give --out a new one.")
    recipe = Recipe(seed=seed, steps=steps, minutes=minutes, learning_rate=learning_rate)

    from wat3r_core.models.devices import choose_device
    from wat3r_training import pretrain as training

    chosen = choose_device(device)
    network = training.starting_network(recipe, start_from, encoder)
    out.mkdir(parents=True, exist_ok=True)
    console.print(f"Training on {chosen}.")
    training.pretrain(network, recipe, chosen, out)
    console.print(f"Use the result with --model {out}")


def main() -> None:
    run(app)

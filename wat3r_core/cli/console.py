"""What every command shares: messages, progress bars and exit statuses."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from wat3r_core.errors import Wat3rError, exit_status

# File and topic names are text: no markup, and no line breaks inside a path.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bars() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
    )


@contextmanager
def stop_requests() -> Iterator[list[signal.Signals]]:
    """Notes a first Ctrl-C or SIGTERM in the list, for the work to end at a safe point.

    A second one acts as usual.
    """
    received: list[signal.Signals] = []

    def note(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        restore()

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        restore()


def new_app(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def run(app: typer.Typer) -> None:
    """Run a command line, turning the failures that users can act on into one message."""
    try:
        app()
    except (Wat3rError, OSError) as error:
        console.print(f"error: {error}")
        sys.exit(exit_status(error))

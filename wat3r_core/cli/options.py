"""The options of the commands that read a recording."""

from pathlib import Path
from typing import Annotated

import typer

from wat3r_core.settings import Settings, parse_assignments, read_settings_file

Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...",
        help="A ROS 1 or 2 bag, a video or a folder of images. Several are parts of one dive.",
    ),
]
CalibrationFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The camera's calibration, in place of a bag's own."),
]
ImageTopic = Annotated[
    str | None, typer.Option(help="The camera to use, in a bag that holds several.")
]
Mask = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="An image that is black on the vehicle and on text."),
]
Start = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        help="Begin this far into the recording. In a folder, each image is a second.",
        show_default=False,
    ),
]
End = Annotated[
    float,
    typer.Option(metavar="SECONDS", help="Stop this far into the recording.", show_default=False),
]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings in YAML. Options override them.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]


def settings_from(
    config: Path | None, assignments: list[str] | None, **options: str | bool | None
) -> Settings:
    """The file, then `--set`, then each of the `options` that is not None."""
    return (
        Settings()
        .updated(read_settings_file(config) if config else {})
        .updated(parse_assignments(assignments or []))
        .updated({key: value for key, value in options.items() if value is not None})
    )

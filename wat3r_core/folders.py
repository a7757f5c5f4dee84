"""Where the user's files are, and where the product keeps its own."""

import os
from pathlib import Path


def user_path(text: str | Path) -> Path:
    """With `~` expanded. As in a shell, one that names no user stays, where Path's own raises."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wat3r"

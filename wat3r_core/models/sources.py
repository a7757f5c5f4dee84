"""From what a user calls a model to a file on this machine. This does not import torch."""

import re
from collections.abc import Iterable
from pathlib import Path

from wat3r_core.errors import InputError
from wat3r_core.folders import user_path

COMPACT_WEIGHTS = Path(__file__).parent / "weights" / "compact.safetensors"
PUBLISHED = {"wat3r": "lsxi77777/Wat3R", "vggt": "facebook/VGGT-1B"}
SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
HUB_TIMEOUT_S = 15
LARGE_BYTES = 1 << 30

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WAYS_OUT = (
    "Use `--model compact`, the small model that comes with this package, or give `--model` a "
    "checkpoint file or folder."
)


class LargeModelError(Exception):
    """The model is a large one, and the caller did not allow that."""


class _HubError(Exception):
    """Why the hub gave no weights, in a few words."""


def find_model(model: str, *, allow_large: bool = True) -> Path:
    """The checkpoint for a model's name, a file, a folder or a hub id, downloaded if need be.

    Without `allow_large`, a large model raises `LargeModelError` before any of it is downloaded.
    """
    if model == "compact":
        return COMPACT_WEIGHTS
    if model in PUBLISHED and not allow_large:
        raise LargeModelError
    path = _published(model) if model in PUBLISHED else _users_own(model, allow_large)
    _check_size(path.stat().st_size, allow_large)
    return path


def find_encoder(hub_id: str) -> Path:
    """The weights of a frozen encoder, downloaded if need be."""
    try:
        return _from_hub(hub_id)
    except _HubError as error:
        raise InputError(
            f"Cannot get this model's encoder from Hugging Face ({hub_id}): {error}. Run once with "
            "a network connection, or copy the Hugging Face cache from a machine that has."
        ) from error


def _published(name: str) -> Path:
    try:
        return _from_hub(PUBLISHED[name])
    except _HubError as error:
        raise InputError(
            f"Cannot get the model '{name}' from Hugging Face ({PUBLISHED[name]}): {error}. "
            f"{_WAYS_OUT}"
        ) from error


def _users_own(model: str, allow_large: bool) -> Path:
    path = user_path(model)
    if model and path.exists():
        return _from_folder(path) if path.is_dir() else path
    if not _HUB_ID.fullmatch(model) or path.suffix in SUFFIXES:
        raise InputError(
            f"There is no file or folder '{model}', and no model of that name. A model is "
            "`wat3r`, `compact`, `vggt`, a hub id (OWNER/NAME), a file or a folder."
        )
    try:
        return _from_hub(model, allow_large)
    except _HubError as error:
        raise InputError(
            f"There is no file or folder {path.absolute()}, and Hugging Face did not give "
            f"'{model}': {error}. {_WAYS_OUT}"
        ) from error


def _check_size(size_bytes: int, allow_large: bool) -> None:
    if size_bytes > LARGE_BYTES and not allow_large:
        raise LargeModelError


def _candidates(names: Iterable[str]) -> list[str]:
    """The checkpoints in the best format present, or only `model.*` where that is one of them."""
    names = sorted(names)
    for suffix in SUFFIXES:
        if found := [name for name in names if name.endswith(suffix)]:
            return [f"model{suffix}"] if f"model{suffix}" in found else found
    return []


def _from_folder(folder: Path) -> Path:
    found = _candidates(path.name for path in folder.iterdir() if path.is_file())
    if not found:
        raise InputError(f"The folder {folder} holds no checkpoint ({', '.join(SUFFIXES)}).")
    if len(found) > 1:
        raise InputError(f"The folder {folder} holds {', '.join(found)}. Give one file's path.")
    return folder / found[0]


def _from_hub(hub_id: str, allow_large: bool = True) -> Path:
    try:
        return _cached(hub_id) or _download(hub_id, allow_large)
    except (_HubError, LargeModelError):
        raise
    except Exception as error:  # The hub client's errors change with its HTTP library.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise _HubError(
                f"it is missing or refused (HTTP {status}; `hf auth login` opens gated models)"
            ) from error
        first_line = str(error).partition("\n")[0].rstrip(".")
        raise _HubError(f"the download failed ({first_line or type(error).__name__})") from error


def _cached(hub_id: str) -> Path | None:
    """The copy in the hub's cache, found without touching the network."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE) / f"models--{hub_id.replace('/', '--')}"
    reference = repository / "refs" / "main"
    if not reference.is_file():
        return None
    snapshot = repository / "snapshots" / reference.read_text().strip()
    files = (path for path in snapshot.rglob("*") if path.is_file())
    found = _candidates(str(path.relative_to(snapshot)) for path in files)
    return snapshot / found[0] if len(found) == 1 else None


def _download(hub_id: str, allow_large: bool) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    files = model_info(hub_id, timeout=HUB_TIMEOUT_S, files_metadata=True).siblings or []
    sizes = {file.rfilename: file.size or 0 for file in files}
    found = _candidates(sizes)
    if len(found) != 1:
        raise _HubError(f"it holds {', '.join(found) or 'no checkpoint'}, and we need exactly one")
    _check_size(sizes[found[0]], allow_large)
    return Path(hf_hub_download(hub_id, found[0]))

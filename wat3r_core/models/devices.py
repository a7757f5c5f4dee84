"""Choosing the device, and saying what it is."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wat3r_core.errors import InputError


def choose_device(setting: str) -> torch.device:
    """`auto` is the first GPU, or else the CPU. Any other choice is met exactly or refused."""
    if setting == "auto":
        setting = "cuda" if torch.cuda.is_available() else "cpu"
    if setting == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"cuda(?::([0-9]+))?", setting)
    if not match:
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not '{setting}'.")
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"Cannot use the device '{setting}': this PyTorch ({torch.__version__}) {cause}. "
            "Install a CUDA driver and a CUDA build of PyTorch, or use `--device cpu`."
        )
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"There is no device '{setting}'. The last GPU is cuda:{count - 1}.")
    return torch.device("cuda", index)


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU"


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    """Turn a full GPU into a message with the ways out. Also works as a decorator."""
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Use fewer frames at once (`window`), smaller images "
            "(`network_size`, `--size`) or `--model compact`."
        ) from error

import pytest
import torch

from wat3r_core.errors import InputError
from wat3r_core.models.devices import choose_device, explained_memory_errors


def install_gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@pytest.mark.parametrize(
    ("gpus", "setting", "expected"),
    [(0, "auto", "cpu"), (2, "auto", "cuda:0"), (2, "cpu", "cpu"), (2, "cuda:1", "cuda:1")],
)
def test_a_device_is_chosen(monkeypatch, gpus, setting, expected):
    install_gpus(monkeypatch, gpus)
    assert str(choose_device(setting)) == expected


@pytest.mark.parametrize(
    ("gpus", "setting", "message"),
    [(0, "cuda", "--device cpu"), (1, "cuda:1", "last GPU is cuda:0"), (1, "gpu", "must be auto")],
)
def test_a_device_that_is_not_there_is_refused(monkeypatch, gpus, setting, message):
    install_gpus(monkeypatch, gpus)
    with pytest.raises(InputError, match=message):
        choose_device(setting)


def test_a_full_gpu_is_explained():
    with pytest.raises(InputError, match="fewer frames"), explained_memory_errors():
        raise torch.cuda.OutOfMemoryError

from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from support.seeded import TINY, tiny_network

from wat3r_core.errors import InputError
from wat3r_core.models.checkpoint import read_checkpoint, save_checkpoint
from wat3r_core.models.sizes import SIZES

TENSORS = {"weight": torch.arange(4096.0)}


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_our_checkpoint_carries_its_size(tmp_path):
    save_checkpoint(tiny_network(), tmp_path / "run" / "model.safetensors")
    assert read_checkpoint(tmp_path / "run" / "model.safetensors").size == TINY
    assert len(list((tmp_path / "run").iterdir())) == 1


@pytest.mark.parametrize(
    "content",
    [
        TENSORS,
        {"model": TENSORS, "epoch": 3},
        {"ema_models": TENSORS},
        {"model": {"weight": torch.zeros(1)}, "ema_models": TENSORS},
        {"model": TENSORS, "ema_models": None},
    ],
)
def test_a_pytorch_file_may_wrap_its_tensors(tmp_path, content):
    torch.save(content, tmp_path / "model.pt")
    checkpoint = read_checkpoint(tmp_path / "model.pt")
    assert checkpoint.size == SIZES["wat3r"]
    torch.testing.assert_close(checkpoint.tensors, TENSORS)


def test_pickled_code_is_refused_and_not_run(tmp_path):
    torch.save({"model": TENSORS, "extra": TouchesAFile(tmp_path / "ran")}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="could run code"):
        read_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_the_format_that_cannot_be_mapped_is_refused(tmp_path):
    torch.save(TENSORS, tmp_path / "model.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"PyTorch 1\.6\+"):
        read_checkpoint(tmp_path / "model.pt")


@pytest.mark.parametrize("kept_bytes", [0, 5, 40, 9000])
@pytest.mark.parametrize("save", [save_file, torch.save])
def test_a_file_cut_short_is_refused(tmp_path, save, kept_bytes):
    path = tmp_path / "model"
    save(TENSORS, path)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="cut short"):
        read_checkpoint(path)


def test_a_file_of_another_kind_is_refused(tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    torch.save([1, 2], tmp_path / "list.pt")
    with pytest.raises(InputError, match="Cannot read the checkpoint"):
        read_checkpoint(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="dictionary of tensors"):
        read_checkpoint(tmp_path / "list.pt")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"wat3r_format": "99"}, "has format 99"),
        ({"wat3r_format": "1"}, "damaged metadata"),
        ({"wat3r_format": "1", "wat3r_size": "[]"}, "damaged metadata"),
    ],
)
def test_metadata_that_we_cannot_follow_is_refused(tmp_path, metadata, message):
    save_file(TENSORS, tmp_path / "model.safetensors", metadata)
    with pytest.raises(InputError, match=message):
        read_checkpoint(tmp_path / "model.safetensors")

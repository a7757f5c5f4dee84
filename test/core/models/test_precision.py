from dataclasses import replace

import numpy as np
import pytest
import torch
from support.seeded import as_batch, random_images, tiny_network

from wat3r_core.errors import InputError
from wat3r_core.models.blocks import Block
from wat3r_core.models.decoding import decode
from wat3r_core.models.precision import (
    Deviation,
    PrecisionTrial,
    choose_precision,
    inference,
    shrink_weights,
)

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
POSES = np.tile([0, 0, 0, 0, 0, 0, 1.0, 1, 1], (2, 1))
EXACT = decode(POSES, np.zeros((2, 2, 14, 14)), (14, 14))
OFF = replace(EXACT, depth=EXACT.depth * 1.03)
OVERFLOWED = replace(EXACT, depth=EXACT.depth * np.nan)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "weights").write_text("first")
    return tmp_path / "weights"


@pytest.mark.parametrize(("capability", "expected"), [((8, 7), "bf16"), ((7, 2), "fp16")])
def test_auto_suits_the_device(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert choose_precision("auto", GPU) == expected
    assert choose_precision("auto", CPU) == "fp32"


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match="not 'int8'"):
        choose_precision("int8", CPU)


def test_a_gpu_does_not_take_tf32_for_float32():
    with inference("fp32", GPU):
        assert not torch.backends.cudnn.allow_tf32


def test_residual_streams_and_outputs_stay_in_float32():
    network, dtypes = tiny_network(), {}
    shrink_weights(network, "bf16")
    for module in network.modules():
        if isinstance(module, Block | torch.nn.Linear):
            module.register_forward_hook(lambda module, _, out: dtypes.update({module: out.dtype}))
    with inference("bf16", CPU):
        output = network(as_batch(random_images(2, 28, 42)))

    camera_head = set(network.camera_head.modules())
    for module, dtype in dtypes.items():
        kept = isinstance(module, Block) or module in camera_head
        assert dtype == (torch.float32 if kept else torch.bfloat16)
    assert output.raw_depth.dtype == output.pose_encodings.dtype == torch.float32


@pytest.mark.parametrize(
    ("channel", "change", "field", "expected"),
    [
        (0, 0.02, "translation", 0.02),
        (4, np.tan(np.radians(0.5)), "rotation_deg", 1.0),
        (8, 0.02, "focal", 1 - np.tan(0.5) / np.tan(0.51)),
    ],
)
def test_a_camera_that_differs_is_measured(channel, change, field, expected):
    poses = POSES.copy()
    poses[1, channel] += change
    deviation = Deviation.between(decode(poses, np.zeros((2, 2, 14, 14)), (14, 14)), EXACT)
    assert getattr(deviation, field) == pytest.approx(expected)
    assert not deviation.negligible


@pytest.mark.parametrize(
    ("bf16", "fp16", "verdict"),
    [(EXACT, OFF, "bf16"), (OFF, EXACT, "fp16"), (OFF, OVERFLOWED, "fp32")],
)
def test_a_trial_steps_up_says_so_and_is_remembered(weights, caplog, bf16, fp16, verdict):
    trial = PrecisionTrial(weights, CPU, "bf16")
    assert trial.recall() is None
    assert trial.run({"bf16": bf16, "fp16": fp16, "fp32": EXACT}.get) == verdict
    assert (f"runs in {verdict}" in caplog.text) == (verdict != "bf16")
    assert PrecisionTrial(weights, CPU, "bf16").recall() == verdict


def test_other_weights_or_another_precision_need_their_own_trial(weights):
    PrecisionTrial(weights, CPU, "bf16").run(lambda _: EXACT)
    assert PrecisionTrial(weights, CPU, "fp16").recall() is None
    weights.write_text("retrained")
    assert PrecisionTrial(weights, CPU, "bf16").recall() is None


def test_a_cache_that_cannot_be_written_costs_only_a_warning(weights, caplog):
    (weights.parent / "cache").touch()
    assert PrecisionTrial(weights, CPU, "bf16").run(lambda _: EXACT) == "bf16"
    assert "will run again" in caplog.text

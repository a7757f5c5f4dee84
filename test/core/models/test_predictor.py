import numpy as np
import pytest
import torch
from support.seeded import PASS_MARK, as_batch, random_images, relative_error, tiny_network

from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.models.checkpoint import save_checkpoint
from wat3r_core.models.decoding import decode
from wat3r_core.models.predictor import NetworkPredictor, load_predictor
from wat3r_core.settings import Settings

CPU = torch.device("cpu")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    save_checkpoint(tiny_network(), tmp_path / "model.safetensors")
    return Settings(model=str(tmp_path))


def encode(predictor, images):
    return predictor.encode([Frame(0, rgb) for rgb in images])


@pytest.mark.parametrize("window", [1, 2, 8, 32])
def test_a_sliding_window_equals_the_plain_pass(window):
    network, images = tiny_network(), random_images(window + 2, 42, 70)
    predictor = NetworkPredictor(network, "tiny", CPU)
    encoded, depth_for = encode(predictor, images), list(range(window // 2, window))
    for start in range(3):
        tuned = predictor.predict(encoded[start : start + window], depth_for)
        output = network(as_batch(images[start : start + window]))
        plain = decode(output.pose_encodings[-1, 0], output.raw_depth[0, depth_for], (42, 70))
        assert tuned.size == plain.size
        for name in ("camera_from_world", "intrinsics", "depth", "depth_confidence"):
            assert relative_error(getattr(tuned, name), getattr(plain, name)) < PASS_MARK


def test_cameras_can_be_had_without_depth():
    predictor = NetworkPredictor(tiny_network(), "tiny", CPU)
    prediction = predictor.predict(encode(predictor, random_images(3, 42, 70)), [])
    assert prediction.camera_from_world.shape == (3, 4, 4)
    assert prediction.depth.shape == (0, 42, 70)


def test_a_frame_is_encoded_on_the_predictors_device():
    predictor = NetworkPredictor(tiny_network(), "tiny", torch.device("meta"))
    assert encode(predictor, random_images(1, 90, 160))[0].features.is_meta


def test_frames_of_two_shapes_are_refused():
    predictor = NetworkPredictor(tiny_network(), "tiny", CPU)
    wide, tall = random_images(1, 42, 70), random_images(1, 70, 42)
    with pytest.raises(InputError, match="same aspect ratio"):
        encode(predictor, [*wide, *tall])
    encoded = encode(predictor, wide) + encode(predictor, tall)
    with pytest.raises(InputError, match="same aspect ratio"):
        predictor.predict(encoded, [0])


def test_frames_encoded_together_equal_frames_encoded_alone(monkeypatch):
    images = random_images(3, 42, 70)
    alone = encode(NetworkPredictor(tiny_network(), "tiny", CPU), images)
    monkeypatch.setattr("wat3r_core.models.predictor.CPU_FRAMES_AT_ONCE", 8)
    together = encode(NetworkPredictor(tiny_network(), "tiny", CPU), images)
    for one, other in zip(alone, together, strict=True):
        assert relative_error(one.features, other.features) < PASS_MARK


@pytest.mark.parametrize(("network_size", "expected"), [(0, (42, 70)), (140, (84, 140))])
def test_a_small_model_runs_on_the_cpu_at_the_size_asked(settings, network_size, expected):
    predictor = load_predictor(settings.updated({"network_size": network_size}))
    assert (predictor.device, predictor.precision) == ("cpu", "fp32")
    assert predictor.predict(encode(predictor, random_images(1, 60, 100)), [0]).size == expected


def test_a_size_below_one_patch_is_refused(settings):
    with pytest.raises(InputError, match="at least 14 px"):
        load_predictor(settings.updated({"network_size": 5}))


def test_without_a_gpu_a_large_model_is_refused_with_the_ways_out(settings):
    with pytest.raises(InputError, match=r"no GPU.*--model compact.*--device cpu"):
        load_predictor(settings.updated({"model": "wat3r"}))


def test_reduced_precision_waits_for_a_real_pair_and_then_starts_at_once(settings):
    settings = settings.updated({"precision": "bf16"})
    predictor, images = load_predictor(settings), random_images(2, 42, 70)
    for untelling in (images[:1], np.full_like(images, 90)):
        predictor.predict(encode(predictor, untelling), [0])
        assert predictor.precision == "fp32"

    first = predictor.predict(encode(predictor, images), [0])

    restarted = load_predictor(settings)
    assert restarted.precision == predictor.precision != "fp32"
    assert encode(restarted, images)[0].image is None
    again = restarted.predict(encode(restarted, images), [0])
    assert relative_error(again.depth, first.depth) < 0.01


def test_weights_with_outliers_step_up_to_float32(settings, tmp_path):
    network = tiny_network()
    with torch.no_grad():
        network.aggregator.frame_blocks[0].mlp.fc1.bias[0] = 1e6  # beyond the range of fp16
    save_checkpoint(network, tmp_path / "model.safetensors", torch.float32)
    predictor = load_predictor(settings.updated({"precision": "fp16"}))
    prediction = predictor.predict(encode(predictor, random_images(2, 42, 70)), [0])
    assert predictor.precision == "fp32"
    assert np.isfinite(prediction.depth).all()

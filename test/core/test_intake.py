import cv2
import numpy as np
import pytest

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.intake import Intake


def frame(stamp_ns, width=800, height=600):
    return Frame(stamp_ns, np.zeros((height, width, 3), np.uint8))


def test_late_and_reshaped_frames_are_dropped_and_counted():
    intake = Intake(frame(5), None, 400)
    frames = [frame(5), frame(5), frame(4), frame(6, 1600, 1200), frame(7, 600, 800), frame(8)]
    admitted = [each for each in map(intake.admit, frames) if each]
    assert [(each.stamp_ns, each.rgb.shape) for each in admitted] == [
        (stamp_ns, (300, 400, 3)) for stamp_ns in (5, 6, 8)
    ]
    late, reshaped = intake.warnings
    assert "2 frame(s) whose stamp" in late
    assert "1 frame(s) of another shape than the first, 800×600" in reshaped


def test_the_border_around_a_region_is_masked_with_or_without_a_file(tmp_path):
    lower = Calibration(800, 600, 600, 600, 399.5, 299.5).cropped(0, 300, 800, 300)
    first = Frame(0, np.full((300, 800, 3), 255, np.uint8))
    intake = Intake(first, lower, 400)
    assert np.array_equal(intake.mask, intake.admit(first).rgb.all(axis=2))
    assert intake.mask.mean() == pytest.approx(0.5, abs=0.01)
    cv2.imwrite(file := str(tmp_path / "mask.png"), first.rgb * (np.arange(800) < 400)[:, None])
    assert Intake(first, lower, 400, file).mask.mean() == pytest.approx(0.25, abs=0.01)
    with pytest.raises(InputError, match="image_size"):
        Intake(first, lower, 100)


def test_tiny_images_are_refused():
    with pytest.raises(InputError, match="32×24"):
        Intake(frame(0, 32, 24), None, 640)


@pytest.mark.parametrize("size", [(800, 600), (200, 150), (1600, 1200)])
def test_a_mask_is_rectified_like_the_frames(tmp_path, size):
    raw = np.full((600, 800, 3), 255, np.uint8)
    raw[400:, 40:280] = 0
    file = str(tmp_path / "mask.png")
    cv2.imwrite(file, cv2.resize(raw, size, interpolation=cv2.INTER_AREA))
    matrix = np.array([[600, 0, 420], [0, 600, 280], [0, 0, 1]])
    lens = Calibration.from_matrix(800, 600, matrix, "plumb_bob", [-0.25, 0.05, 0, 0, 0])
    intake = Intake(Frame(0, raw), lens, 400, file)
    white = intake.admit(Frame(0, raw)).rgb[..., 0] == 255
    assert 0.03 < 1 - white.mean() < 0.2
    assert not (intake.mask & ~white).any()
    assert (white & ~intake.mask).mean() < 0.005


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "must name an image.*No such file"),
        (b"not a picture", "must name an image.*not a picture"),
        (np.zeros((600, 800), np.uint8), "leaves almost nothing"),
        (np.full((600, 600), 255, np.uint8), "is 600×600, but the images are 800×600"),
    ],
)
def test_a_mask_that_cannot_be_used_is_refused(tmp_path, content, message):
    file = tmp_path / "mask.png"
    if isinstance(content, bytes):
        file.write_bytes(content)
    elif content is not None:
        cv2.imwrite(str(file), content)
    with pytest.raises(InputError, match=message):
        Intake(frame(0), None, 400, str(file))

import numpy as np
import pytest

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


def test_tiny_images_are_refused():
    with pytest.raises(InputError, match="32×24"):
        Intake(frame(0, 32, 24), None, 640)

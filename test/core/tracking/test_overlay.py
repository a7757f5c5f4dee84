from itertools import pairwise

import numpy as np
from support.dives import bend
from support.hard import with_gripper

from wat3r_core.frames import Frame
from wat3r_core.tracking.overlay import Overlay


def watch(overlay, edit, step_px):
    """The ground slides by `step_px` from each image to the next."""
    ground = bend()[1][0].frame.rgb
    images = [edit(Frame(0, np.roll(ground, step_px * i, axis=0))).rgb for i in range(7)]
    for before, after in pairwise(images):
        overlay.observe(after, before, np.roll(before, step_px, axis=0))


def test_a_gripper_is_learnt_and_forgotten_once_it_is_stowed():
    overlay = Overlay()
    watch(overlay, with_gripper, 12)
    painted = with_gripper(Frame(0, np.zeros((240, 320, 3), np.uint8))).rgb.any(axis=2)
    assert overlay.fixed()[painted].mean() > 0.98
    assert overlay.fixed()[~painted].mean() < 0.12
    watch(overlay, lambda frame: frame, 12)
    assert overlay.fixed() is None


def test_a_scene_that_stands_still_is_no_overlay():
    overlay = Overlay()
    watch(overlay, lambda frame: frame, 0)
    assert overlay.fixed() is None

from dataclasses import replace

import numpy as np
from support.dives import bend, silt, with_text

from wat3r_core.geometry import invert, nudge
from wat3r_core.graph.verify import views_agree
from wat3r_core.windows import NetworkDepth


def test_only_a_true_step_between_true_views_holds():
    dive, views = bend()
    a, b, far = (NetworkDepth(views[i].frame.rgb, views[i].depth, None) for i in (4, 8, -1))
    b_from_a = invert(views[8].world_from_camera) @ views[4].world_from_camera

    def agree(a, b, step=(0, 0, 0, 0, 0, 0)):
        return views_agree(a, b, nudge(b_from_a, np.array(step)), dive.camera.focal_px)

    assert agree(a, b)
    assert agree(a, b, (0.03, -0.03, 0.02, 0.02, 0, 0))
    assert not agree(a, b, (0, 0.4, 0, 0, 0, 0))
    assert not agree(a, replace(b, depth=1.5 * b.depth))
    assert not agree(a, replace(b, rgb=far.rgb))
    assert not agree(replace(a, rgb=silt(1).rgb), replace(b, rgb=silt(2).rgb))


def test_a_hover_holds_but_text_on_silt_does_not_pass_for_one():
    dive, views = bend()

    def hover(first, second):
        a, b = (NetworkDepth(with_text(f).rgb, views[0].depth, None) for f in (first, second))
        return views_agree(a, b, np.eye(4), dive.camera.focal_px)

    assert hover(views[0].frame, views[0].frame)
    assert not any(hover(silt(i), silt(i + 1)) for i in range(10))

from dataclasses import replace

import numpy as np
from support.seabeds import seabed

from wat3r_core.camera import Camera
from wat3r_core.render.dive import Dive
from wat3r_core.render.habitat import Habitat, Twin
from wat3r_core.render.paths import Vehicle, hover, plan_path


def test_a_patch_looks_the_same_at_its_twin_and_nowhere_else():
    ground = seabed(Habitat(twin=Twin((0, 0), (7, -1), radius_m=2.5)))
    path = np.repeat(plan_path(ground, [hover(1)], 1, Vehicle(pitch_deg=90)), 3, axis=0)
    path[1:, :2, 3] += [(7, -1), (3.5, -0.5)]
    dive = Dive(ground, Camera(80, 60, 80.0), path, 1, caustics=0, snow=0)
    original, copy, between = (view.frame.rgb.astype(int) for view in dive)
    assert np.abs(copy - original).mean() < 2.5
    assert np.abs(between - original).mean() > 10
    assert np.abs(dive.depth(0) - dive.depth(1)).mean() < 1e-3
    assert np.array_equal(dive.depth(0), replace(dive, seabed=seabed()).depth(0))

"""Rendered dives, each rendered once, and a way to run them."""

from functools import cache

import cv2
import numpy as np

from wat3r_core.calibration import Calibration, WrongLensError
from wat3r_core.camera import Camera
from wat3r_core.frames import Frame
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.dive import Dive
from wat3r_core.render.paths import Vehicle, arc, plan_path, straight
from wat3r_core.render.seabed import make_seabed
from wat3r_core.settings import Settings

CAMERA = Camera(320, 240, 250.0)


def render(seed, legs, rate_hz, vehicle=None, camera=CAMERA, **water):
    """A dive and its views."""
    seabed = make_seabed(seed=seed)
    dive = Dive(seabed, camera, plan_path(seabed, legs, rate_hz, vehicle), rate_hz, **water)
    return dive, list(dive)


@cache
def bend():
    """4 m with a bend, in clear water."""
    return render(21, [straight(1.5), arc(2, 40), straight(1.1)], 8, Vehicle(speed_m_s=0.6))


def calibration_of(camera):
    return Calibration.from_matrix(camera.width, camera.height, camera.matrix)


def silt(stamp_ns, camera=CAMERA):
    """A lamp's glow in thick water, with sensor noise and a few lit particles."""
    random = np.random.default_rng(stamp_ns)
    glow = np.exp(-2 * (camera.rays(camera.pixel_grid())[..., :2] ** 2).sum(-1))
    image = glow[..., None] * [70, 130, 120] + random.normal(20, 2, (*glow.shape, 3))
    for x, y in random.integers(0, [camera.width, camera.height], (15, 2)).tolist():
        cv2.circle(image, (x, y), 1, (200, 220, 220), -1)
    return Frame(stamp_ns, image.astype(np.uint8))


def with_text(frame):
    rgb = frame.rgb.copy()
    for place in [(10, 22), (10, 38), (150, 210), (150, 226)]:
        cv2.putText(rgb, f"DEPTH 31.2m HDG {sum(place)}", place, 0, 0.42, (255, 255, 255), 1)
    return Frame(frame.stamp_ns, rgb)


def reconstruct(frames, predictor, calibration, **settings):
    """The result, and each frame's update followed by the last one."""
    reconstructor = Reconstructor(predictor, Settings(**settings), calibration)
    updates = [*map(reconstructor.add_frame, frames), reconstructor.finish()]
    return reconstructor.result(), updates


def reconstruct_checked(frames, predictor, calibration, **settings):
    """The result, after starting again for as long as the frames refute the calibration."""
    refuted = None
    while True:
        run = Reconstructor(predictor, Settings(**settings), calibration, refuted=refuted)
        try:
            for frame in frames:
                run.add_frame(frame)
            run.finish()
            return run.result()
        except WrongLensError as error:
            refuted = error

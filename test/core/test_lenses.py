"""One dive over flat seabed, through the cameras that people have."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree
from support.dives import CAMERA, reconstruct_checked
from support.hard import BlindNetwork
from support.lenses import SEA_INDEX, RealCamera, centred, filmed
from support.scoring import against_dive, ate
from support.seabeds import seabed
from support.shared import shared_path

from wat3r_core.calibration import WATER_INDEX, Calibration
from wat3r_core.frames import Frame
from wat3r_core.models.predictor import load_predictor
from wat3r_core.readers.recording import open_recording
from wat3r_core.render.dive import Dive
from wat3r_core.render.habitat import BARE
from wat3r_core.render.paths import Vehicle, arc, plan_path, straight
from wat3r_core.settings import Settings

IN_AIR = centred(320, 240, 190.7)  # 80° across, and 57° behind a port
BEHIND_PORT = replace(IN_AIR, port_index=WATER_INDEX)
PORT = RealCamera(IN_AIR, SEA_INDEX)
FISHEYE = RealCamera(centred(320, 240, 160, "equidistant", (-0.04, 0.005, 0, 0)))
OFF_CENTRE = RealCamera(Calibration(320, 240, 230, 232, 207.5, 83.5, "plumb_bob", (-0.1, 0, 0, 0)))
WHOLE_SENSOR = centred(320, 240, 230, "plumb_bob", (-0.1, 0, 0, 0))
LOWER_HALF = RealCamera(WHOLE_SENSOR.cropped(0, 120, 320, 120))
CORNER = RealCamera(WHOLE_SENSOR.stretched(640, 480).cropped(340, 250, 300, 230))


@cache
def dive(pitch_deg=55):
    legs = [straight(0.8), arc(1.5, 35), straight(0.7)] if pitch_deg < 90 else [straight(3)]
    path = plan_path(seabed(BARE), legs, 5, Vehicle(speed_m_s=0.6, pitch_deg=pitch_deg))
    return Dive(seabed(BARE), CAMERA, path, 5)


@cache
def frames(camera, pitch_deg=55):
    return filmed(dive(pitch_deg), camera)


@cache
def compact():
    return load_predictor(Settings(model="compact", network_size=168))


def unevenness(segment):
    """The RMS distance of the map's points from their plane, as a share of their range."""
    points = segment.cloud.xyz[::5].astype(float)
    normal = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][2]
    ranges = KDTree(segment.map_from_camera[:, :3, 3]).query(points)[0]
    return np.sqrt(np.mean(((points - points.mean(0)) @ normal / ranges) ** 2))


def assert_true_to_shape(result, pitch_deg=55):
    (segment,) = result.segments
    error, uneven = ate(*against_dive(segment, dive(pitch_deg))), unevenness(segment)
    print(f"ATE {error:.3%}, flat within {uneven:.2%}")
    assert len(segment.stamps_ns) == len(dive(pitch_deg))
    assert error <= 0.01
    assert uneven <= 0.02


@pytest.mark.parametrize(
    ("camera", "calibration"),
    [
        *((each, each.in_air) for each in (FISHEYE, OFF_CENTRE, LOWER_HALF, CORNER)),
        (PORT, BEHIND_PORT),
    ],
    ids=["fisheye", "off-centre", "lower half", "corner", "flat port"],
)
def test_a_calibrated_camera_gives_the_true_path_and_a_flat_seabed(camera, calibration):
    result = reconstruct_checked(frames(camera), compact(), calibration)
    assert_true_to_shape(result)
    assert (result.calibration, result.warnings) == (calibration, ())


def test_a_flat_port_that_is_not_declared_is_noticed_and_corrected():
    result = reconstruct_checked(frames(PORT), compact(), IN_AIR)
    assert_true_to_shape(result)
    assert result.calibration == BEHIND_PORT
    (warning,) = result.warnings
    assert "flat port" in warning


def test_a_camera_that_looks_down_through_a_port_needs_no_calibration():
    """A wrong lens makes this slide pass for a turn over a dome."""
    result = reconstruct_checked(frames(PORT, 90), compact(), None)
    assert_true_to_shape(result, 90)
    assert not result.calibrated


def test_a_port_is_not_corrected_twice():
    under_water = RealCamera(centred(320, 240, 200))
    declared = replace(under_water.in_air, port_index=WATER_INDEX)
    result = reconstruct_checked(frames(under_water), BlindNetwork(), declared)
    assert result.calibration == under_water.in_air
    assert "does not show the flat port" in result.warnings[0]


def test_another_cameras_calibration_is_not_followed():
    result = reconstruct_checked(frames(FISHEYE), BlindNetwork(), centred(320, 240, 330))
    assert not result.calibrated
    assert result.calibration.fx == pytest.approx(160, rel=0.1)
    (warning,) = result.warnings
    assert "does not fit the footage" in warning


def test_the_check_can_be_turned_off():
    result = reconstruct_checked(frames(PORT)[:12], BlindNetwork(), IN_AIR, check_calibration=False)
    assert (result.calibration, result.warnings) == (IN_AIR, ())


@pytest.mark.parametrize("calibration", [IN_AIR, BEHIND_PORT], ids=["air", "water"])
def test_a_dive_that_begins_on_deck_goes_by_the_lens_under_water(calibration):
    splash = np.zeros((240, 320, 3), np.uint8)
    deck, water = frames(RealCamera(IN_AIR))[:14], frames(PORT)[:10:-1]
    pictures = [*(frame.rgb[::-1] for frame in deck), splash, splash, *(f.rgb for f in water)]
    joined = [Frame(index * 200_000_000, rgb.copy()) for index, rgb in enumerate(pictures)]
    assert reconstruct_checked(joined, BlindNetwork(), calibration).calibration == BEHIND_PORT


def test_a_straight_ascent_keeps_its_calibration():
    """It says nothing of the focal length, and its tracks drift as the ground shrinks."""
    with open_recording(shared_path("footage/reef/clip.mp4")) as recording:
        ground = recording.first_picture()

    def view(zoom):
        placed = np.array([[zoom, 0, 479.5 - 960 * zoom], [0, zoom, 359.5 - 540 * zoom]])
        large = cv2.warpAffine(ground, placed, (960, 720), flags=cv2.INTER_CUBIC)
        return cv2.resize(large, (320, 240), interpolation=cv2.INTER_AREA)

    ascent = [Frame(n * 10**8, view(zoom)) for n, zoom in enumerate(np.geomspace(6, 0.75, 90))]
    result = reconstruct_checked(ascent, BlindNetwork(), calibration := centred(320, 240, 300))
    assert result.calibration == calibration
    assert "calibration" not in " ".join(result.warnings)

from dataclasses import replace

from support import ros
from support.lenses import centred
from support.ros_script import CAMERA

from wat3r_core.calibration import WrongLensError
from wat3r_core.settings import Settings
from wat3r_ros.lens import Lens

SIZE = CAMERA.width, CAMERA.height


def announced(lens, focal_px):
    lens.set_camera_info("/camera_info", ros.camera_info(replace(CAMERA, focal_px=focal_px)))
    return lens.choose(SIZE, "/image").calibration


def test_a_correction_outlasts_an_autofocus_but_not_a_zoom():
    """Otherwise each new run would be refuted in its turn, for the whole dive."""
    lens = Lens(Settings())
    first, second = WrongLensError("first", None), WrongLensError("second", CAMERA)
    lens.refute(announced(lens, 50.0), SIZE, first)
    assert lens.refutation(announced(lens, 50.1), SIZE) is first
    lens.refute(announced(lens, 50.1), SIZE, second)
    assert lens.refutation(announced(lens, 50.0), SIZE) is second
    assert lens.refutation(announced(lens, 70.0), SIZE) is None
    assert lens.refutation(None, SIZE) is None


def test_an_estimate_is_kept_for_images_of_its_size():
    lens, error = Lens(Settings()), WrongLensError("", CAMERA)
    lens.refute(None, SIZE, error)
    assert lens.refutation(None, SIZE) is error
    assert lens.refutation(None, (128, 96)) is None
    assert lens.refutation(announced(lens, 50.0), SIZE) is None


def test_a_reset_retries_a_dropped_calibration_and_keeps_a_port():
    memory, size = Lens(Settings()), (320, 240)
    dropped, in_air = centred(*size, 400), centred(*size, 200)
    memory.refute(dropped, size, WrongLensError("wrong", None))
    memory.refute(in_air, size, port := WrongLensError("port", replace(in_air, port_index=1.336)))
    assert memory.refutation(dropped, size)
    memory.retry()
    assert (memory.refutation(dropped, size), memory.refutation(in_air, size)) == (None, port)

from array import array

import pytest

from wat3r_core.errors import InputError
from wat3r_core.settings import Settings


@pytest.mark.parametrize(
    "typed",
    [
        "0.2 0 -0.1 180 0 45",
        " 0.2,0, -.1, 180,0,45 ",
        "[0.2, 0, -0.1, 180, 0, 45]",
        "(2e-1  0 -0.1\t+180 0 45)",
        ["0.2", "0", "-0.1", "180", "0", "45"],
        array("d", [0.2, 0, -0.1, 180, 0, 45]),
    ],
)
def test_mounts_as_people_type_them(typed):
    assert Settings().updated({"dvl_mount": typed}).mount("dvl") == (0.2, 0, -0.1, 180, 0, 45)


def test_a_pressure_sensor_needs_no_angles():
    assert Settings(pressure_mount="1 2 3").mount("pressure") == (1, 2, 3, 0, 0, 0)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("0 0 0", "six numbers"),
        ("0 0 0 0 0 0 1", "six numbers"),
        ("0,1 0,2 0,3", "six numbers"),
        ("0 0 nan 0 0 0", "six numbers"),
        ({"x": 1}, "six numbers"),
        (0.5, "six numbers"),
        ("250 0 -80 0 0 0", "in metres"),
        ("0 0 0 0 1.5708 0", "radians"),
        ("0 0 0 3.14 0 0", "radians"),
        ("0 0 0 -90 0 -90", "optical frame"),
        ("0 0 0 180 0 -90", "optical frame"),
    ],
)
def test_likely_mistakes_are_refused_at_once(typed, cause):
    with pytest.raises(InputError, match=f"camera_mount.*{cause}"):
        Settings(camera_mount=typed)


@pytest.mark.parametrize("typed", ["0 0 0 -90 0 270", "0 0 0 0 361.57 0", "0 0 0 0 20 -90"])
def test_the_ways_out_are_accepted(typed):
    assert len(Settings(camera_mount=typed).mount("camera")) == 6

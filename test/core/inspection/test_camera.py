import numpy as np
import pytest

from wat3r_core.calibration import WATER_INDEX, Calibration
from wat3r_core.inspection.camera import field_of_view_deg

FOCAL_PX = 320 / np.tan(np.radians(40))


@pytest.mark.parametrize(
    ("lens", "across_deg"),
    [
        (Calibration(640, 480, FOCAL_PX, FOCAL_PX, 319.5, 239.5), 80),
        (Calibration(640, 480, FOCAL_PX, FOCAL_PX, 319.5, 239.5, port_index=WATER_INDEX), 57.52),
        (Calibration(640, 480, 400, 400, 399.5, 239.5), 45 + 30.96),
        (Calibration(640, 480, 240, 240, 319.5, 239.5, "equidistant", (0, 0, 0, 0)), 152.79),
        (Calibration(640, 480, 320, 320, 319.5, 239.5).cropped(480, 0, 160, 480), 45 - 26.565),
    ],
)
def test_the_field_of_view(lens, across_deg):
    assert field_of_view_deg(lens)[0] == pytest.approx(across_deg, abs=0.01)


def test_a_model_that_folds_before_the_edge_has_none():
    lens = Calibration(640, 480, 400, 400, 319.5, 239.5, coefficients=(-0.4, 0, 0, 0))
    assert field_of_view_deg(lens) is None

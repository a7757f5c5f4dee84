"""The first picture, and the calibration that a run would go by."""

import numpy as np

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.inspection.pictures import PictureCheck
from wat3r_core.inspection.report import Lens, Problem, Report
from wat3r_core.readers.source import Recording
from wat3r_core.settings import Settings

CALIBRATION_FIX = "Give --calibration this camera's file, from ROS, Kalibr, OpenCV or COLMAP."


def inspect_camera(report: Report, recording: Recording, settings: Settings) -> PictureCheck:
    """Returns the check for the pictures that follow."""
    footage, chosen = report.footage, recording.chosen
    report.first_picture = first = recording.first_picture()
    footage.height, footage.width, _ = first.shape
    if not chosen.calibration:
        report.calibration_reason = (
            f"{chosen.source} is passed over" if chosen.source else "There is no calibration"
        ) + ", so a run estimates the focal length and the distortion from the footage."
    elif settings.calibration:
        report.calibration_reason = "A file is named, and comes before any CameraInfo."
    else:
        report.calibration_reason = "It is the CameraInfo that belongs to the camera's topic."
    report.problems += [
        Problem("doubtful_calibration", warning)
        if chosen.calibration
        else Problem("refused_calibration", warning, CALIBRATION_FIX)
        for warning in chosen.warnings
    ]

    check = PictureCheck(first, chosen.calibration, settings)
    rectified, mask = check.intake.camera, check.intake.mask
    footage.rectified_width, footage.rectified_height = rectified.width, rectified.height
    footage.masked_share = None if mask is None else 1 - float(mask.mean())
    if chosen.calibration:
        report.calibration = _described(chosen.calibration, chosen.source, rectified)
    return check


def _described(calibration: Calibration, source: str, rectified: Camera) -> Lens:
    across, down = (
        float(np.degrees(2 * np.arctan(side_px / 2 / rectified.focal_px)))
        for side_px in (rectified.width, rectified.height)
    )
    return Lens(
        source=source,
        model=calibration.model,
        fx=calibration.fx,
        fy=calibration.fy,
        cx=calibration.cx,
        cy=calibration.cy,
        coefficients=calibration.coefficients,
        port_index=None if calibration.port_index == 1 else calibration.port_index,
        field_of_view_deg=field_of_view_deg(calibration),
        rectified_focal_px=rectified.focal_px,
        rectified_field_of_view_deg=(across, down),
    )


def field_of_view_deg(lens: Calibration) -> tuple[float, float] | None:
    """Across and down through the principal point, if the model reaches the image's edges."""
    angles_rad = np.linspace(0, np.pi / 2, 9000, endpoint=False)
    spans_rad = np.zeros(2)
    for axis, centre_px in enumerate((lens.cx, lens.cy)):
        for sign, edge_px in ((-1, centre_px + 0.5), (1, lens.size[axis] - 0.5 - centre_px)):
            rays = np.outer(sign * np.tan(angles_rad), np.eye(2)[axis])
            with np.errstate(all="ignore"):
                reach_px = sign * (lens.project(rays)[:, axis] - centre_px)
                unfolded = np.logical_and.accumulate(np.diff(reach_px, prepend=-1) > 0)
            if reach_px[unfolded][-1] < edge_px:
                return None
            angle_rad = np.interp(abs(edge_px), reach_px[unfolded], angles_rad[unfolded])
            spans_rad[axis] += np.copysign(angle_rad, edge_px)
    across, down = np.degrees(spans_rad).tolist()
    return across, down

"""Real cameras for the renderer. Their rays come from OpenCV and Snell, not from our model."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera

SEA_INDEX = 1.339


@dataclass(frozen=True)
class RealCamera:
    """Stands in for a dive's `Camera`. `in_air` is what a calibration on deck would find."""

    in_air: Calibration
    water_index: float = 1.0

    @property
    def focal_px(self):
        return self.in_air.fx * self.water_index

    def pixel_grid(self):
        return Camera(*self.in_air.size, 1.0).pixel_grid()

    def rays(self, pixels):
        lens, flat = self.in_air, pixels.reshape(-1, 1, 2).astype(float)
        given = flat, lens.matrix, np.array(lens.coefficients)
        if lens.model == "equidistant":
            xy = cv2.fisheye.undistortPoints(*given)[:, 0]
        else:
            xy = cv2.undistortPoints(*given)[:, 0]
        across = xy / np.sqrt(1 + (xy**2).sum(1, keepdims=True)) / self.water_index
        along = np.sqrt(1 - (across**2).sum(1, keepdims=True))
        return np.hstack([across / along, np.ones_like(along)]).reshape(*pixels.shape[:-1], 3)


def centred(width, height, focal_px, model="plumb_bob", coefficients=()):
    centre = (width - 1) / 2, (height - 1) / 2
    return Calibration(width, height, focal_px, focal_px, *centre, model, coefficients)


def filmed(dive, camera):
    """The dive's frames through `camera`. Marine snow is drawn for a pinhole, so there is none."""
    return [view.frame for view in replace(dive, camera=camera, snow=0.0)]

"""Depth images against COLMAP's points on the reef clip."""

import cv2
import numpy as np
from support.scoring import read_tum

from wat3r_core.geometry import interpolate, invert, transform
from wat3r_core.readers.calibration_files import read_calibration

RATE_HZ = 30000 / 1001


def depth_errors(folder, depth_frames, scale):
    """Relative errors of our depth, times `scale`, at COLMAP's points. NaN where we give none.

    COLMAP's frames are not our keyframes, so its points move to the nearest one along its own path.
    """
    lens = read_calibration(folder / "camera.yaml")
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    stamps_s, poses = read_tum(folder / "colmap.tum")

    def colmap_pose(stamp_s):
        i = min(np.searchsorted(stamps_s, stamp_s, side="right") - 1, len(poses) - 2)
        share = (stamp_s - stamps_s[i]) / (stamps_s[i + 1] - stamps_s[i])
        return interpolate(poses[i], poses[i + 1], share)

    table, errors = np.loadtxt(folder / "colmap_depth.csv", delimiter=",", skiprows=1), []
    for number in np.unique(table[:, 0]):
        rows, stamp_s = table[table[:, 0] == number], number / RATE_HZ
        xy = cv2.undistortPoints(rows[:, None, 1:3].copy(), matrix, np.array(lens.coefficients))
        points = np.c_[xy.reshape(-1, 2), np.ones(len(rows))] * rows[:, 3:]
        ours = min(depth_frames, key=lambda frame: abs(frame.pose.stamp_ns / 1e9 - stamp_s))
        points = transform(
            invert(colmap_pose(ours.pose.stamp_ns / 1e9)) @ colmap_pose(stamp_s), points
        )
        pixels = ours.camera.project(points)
        seen = ours.camera.contains(pixels)
        x, y = pixels[seen].round().astype(int).T
        errors.append(np.abs(scale * ours.depth[y, x] / points[seen, 2] - 1))
    return np.concatenate(errors)

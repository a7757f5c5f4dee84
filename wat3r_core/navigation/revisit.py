"""Whether two keyframes show one place, and if so how they lie to each other.

A false loop bends the whole map, so every doubt is a refusal.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert, transform
from wat3r_core.navigation import uncertainty
from wat3r_core.spreads import narrowest_variance, scatter
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import TrackingImage, Tracks
from wat3r_core.tracking.locate import locate, two_view_starts
from wat3r_core.tracking.sparse_map import Rays

MIN_MATCHES = 20
MIN_DISTINCT_SHARE = 0.5  # of the features that fit, those with no close rival
MIN_INLIERS = 50
MIN_INLIER_SHARE = 0.8
MIN_FOUND_SHARE = 0.35  # of the old landmarks that should be in view
MIN_SPREAD = 0.08  # of the inliers in their narrowest direction, in shorter sides of the image
FIXED_PX = 1.0
NEIGHBOUR = 0.03  # in longest sides
MIN_NEIGHBOURS = 15
SIGMA_FLOORS = (5e-4, 5e-4, 5e-3)
CORRELATION = 2.0  # the old landmarks' depths err too

# `depth` is in scene depths of the keyframe, and `spread` is its relative error.
SIGHT = np.dtype(
    [("id", np.int64), ("pixel", np.float32, 2), ("depth", np.float32), ("spread", np.float32)]
)


@dataclass(frozen=True)
class View:
    image: TrackingImage
    sights: np.ndarray


@dataclass(frozen=True)
class Revisit:
    """See `Link`, with a the old view and b the new."""

    old_from_new: np.ndarray
    depth_ratio: float
    sigmas: tuple[float, float, float]
    tracks: Tracks


def verify(camera: Camera, old: View, new: View) -> Revisit | None:
    if len(old.sights) < MIN_INLIERS or (new_from_old := _unique_warp(old, new)) is None:
        return None
    guess = flow.warp_pixels(new_from_old, old.sights["pixel"])
    details = [view.image.details(new.image.broad_band) for view in (old, new)]
    pixels, found = flow.follow(details[0], old.sights["pixel"], details[1], new_from_old, guess)
    if len(found) < MIN_INLIERS:
        return None

    sights, pixels = old.sights[found], pixels[found]
    directions = camera.rays(sights["pixel"])
    rays = Rays(np.zeros_like(directions), directions, 1.0 / sights["depth"], sights["spread"])
    starts = [np.eye(4), *two_view_starts(camera, rays, pixels, np.eye(4))]
    located = min((locate(camera, rays, pixels, start) for start in starts), key=lambda x: x.cost)
    inliers, new_from_camera = located.inliers, invert(located.map_from_camera)
    all_points = camera.rays(old.sights["pixel"]) * old.sights["depth"][:, None]
    expected = camera.contains(
        camera.project(transform(new_from_camera, all_points)), flow.PATCH_PX
    )
    needed = max(MIN_INLIERS, MIN_INLIER_SHARE * len(found), MIN_FOUND_SHARE * expected.sum())
    if inliers.sum() < needed:
        return None
    narrowest = narrowest_variance(pixels[inliers])
    if narrowest < (MIN_SPREAD * min(camera.width, camera.height)) ** 2:
        return None

    points = transform(new_from_camera, all_points[found][inliers])
    if not (ratio := _depth_ratio(camera, points[:, 2], pixels[inliers], new.sights)):
        return None
    variances = uncertainty.drift(uncertainty.resection(camera, points, pixels[inliers]))
    sigmas = np.hypot(CORRELATION * np.sqrt(variances), SIGMA_FLOORS)
    sigmas[2] = np.hypot(sigmas[2], ratio[1])
    tracks = Tracks(sights["id"], pixels)[inliers]
    return Revisit(located.map_from_camera, ratio[0], tuple(sigmas.tolist()), tracks)


def _unique_warp(old: View, new: View) -> np.ndarray | None:
    """The homography new-from-old, unless the scene repeats so that others would do as well."""
    old_px, targets, distinct = flow.rival_features(old.image, new.image, new.image.broad_band)
    if distinct.sum() < MIN_MATCHES:
        return None
    # What has not moved at all is burnt-in text or the vehicle, and is the same at every place.
    moved = np.linalg.norm(targets[:, 0] - old_px, axis=1) > FIXED_PX
    used = distinct & (moved | (moved.mean() < 0.5))
    if used.sum() < MIN_MATCHES:
        return None
    tolerance_px = 0.02 * max(old.image.levels.shape)
    warp, _ = cv2.findHomography(old_px[used], targets[used, 0], cv2.RANSAC, tolerance_px)
    if warp is None:
        return None
    fits = np.linalg.norm(flow.warp_pixels(warp, old_px)[:, None] - targets, axis=2) < tolerance_px
    support = np.sum(fits[:, 0] & used)
    return (
        warp if support >= max(MIN_MATCHES, MIN_DISTINCT_SHARE * fits.any(axis=1).sum()) else None
    )


def _depth_ratio(
    camera: Camera, depths: np.ndarray, pixels: np.ndarray, sights: np.ndarray
) -> tuple[float, float] | None:
    """The new view's scene depth in the old one's, and its error, from landmarks side by side."""
    if len(sights) < MIN_NEIGHBOURS:
        return None
    gaps_px, nearest = KDTree(sights["pixel"]).query(pixels)
    close = gaps_px < NEIGHBOUR * camera.longest_side
    if close.sum() < MIN_NEIGHBOURS:
        return None
    beside = sights[nearest[close]]
    ratios = np.log(depths[close] / beside["depth"])
    error = np.hypot(2 * scatter(ratios) / np.sqrt(close.sum()), np.median(beside["spread"]) / 4)
    return float(np.exp(np.median(ratios))), float(error)

"""Sharpens a network's depth with what the images themselves show.

The network is right in the large. Triangulated corners correct its shape, and then, where there is
texture, a search along each pixel's ray finds the depth at which neighbouring keyframes match best.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.tracking.flow import grey_levels, local_contrast

MAX_BEND = 0.8  # in log depth: a corner further off is on marine snow or a fish
LEVELS = 3
STEPS = (3, 4, 5)  # to each side of the depth so far, from the finest level to the coarsest
STEP_PX = 0.7
MAX_STEP = 0.08  # in log depth
MATCH_WINDOW_PX = 5
MAX_COST = 1.2


@dataclass(frozen=True)
class Neighbour:
    pyramid: Sequence[np.ndarray]
    neighbour_from_camera: np.ndarray


def contrast_pyramid(rgb: np.ndarray) -> list[np.ndarray]:
    """The image at LEVELS sizes, finest first. Its sides must be multiples of 2^(LEVELS − 1)."""
    greys = [grey_levels(rgb)]
    for _ in range(LEVELS - 1):
        greys.append(cv2.resize(greys[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return [local_contrast(cv2.GaussianBlur(grey, (0, 0), 0.5), 9, 1.0) for grey in greys]


def fit_to_landmarks(depth: np.ndarray, pixels: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Bend `depth` (H, W) smoothly, to pass through `measured` (N,) at `pixels` (N, 2)."""
    height, width = depth.shape
    x, y = np.clip(pixels.round().astype(int), 0, [width - 1, height - 1]).T
    error = np.log(measured / depth[y, x])
    cell, size = 4, (width // 4, height // 4)
    cells = y // cell * size[0] + x // cell
    bend = np.full(size[::-1], np.median(error), np.float32)
    plausible = np.abs(error - np.median(error)) < MAX_BEND
    for sigma in np.array([1 / 6, 1 / 14, 1 / 32]) * max(size):
        left = error - bend.ravel()[cells]
        trust = plausible / (1 + (left / (3 * np.median(np.abs(left)) + 1e-3)) ** 2)
        sums = (np.bincount(cells, w, bend.size).reshape(bend.shape) for w in (trust * left, trust))
        total, weight = (cv2.GaussianBlur(image, (0, 0), sigma) for image in sums)
        bend += total / (weight + 0.3 / (2 * np.pi * sigma**2))
    return depth * np.exp(cv2.resize(bend, (width, height), interpolation=cv2.INTER_LINEAR))


def match_neighbours(
    camera: Camera,
    pyramid: Sequence[np.ndarray],
    depth: np.ndarray,
    neighbours: Sequence[Neighbour],
) -> np.ndarray:
    """`depth` (H, W), moved to where the neighbours match, coarse to fine."""
    prior = np.log(depth)
    change = np.zeros_like(pyramid[-1])
    for level in reversed(range(LEVELS)):
        image = pyramid[level]
        size = image.shape[::-1]
        change = cv2.resize(change, size, interpolation=cv2.INTER_LINEAR)
        log_depth = cv2.resize(prior, size, interpolation=cv2.INTER_AREA) + change
        small = Camera(size[0], size[1], camera.focal_px / 2**level)
        offset, confidence = _search(small, image, np.exp(-log_depth), neighbours, level)
        # A pixel that is unsure takes its surroundings' answer, or else keeps its depth.
        total, weight = (
            cv2.GaussianBlur(i, (0, 0), 1.2) for i in (offset * confidence, confidence)
        )
        change = cv2.medianBlur(change + total / (weight + 0.02), 5)
    return depth * np.exp(change)


def _search(
    camera: Camera,
    image: np.ndarray,
    inverse_depth: np.ndarray,
    neighbours: Sequence[Neighbour],
    level: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's best change of log depth (h, w), and a confidence in it from 0 to 1."""
    y, x = np.indices(image.shape, np.float32)
    views = []
    for neighbour in neighbours:
        projection = camera.matrix @ neighbour.neighbour_from_camera[:3]
        turn = (projection[:, :3] @ np.linalg.inv(camera.matrix)).astype(np.float32)
        at_infinity = np.stack([by_x * x + by_y * y + rest for by_x, by_y, rest in turn])
        shift = projection[:, 3, None, None].astype(np.float32) * inverse_depth
        views.append((neighbour.pyramid[level], at_infinity, shift))

    def where(at_infinity: np.ndarray, shift: np.ndarray, offset: float) -> np.ndarray:
        points = shift * np.float32(np.exp(-offset))
        points += at_infinity
        points[:2] /= np.maximum(points[2], 1e-3, out=points[2])
        return points[:2]

    # Pixels per unit of log depth, at each pixel in each neighbour that sees it.
    seen, speeds = [], []
    for _, at_infinity, shift in views:
        here = where(at_infinity, shift, 0)
        seen.append(camera.contains(np.moveaxis(here, 0, -1), 1).astype(np.float32))
        speeds.append(seen[-1] * cv2.magnitude(*(where(at_infinity, shift, 0.01) - here)) / 0.01)
    step = min(
        STEP_PX / (float(np.percentile(np.mean(speeds, axis=0)[::2, ::2], 70)) + 1e-6), MAX_STEP
    )

    reach = STEPS[level]
    costs = np.empty((2 * reach + 1, *image.shape), np.float32)
    for i in range(len(costs)):
        total = np.zeros_like(image)
        for (other, at_infinity, shift), sees in zip(views, seen, strict=True):
            x, y = where(at_infinity, shift, (i - reach) * step)
            warped = cv2.remap(other, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            cv2.accumulateProduct(np.minimum(cv2.absdiff(warped, image), MAX_COST), sees, total)
        costs[i] = cv2.blur(total, (MATCH_WINDOW_PX, MATCH_WINDOW_PX))

    best = costs.argmin(axis=0)
    inner = np.clip(best, 1, len(costs) - 2)
    below, at, above = (np.take_along_axis(costs, inner[None] + i, 0)[0] for i in (-1, 0, 1))
    between = np.clip((below - above) / (2 * np.maximum(below - 2 * at + above, 1e-6)), -1, 1)
    distinct = 1 - (costs.min(axis=0) + 0.05) / (costs.mean(axis=0) + 0.05)
    confidence = np.clip((distinct - 0.1) / 0.3, 0, 1) ** 2
    return ((inner - reach + between) * step).astype(np.float32), confidence

"""Corners, and where they go from one image to another."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np

CORNERS = 700
PATCH_PX = 15
PYRAMID_LEVELS = 3
MIN_CORRELATION = 0.7
DESCRIPTOR_RATIO = 0.8
MIN_MATCHES = 12
SPECK_CONTRAST = 12.0  # how far a speck outshines its patch, in the patch's typical deviations
ENOUGH_CORNERS = 100


@dataclass(frozen=True)
class Tracks:
    """Landmark `ids` (N,) and their `pixels` (N, 2) in one image."""

    ids: np.ndarray
    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: np.ndarray) -> "Tracks":
        return Tracks(self.ids[which], self.pixels[which])

    def __add__(self, other: "Tracks") -> "Tracks":
        return Tracks(np.r_[self.ids, other.ids], np.r_[self.pixels, other.pixels])


NO_TRACKS = Tracks(np.zeros(0, np.int64), np.zeros((0, 2), np.float32))


def grey_levels(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)


def local_contrast(grey: np.ndarray, window_px: int, floor: float) -> np.ndarray:
    """Grey levels as deviations from their surroundings, which lamps and haze leave unchanged.

    Contrast under `floor` grey levels is not amplified.
    """
    window = (window_px, window_px)
    detail = grey - cv2.blur(grey, window)
    return detail / (cv2.blur(np.abs(detail), window) + floor)


class Band(Enum):
    """The details that flow follows, by how many of their windows span the image.

    Broad ones outlast blur and noise. Fine ones are hardly touched by the sun's caustics.
    """

    BROAD = 16
    FINE = 72


class TrackingImage:
    """A frame as the tracker sees it. Only the pixels that are `usable` (H, W) get corners."""

    def __init__(self, rgb: np.ndarray, usable: np.ndarray | None = None) -> None:
        self.usable = usable
        self.levels = cv2.GaussianBlur(grey_levels(rgb), (0, 0), 0.7)
        self._details: dict[Band, np.ndarray] = {}
        self._features: dict[Band, tuple[np.ndarray, np.ndarray | None]] = {}

    def details(self, band: Band) -> np.ndarray:
        """Local contrast (H, W) as uint8."""
        if band not in self._details:
            window_px = max(max(self.levels.shape) // band.value | 1, 7)
            contrast = local_contrast(self.levels, window_px, 1)
            self._details[band] = np.clip(contrast * 32 + 128, 0, 255).astype(np.uint8)
        return self._details[band]

    def features(self, band: Band) -> tuple[np.ndarray, np.ndarray | None]:
        """SIFT positions (N, 2) and descriptors (N, 128)."""
        if band not in self._features:
            points, descriptors = cv2.SIFT.create(2000).detectAndCompute(self.details(band), None)
            self._features[band] = np.array([point.pt for point in points], np.float32), descriptors
        return self._features[band]


def detect(image: TrackingImage, taken: np.ndarray, band: Band = Band.BROAD) -> np.ndarray:
    """New corners (N, 2), spread over the image and clear of the pixels `taken` (M, 2)."""
    height, width = image.levels.shape
    wanted = CORNERS - len(taken)
    if wanted <= 0:
        return NO_TRACKS.pixels
    spacing = round(0.65 * (height * width / CORNERS) ** 0.5)
    free = np.zeros((height, width), np.uint8)
    border = PATCH_PX // 2 + 1
    free[border:-border, border:-border] = 255
    if image.usable is not None:
        free *= cv2.erode(image.usable.view(np.uint8), np.ones((PATCH_PX, PATCH_PX), np.uint8))
    for x, y in taken.round().astype(int).tolist():
        cv2.circle(free, (x, y), spacing, (0,), -1)
    corners = cv2.goodFeaturesToTrack(
        image.details(band), wanted, 0.03, spacing, mask=free, blockSize=7
    )
    if corners is None:
        return NO_TRACKS.pixels
    # A lone bright speck is the best corner there is, and is usually marine snow.
    corners = corners.reshape(-1, 2)
    patches = _patches(image.levels, corners)
    patches -= np.median(patches, axis=1, keepdims=True)
    rough = patches.max(axis=1) < SPECK_CONTRAST * np.median(np.abs(patches), axis=1)
    return corners[rough] if len(taken) + rough.sum() >= ENOUGH_CORNERS else corners


def follow(
    source: np.ndarray,
    pixels: np.ndarray,
    target: np.ndarray,
    target_from_source: np.ndarray,
    guess: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where `pixels` (N, 2) of `source` are in `target`, and the places of those found.

    Both are `details` of one band. The source is first warped by the homography
    `target_from_source`, so that patches are compared at the same size and angle. The search starts
    at `guess` (N, 2).
    """
    height, width = target.shape
    warped = cv2.warpPerspective(
        source, target_from_source, (width, height), flags=cv2.INTER_CUBIC, borderValue=(128,)
    )
    start = warp_pixels(target_from_source, pixels)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        warped,
        target,
        start,
        guess.astype(np.float32),
        winSize=(PATCH_PX, PATCH_PX),
        maxLevel=PYRAMID_LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.01),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    margin = PATCH_PX // 2
    both = np.hstack([start, found])
    inside = ((both >= margin) & (both < np.tile([width, height], 2) - 1 - margin)).all(axis=1)
    alike = (_patches(warped, start) * _patches(target, found)).sum(axis=1) > MIN_CORRELATION
    return found, np.flatnonzero(status.ravel().astype(bool) & inside & alike)


def match_images(source: TrackingImage, target: TrackingImage, band: Band) -> np.ndarray | None:
    """The homography target-from-source by descriptors, for frames too far apart for flow."""
    source_px, source_codes = source.features(band)
    target_px, target_codes = target.features(band)
    if source_codes is None or target_codes is None or len(target_codes) < MIN_MATCHES:
        return None
    pairs = cv2.BFMatcher().knnMatch(source_codes, target_codes, k=2)
    matches = [best for best, second in pairs if best.distance < DESCRIPTOR_RATIO * second.distance]
    if len(matches) < MIN_MATCHES:
        return None
    homography, inliers = cv2.findHomography(
        source_px[[match.queryIdx for match in matches]],
        target_px[[match.trainIdx for match in matches]],
        cv2.RANSAC,
        0.015 * max(source.levels.shape),  # wide, because relief does not follow a homography
    )
    return homography if homography is not None and inliers.sum() >= MIN_MATCHES else None


def fit_homography(source_px: np.ndarray, target_px: np.ndarray) -> np.ndarray:
    """The least-squares target-from-source for sound matches; the identity if there is none."""
    homography, _ = cv2.findHomography(source_px, target_px)
    return np.eye(3) if homography is None else homography


def warp_pixels(homography: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(pixels[None].astype(np.float32), homography)[0]


_OFFSETS = (np.indices((PATCH_PX, PATCH_PX)).reshape(2, -1).T - PATCH_PX // 2).astype(np.float32)


def _patches(grey: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Patches (N, PATCH_PX²) with zero mean and unit length."""
    at = centres[:, None] + _OFFSETS
    patches = cv2.remap(grey, at[..., 0], at[..., 1], cv2.INTER_LINEAR).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6)

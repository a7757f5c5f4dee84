"""Corners, and where they go from one image to another."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from wat3r_core.tracking.patches import Patches
from wat3r_core.tracking.specks import without_specks
from wat3r_core.tracking.texture import Texture

CORNERS = 700
PATCH_PX = 16  # OpenCV follows a multiple of 8 twice as fast
PYRAMID_LEVELS = 3
MIN_CORRELATION = 0.7
DESCRIPTOR_RATIO = 0.8
MIN_MATCHES = 12
RELIEF_NEIGHBOURS = 5
MIN_CORNER_QUALITY = 0.005  # of the best corner: dim ground counts beside a lit rock
SPECK_PEAK = 0.3  # in a patch of unit length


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


def local_contrast(
    grey: np.ndarray, window_px: int, floor: float, usable: np.ndarray | None = None
) -> np.ndarray:
    """Grey levels as deviations from their surroundings, which lamps and haze leave unchanged.

    Contrast under `floor` grey levels is not amplified. Pixels that are not `usable` have none,
    and do not count as surroundings.
    """
    window = (window_px, window_px)
    if usable is None:
        detail = grey - cv2.blur(grey, window)
        return detail / (cv2.blur(np.abs(detail), window) + floor)
    weight = usable.astype(np.float32)
    share = cv2.blur(weight, window) + 1e-4
    detail = (grey - cv2.blur(grey * weight, window) / share) * weight
    return detail / (cv2.blur(np.abs(detail), window) / share + floor)


class Band(Enum):
    """The details that flow follows: how many of their windows span the image, and their blur (px).

    Broad ones outlast blur. Fine ones are hardly touched by the sun's caustics. Faint ones are
    smoothed until they stand out of the noise.
    """

    BROAD = 16, 0.7
    FINE = 72, 0.7
    FAINT = 16, 1.2


class TrackingImage:
    """A frame as the tracker sees it: without marine snow, and blank where not `usable` (H, W)."""

    def __init__(self, rgb: np.ndarray, usable: np.ndarray | None = None) -> None:
        self.levels = without_specks(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        self.usable = usable
        self._details: dict[Band, np.ndarray] = {}
        self._features: dict[Band, tuple[np.ndarray, np.ndarray | None]] = {}

    @cached_property
    def trackable(self) -> np.ndarray:
        """Where (H, W) a whole patch is usable, as uint8."""
        usable = np.ones_like(self.levels) if self.usable is None else self.usable.view(np.uint8)
        patch = np.ones((PATCH_PX + 1, PATCH_PX + 1), np.uint8)
        return cv2.erode(usable, patch, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))

    @cached_property
    def texture(self) -> Texture:
        return Texture.of(self.levels, self.usable)

    @property
    def broad_band(self) -> Band:
        return Band.FAINT if self.texture.is_faint else Band.BROAD

    def can_track(self, pixels: np.ndarray) -> np.ndarray:
        """Which `pixels` (N, 2) are `trackable`. Those outside the image are not."""
        x, y = np.clip(np.nan_to_num(pixels) + 0.5, 0, np.array(self.levels.shape[::-1]) - 1).T
        return self.trackable[y.astype(int), x.astype(int)] > 0

    def details(self, band: Band) -> np.ndarray:
        """Local contrast (H, W) as uint8."""
        if band not in self._details:
            windows, blur_px = band.value
            levels = cv2.GaussianBlur(self.levels.astype(np.float32), (0, 0), blur_px)
            window_px = max(max(levels.shape) // windows | 1, 7)
            contrast = local_contrast(levels, window_px, 1, self.usable)
            self._details[band] = cv2.convertScaleAbs(np.maximum(contrast, -4), None, 32, 128)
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
    near_texture = cv2.dilate(image.texture.where.view(np.uint8), np.ones((5, 5), np.uint8))
    free = image.trackable & cv2.resize(near_texture, (width, height))
    for x, y in taken.round().astype(int).tolist():
        cv2.circle(free, (x, y), spacing, (0,), -1)
    corners = cv2.goodFeaturesToTrack(
        image.details(band), wanted, MIN_CORNER_QUALITY, spacing, mask=free, blockSize=7
    )
    if corners is None:
        return NO_TRACKS.pixels
    # A speck too faint to be painted over still makes a patch with a single peak.
    corners = corners.reshape(-1, 2)
    return corners[Patches.cut(image.levels, corners).looks.max(axis=1) < SPECK_PEAK]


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
    warped = cv2.warpPerspective(source, target_from_source, (width, height), borderValue=(128,))
    start = warp_pixels(target_from_source, pixels)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        warped,
        target,
        start,
        guess.astype(np.float32),
        winSize=(PATCH_PX, PATCH_PX),
        maxLevel=PYRAMID_LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    margin = PATCH_PX // 2 - 1
    both = np.hstack([start, found])
    inside = ((both >= margin) & (both < np.tile([width, height], 2) - 1 - margin)).all(axis=1)
    before, after = Patches.cut(warped, start).looks, Patches.cut(target, found).looks
    alike = np.einsum("np,np->n", before, after) > MIN_CORRELATION
    return found, np.flatnonzero(status.ravel().astype(bool) & inside & alike)


def match_images(source: TrackingImage, target: TrackingImage, band: Band) -> np.ndarray | None:
    """The homography target-from-source by descriptors, for frames too far apart for flow."""
    source_px, target_px = _feature_pairs(source, target, band)
    if len(source_px) < MIN_MATCHES:
        return None
    tolerance_px = 0.015 * max(source.levels.shape)  # wide: relief does not follow a homography
    homography, inliers = cv2.findHomography(source_px, target_px, cv2.RANSAC, tolerance_px)
    return homography if homography is not None and inliers.sum() >= MIN_MATCHES else None


def relief_shifts(
    source: TrackingImage, target: TrackingImage, band: Band, warp: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    """How far (N, 2) the descriptors around `pixels` (N, 2) land from where `warp` puts them.

    Between far-apart views, a pipe and the ground under it part further than flow can search.
    """
    source_px, target_px = _feature_pairs(source, target, band)
    _, nearest = KDTree(source_px).query(pixels, k=RELIEF_NEIGHBOURS)
    return np.median((target_px - warp_pixels(warp, source_px))[nearest], axis=1)


def rival_features(
    source: TrackingImage, target: TrackingImage, band: Band
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's position (M, 2), its two best matches' (M, 2, 2), and if the best is clear."""
    source_px, source_codes = source.features(band)
    target_px, target_codes = target.features(band)
    if source_codes is None or target_codes is None:
        return NO_TRACKS.pixels, np.zeros((0, 2, 2), np.float32), np.zeros(0, bool)
    # SIFT's descriptors have one length, so the nearest has the largest dot product.
    likeness = source_codes @ target_codes.T
    best = likeness.argmax(axis=1)
    likeness[np.arange(len(likeness)), best] = 0
    rivals = np.column_stack([best, likeness.argmax(axis=1)])
    nearest, second = np.linalg.norm(source_codes[:, None] - target_codes[rivals], axis=2).T
    return source_px, target_px[rivals], nearest < DESCRIPTOR_RATIO * second


def _feature_pairs(
    source: TrackingImage, target: TrackingImage, band: Band
) -> tuple[np.ndarray, np.ndarray]:
    """The positions (M, 2) in each image of the features that match with no close rival."""
    source_px, rivals_px, distinct = rival_features(source, target, band)
    return source_px[distinct], rivals_px[distinct, 0]


def fit_homography(source_px: np.ndarray, target_px: np.ndarray) -> np.ndarray:
    """The least-squares target-from-source for sound matches; the identity if there is none."""
    homography, _ = cv2.findHomography(source_px, target_px)
    return np.eye(3) if homography is None else homography


def warp_pixels(homography: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(pixels[None].astype(np.float32), homography)[0]

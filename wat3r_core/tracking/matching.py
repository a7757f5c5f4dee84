"""Finds the landmarks of the last tracked frame in a new one, and the pose that explains them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert, rotate
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import Band, TrackingImage, Tracks
from wat3r_core.tracking.locate import Located, locate, two_view_starts
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap

MIN_INLIERS = 20
MIN_INLIER_SHARE = 0.5
MIN_SPREAD = 0.06  # of the inliers in their narrowest direction, in shorter sides of the image
GOOD_INLIER_SHARE = 0.8
GOOD_SURVIVAL = 0.6  # of the tracks that should still be in view
STILL_PX = 0.5
TRAVELLED_PX = 2.0
HOVER_COVER = 0.25  # of the GRID × GRID cells of the image
GRID = 14


@dataclass(frozen=True)
class Lead:
    """The last tracked frame. Patches come from its keyframe, so they do not drift in between.

    `keyframe_pixels` (N, 2) are where the sighting's tracks were in that keyframe. The (3, 3)
    homographies and `previous_from_camera` predict the next frame.
    """

    sighting: Sighting
    image: TrackingImage
    keyframe_image: TrackingImage
    keyframe_pixels: np.ndarray
    image_from_keyframe: np.ndarray
    image_from_previous: np.ndarray
    previous_from_camera: np.ndarray
    band: Band = Band.BROAD

    @classmethod
    def at(cls, keyframe: Keyframe, image: TrackingImage) -> "Lead":
        sighting = Sighting(keyframe.stamp_ns, keyframe, np.eye(4), keyframe.tracks)
        return cls(sighting, image, image, keyframe.tracks.pixels, np.eye(3), np.eye(3), np.eye(4))


@dataclass(frozen=True)
class Match:
    """The lead's tracks at the places `found` (M,), as `tracks` of the new frame."""

    found: np.ndarray
    tracks: Tracks
    located: Located
    band: Band

    @property
    def inliers(self) -> Tracks:
        return self.tracks[self.located.inliers]

    @property
    def is_clear(self) -> bool:
        return bool(self.located.inliers.mean() >= GOOD_INLIER_SHARE)

    @property
    def kept(self) -> np.ndarray:
        """The places of the inliers among the lead's tracks."""
        return self.found[self.located.inliers]


def find_match(
    sparse_map: SparseMap, lead: Lead, image: TrackingImage, *, thorough: bool
) -> Match | None:
    """Stay with the lead's band while it works. Only a `thorough` search tries the other."""
    if len(lead.sighting.tracks) < MIN_INLIERS:
        return None
    match = _match_in_band(sparse_map, lead, image, lead.band, thorough)
    if not thorough or (match and match.is_clear):
        return match
    band = Band.FINE if lead.band is Band.BROAD else Band.BROAD
    matches = filter(None, (match, _match_in_band(sparse_map, lead, image, band, thorough)))
    return max(matches, key=lambda each: (each.is_clear, len(each.kept)), default=None)


def _match_in_band(
    sparse_map: SparseMap, lead: Lead, image: TrackingImage, band: Band, thorough: bool
) -> Match | None:
    """Try each guess of the motion until one is good.

    Geometry is the judge: on tiles or sand ripples, flow finds good patches in the wrong places.
    """
    last, best = lead.sighting, None
    source, target = lead.keyframe_image.details(band), image.details(band)
    landmarks = sparse_map.landmarks[last.tracks.ids]
    # Corners that were just detected may be noise or marine snow. Their loss means little.
    proven = landmarks["anchor"] != last.keyframe.index
    if last.stamp_ns != last.keyframe.stamp_ns or not proven.any():
        proven[:] = True

    start = last.keyframe.to_map(last.keyframe_from_camera @ lead.previous_from_camera)
    for motion in _motions(lead, image, band, thorough):
        guess = flow.warp_pixels(motion, last.tracks.pixels)
        warp = motion @ lead.image_from_keyframe
        pixels, found = flow.follow(source, lead.keyframe_pixels, target, warp, guess)
        found = found[_off_overlay(sparse_map.camera, landmarks["pixel"][found], pixels[found])]
        if len(found) < MIN_INLIERS:
            continue
        tracks = Tracks(last.tracks.ids, pixels)[found]
        rays = sparse_map.rays(tracks.ids)
        match = Match(found, tracks, locate(sparse_map.camera, rays, tracks.pixels, start), band)
        if not match.is_clear:
            match = reconsidered(sparse_map, last.keyframe, match)
        if _is_sound(sparse_map.camera, match) and (not best or len(match.kept) > len(best.kept)):
            best = match
            in_view = proven & sparse_map.camera.contains(guess, flow.PATCH_PX / 2)
            needed = max(GOOD_SURVIVAL * in_view.sum(), GOOD_INLIER_SHARE * proven[found].sum())
            if proven[match.kept].sum() >= needed:
                break
    return best


def reconsidered(sparse_map: SparseMap, keyframe: Keyframe, match: Match) -> Match:
    """The match, with the best pose that two-view geometry against `keyframe` leads to."""
    camera, rays, pixels = sparse_map.camera, sparse_map.rays(match.tracks.ids), match.tracks.pixels
    starts = two_view_starts(camera, rays, pixels, keyframe.map_from_camera)
    candidates = [match.located, *(locate(camera, rays, pixels, start) for start in starts)]
    return replace(match, located=min(candidates, key=lambda located: located.cost))


def parallax_px(sparse_map: SparseMap, lead: Lead, match: Match) -> float:
    """How far the nearer corners have moved since the keyframe, other than by turning."""
    camera, keyframe = sparse_map.camera, lead.sighting.keyframe
    camera_from_keyframe = invert(match.located.map_from_camera) @ keyframe.map_from_camera
    turned = rotate(camera_from_keyframe, camera.rays(lead.keyframe_pixels[match.kept]))
    moved_px = np.linalg.norm(camera.project(turned) - match.inliers.pixels, axis=1)
    return float(np.percentile(moved_px, 70))


def _motions(lead: Lead, image: TrackingImage, band: Band, thorough: bool) -> Iterator[np.ndarray]:
    """Homographies image-from-lead, ever costlier: the last motion again, none, by descriptors."""
    yield lead.image_from_previous
    if not np.array_equal(lead.image_from_previous, np.eye(3)):
        yield np.eye(3)
    if thorough and (matched := flow.match_images(lead.image, image, band)) is not None:
        yield matched


def _off_overlay(camera: Camera, first_pixels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Which tracks (N,) are not on something fixed in the image, such as burnt-in text.

    In silt those would pass for a hover. But a true hover keeps tracks near where they were first
    seen over much of the image, and otherwise plenty of them have travelled.
    """
    moved_px = np.linalg.norm(pixels - first_pixels, axis=1)
    stayed = moved_px < TRAVELLED_PX
    cells = (pixels[stayed] * GRID / (camera.width, camera.height)).astype(int) @ (1, GRID)
    if len(np.unique(cells)) > HOVER_COVER * GRID**2:
        return np.ones_like(stayed)
    return (moved_px > STILL_PX) & (np.sum(~stayed) >= MIN_INLIERS)


def _is_sound(camera: Camera, match: Match) -> bool:
    """Enough inliers, and not all in a corner or a row, where many poses fit them."""
    if len(match.kept) < max(MIN_INLIERS, MIN_INLIER_SHARE * len(match.tracks)):
        return False
    narrowest = np.linalg.eigvalsh(np.cov(match.inliers.pixels.T))[0]
    return bool(narrowest > (MIN_SPREAD * min(camera.width, camera.height)) ** 2)

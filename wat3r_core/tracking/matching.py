"""Finds the landmarks of the last tracked frame in a new one, and the pose that explains them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wat3r_core.geometry import invert, rotate
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import TrackingImage, Tracks
from wat3r_core.tracking.locate import Located, locate, two_view_starts
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap

MIN_INLIERS = 20
MIN_INLIER_SHARE = 0.5
MIN_SPREAD = 0.05  # of the inliers across their narrowest direction, as a share of the image's side
GOOD_INLIER_SHARE = 0.8
GOOD_SURVIVAL = 0.6  # of the tracks that should still be in view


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
    """Try ever costlier guesses of the motion, with descriptors last and only if `thorough`.

    Geometry is the judge: on tiles or sand ripples, flow finds good patches in the wrong places.
    """
    last, best = lead.sighting, None
    if len(last.tracks) < MIN_INLIERS:
        return None
    # Corners that were just detected may be noise or marine snow. Their loss means little.
    proven = sparse_map.landmarks["anchor"][last.tracks.ids] != last.keyframe.index
    if last.stamp_ns != last.keyframe.stamp_ns or not proven.any():
        proven[:] = True

    for motion in _motions(lead, image, thorough):
        guess = flow.warp_pixels(motion, last.tracks.pixels)
        warp = motion @ lead.image_from_keyframe
        pixels, found = flow.follow(lead.keyframe_image, lead.keyframe_pixels, image, warp, guess)
        if len(found) < MIN_INLIERS:
            continue
        tracks = Tracks(last.tracks.ids, pixels)[found]
        start = last.keyframe.to_map(last.keyframe_from_camera @ lead.previous_from_camera)
        rays = sparse_map.rays(tracks.ids)
        match = Match(found, tracks, locate(sparse_map.camera, rays, tracks.pixels, start))
        if not match.is_clear:
            match = reconsidered(sparse_map, last.keyframe, match)
        if _is_sound(sparse_map, match) and (not best or len(match.kept) > len(best.kept)):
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
    return Match(match.found, match.tracks, min(candidates, key=lambda located: located.cost))


def parallax_px(sparse_map: SparseMap, lead: Lead, match: Match) -> float:
    """How far the nearer corners have moved since the keyframe, other than by turning."""
    camera, keyframe = sparse_map.camera, lead.sighting.keyframe
    camera_from_keyframe = invert(match.located.map_from_camera) @ keyframe.map_from_camera
    turned = rotate(camera_from_keyframe, camera.rays(lead.keyframe_pixels[match.kept]))
    moved_px = np.linalg.norm(camera.project(turned) - match.inliers.pixels, axis=1)
    return float(np.percentile(moved_px, 70))


def _motions(lead: Lead, image: TrackingImage, thorough: bool) -> Iterator[np.ndarray]:
    yield lead.image_from_previous
    if not np.array_equal(lead.image_from_previous, np.eye(3)):
        yield np.eye(3)
    if thorough and (matched := flow.match_images(lead.image, image)) is not None:
        yield matched


def _is_sound(sparse_map: SparseMap, match: Match) -> bool:
    """Enough inliers, and not all in a corner or a row, as burnt-in text would be."""
    if len(match.kept) < max(MIN_INLIERS, MIN_INLIER_SHARE * len(match.tracks)):
        return False
    narrowest = np.linalg.eigvalsh(np.cov(match.inliers.pixels.T))[0]
    return bool(narrowest > (MIN_SPREAD * sparse_map.camera.longest_side) ** 2)

"""Finds the landmarks of the last tracked frame in a new one, and the pose that explains them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import angle_rad, invert
from wat3r_core.spreads import narrowest_variance
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import Band, TrackingImage, Tracks
from wat3r_core.tracking.locate import Located, locate, two_view_starts
from wat3r_core.tracking.references import Lead, Momentum
from wat3r_core.tracking.sparse_map import TRIANGULATED_SPREAD, Keyframe, Sighting, SparseMap

MIN_INLIERS = 20
MIN_INLIER_SHARE = 0.5
MIN_SPREAD = 0.06  # of the inliers in their narrowest direction, in shorter sides of the image
MAX_TURN_SIGMA_RAD = np.radians(0.25)
GOOD_INLIER_SHARE = 0.8
FLAWLESS_SHARE = 0.93
GOOD_SURVIVAL = 0.6  # of the tracks that should still be in view
MIN_MEASURED, WELL_MEASURED = 6, 60  # triangulated landmarks
MIN_STEP, MAX_STEP = 0.01, 0.2  # of a cruising camera, in scene depths a frame
STILL_PX = 0.5
TRAVELLED_PX = 2.0
HOVER_COVER = 0.25  # of the GRID × GRID cells of the image
GRID = 14


@dataclass(frozen=True)
class Match:
    """The reference's tracks at the places `found` (M,), as `tracks` of the new frame.

    Its `judges` (M,) are those that have earned most trust. The others may be on a fish.
    """

    found: np.ndarray
    judges: np.ndarray
    tracks: Tracks
    located: Located
    band: Band

    @property
    def inliers(self) -> Tracks:
        return self.tracks[self.located.inliers]

    @property
    def inlier_share(self) -> float:
        return float(self.located.inliers[self.judges].mean())

    @property
    def is_clear(self) -> bool:
        return self.inlier_share >= GOOD_INLIER_SHARE

    @property
    def kept(self) -> np.ndarray:
        """The places of the inliers among the reference's tracks."""
        return self.found[self.located.inliers]


def find_match(
    sparse_map: SparseMap, lead: Lead, image: TrackingImage, *, thorough: bool
) -> Match | None:
    """Stay with the lead's band while it works. Only a `thorough` search tries the other."""
    if lead.live.sum() < MIN_INLIERS:
        return None
    match = _match_in_band(sparse_map, lead, image, lead.momentum.band, thorough)
    if match and match.inlier_share >= FLAWLESS_SHARE:
        return match
    if not image.texture.is_ground:  # with a free depth each, a few fish fit some pose fairly well
        return None
    if not thorough or (match and match.is_clear):
        return match
    band = image.broad_band if lead.momentum.band is Band.FINE else Band.FINE
    matches = filter(None, (match, _match_in_band(sparse_map, lead, image, band, thorough)))
    return max(matches, key=lambda each: (each.is_clear, len(each.kept)), default=None)


def led_by(
    sparse_map: SparseMap, last: Lead, match: Match, stamp_ns: int, image: TrackingImage
) -> Lead:
    """The lead that follows `last`, at the frame of the `match`."""
    reference, tracks = last.reference, match.inliers
    map_from_camera = match.located.map_from_camera
    relative = reference.keyframe.to_relative(map_from_camera)
    pixels = reference.expected_pixels(sparse_map, map_from_camera)
    live = np.zeros_like(last.live)
    pixels[match.kept], live[match.kept] = tracks.pixels, True
    image_from_keyframe, image_from_last = (
        flow.fit_homography(before[live], tracks.pixels)
        for before in (reference.tracks.pixels, last.pixels)
    )
    last_from_camera = invert(last.sighting.keyframe_from_camera) @ relative
    momentum = Momentum(image_from_last, last_from_camera, match.band)
    sighting = Sighting(stamp_ns, reference.keyframe, relative, tracks)
    return Lead(sighting, image, reference, pixels, live, image_from_keyframe, momentum)


def _match_in_band(
    sparse_map: SparseMap, lead: Lead, image: TrackingImage, band: Band, thorough: bool
) -> Match | None:
    """Try each guess of the motion until one is good.

    Geometry is the judge: on tiles or sand ripples, flow finds good patches in the wrong places.
    """
    last, reference, camera, best = lead.sighting, lead.reference, sparse_map.camera, None
    source, target = reference.image.details(band), image.details(band)
    landmarks = sparse_map.landmarks[reference.tracks.ids]
    # Corners that were just detected may be noise or fish. Their loss means little.
    proven = landmarks["anchor"] != last.keyframe.index
    if not lead.is_keyframe or not proven.any():
        proven = lead.live

    # Far-apart stills share too few triangulated landmarks to be judged by those alone.
    measured = landmarks["spread"] < TRIANGULATED_SPREAD
    is_video = np.linalg.norm(lead.momentum.previous_from_camera[:3, 3]) < MAX_STEP

    start = last.keyframe.to_map(last.keyframe_from_camera @ lead.momentum.previous_from_camera)
    for motion, guess in _guesses(lead, image, band, thorough):
        sought = np.flatnonzero(camera.contains(guess))
        if len(sought) < MIN_INLIERS:
            continue
        warp = motion @ lead.image_from_keyframe
        pixels, at = flow.follow(
            source, reference.tracks.pixels[sought], target, warp, guess[sought]
        )
        at = at[image.can_track(pixels[at])]
        at = at[_off_overlay(camera, landmarks[sought[at]], pixels[at])]
        found = sought[at]
        well_measured = is_video and (measured & lead.live)[sought].sum() >= WELL_MEASURED
        judges = (measured if well_measured else lead.live)[found]
        if judges.sum() < MIN_INLIERS:
            continue
        tracks = Tracks(reference.tracks.ids[found], pixels[at])
        located = locate(camera, sparse_map.rays(tracks.ids), tracks.pixels, start, judges)
        match = Match(found, judges, tracks, located, band)
        if not match.is_clear:
            match = reconsidered(sparse_map, last.keyframe, match)
        is_sound = _is_sound(image, match) and _keeps_unit(sparse_map, lead, match)
        if is_sound and (not best or len(match.kept) > len(best.kept)):
            best = match
            in_view = proven & image.can_track(guess)
            needed = max(GOOD_SURVIVAL * in_view.sum(), GOOD_INLIER_SHARE * proven[found].sum())
            if proven[match.kept].sum() >= needed:
                break
    return best


def reconsidered(sparse_map: SparseMap, keyframe: Keyframe, match: Match) -> Match:
    """The match, with the best pose that two-view geometry against `keyframe` leads to."""
    camera, rays, pixels = sparse_map.camera, sparse_map.rays(match.tracks.ids), match.tracks.pixels
    starts = two_view_starts(camera, rays, pixels, keyframe.map_from_camera)
    candidates = [
        match.located,
        *(locate(camera, rays, pixels, start, match.judges) for start in starts),
    ]
    return replace(match, located=min(candidates, key=lambda located: located.cost))


def _guesses(
    lead: Lead, image: TrackingImage, band: Band, thorough: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Homographies image-from-lead, each with where (N, 2) to look for the tracks.

    They are ever costlier: the last motion again, none, by descriptors, and those with relief.
    """
    again = lead.momentum.image_from_previous
    yield again, flow.warp_pixels(again, lead.pixels)
    if not np.array_equal(again, np.eye(3)):
        yield np.eye(3), lead.pixels
    if not (thorough and image.texture.is_ground):
        return
    if (matched := flow.match_images(lead.image, image, band)) is not None:
        guess = flow.warp_pixels(matched, lead.pixels)
        yield matched, guess
        yield matched, guess + flow.relief_shifts(lead.image, image, band, matched, lead.pixels)


def _off_overlay(camera: Camera, landmarks: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Which tracks (N,) are not on something fixed in the image, such as burnt-in text.

    In silt those would pass for a hover. But a true hover keeps tracks near where they were first
    seen over much of the image, and otherwise plenty of them have travelled.
    """
    moved_px = np.linalg.norm(pixels - landmarks["pixel"], axis=1)
    stayed = moved_px < TRAVELLED_PX
    cells = (pixels[stayed] * GRID / (camera.width, camera.height)).astype(int) @ (1, GRID)
    if len(np.unique(cells)) > HOVER_COVER * GRID**2:
        return np.ones_like(stayed)
    travelled = (moved_px > STILL_PX) & (np.sum(~stayed) >= MIN_INLIERS)
    return travelled | (landmarks["spread"] < TRIANGULATED_SPREAD)


def _is_sound(image: TrackingImage, match: Match) -> bool:
    """Enough inliers, and not all in a corner or a row, where many poses fit them."""
    if len(match.kept) < MIN_INLIERS or match.inlier_share < MIN_INLIER_SHARE:
        return False
    # Faint patches err by more than their count suggests, so a loose pose is soon a wrong one.
    if match.located.turn_sigma_rad > MAX_TURN_SIGMA_RAD and image.texture.is_faint:
        return False
    narrowest = narrowest_variance(match.inliers.pixels)
    return bool(narrowest > (MIN_SPREAD * min(image.levels.shape)) ** 2)


def _keeps_unit(sparse_map: SparseMap, lead: Lead, match: Match) -> bool:
    """Whether something of known depth is left to measure the step by.

    Past the edge of a rock in murk there is not, and the guessed depths would shrink the map.
    Turns on the spot and far-apart stills often have none either, but there the guesses are fair.
    """
    step = lead.momentum.previous_from_camera
    is_cruising = max(MIN_STEP, float(angle_rad(step))) < np.linalg.norm(step[:3, 3]) < MAX_STEP
    return (
        not is_cruising
        or len(sparse_map.triangulated(match.inliers)) >= MIN_MEASURED
        or len(sparse_map.triangulated(lead.sighting.tracks)) < MIN_INLIERS
    )

"""Follows the sparse map from frame to frame, and picks the keyframes that extend it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.geometry import invert, rigid
from wat3r_core.settings import Settings
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import TrackingImage
from wat3r_core.tracking.matching import (
    MIN_INLIERS,
    Lead,
    Match,
    find_match,
    parallax_px,
    reconsidered,
)
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap
from wat3r_core.tracking.structure import holds_structure

KEYFRAME_SURVIVAL = 0.6  # of its view, and of the tracks of the first frame after it

# The map's x is where the first camera looks, and its z is up in that camera's image (REP 103).
MAP_FROM_FIRST_CAMERA = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


@dataclass(frozen=True)
class Tracked:
    """What a frame gave. A `keyframe` with no `sighting` starts a segment of its own."""

    sighting: Sighting | None = None
    keyframe: Keyframe | None = None
    blank: bool = False


class Tracker:
    """While lost it looks both for the last tracked frame and for the newest segment's start."""

    def __init__(
        self, sparse_map: SparseMap, settings: Settings, mask: np.ndarray | None = None
    ) -> None:
        self._map, self._mask = sparse_map, mask
        self._parallax_px = settings.keyframe_parallax * sparse_map.camera.longest_side
        self._interval_ns = round(settings.keyframe_interval * NS_PER_S)
        self._lead: Lead | None = None
        self._fresh_start: Lead | None = None
        self._previous_ns: int | None = None
        self._searched_ns: int | None = None
        self._first_survivors = 0

    def track(self, frame: Frame) -> Tracked:
        image = TrackingImage(frame.rgb, self._mask)
        due = self._searched_ns is None or frame.stamp_ns - self._searched_ns >= self._interval_ns
        previous_ns, self._previous_ns = self._previous_ns, frame.stamp_ns
        for lead in filter(None, (self._lead, self._fresh_start)):
            # Descriptors are slow: they get the frame after a lead, then one a keyframe interval.
            follows = lead.sighting.stamp_ns == previous_ns
            match = find_match(self._map, lead, image, thorough=due or follows)
            # The camera may have gone anywhere while lost, and seabeds look alike.
            if match and (match.is_clear or follows):
                self._fresh_start, self._searched_ns = None, frame.stamp_ns
                return self._advance(lead, match, frame.stamp_ns, image)

        blank = not holds_structure(frame.rgb)
        if not due:
            return Tracked(blank=blank)
        self._searched_ns = frame.stamp_ns
        if blank:
            return Tracked(blank=True)
        return Tracked(keyframe=self._start_segment(frame.stamp_ns, image))

    def _advance(self, lead: Lead, match: Match, stamp_ns: int, image: TrackingImage) -> Tracked:
        last, keyframe = lead.sighting, lead.sighting.keyframe
        if last.stamp_ns == keyframe.stamp_ns:
            self._first_survivors = len(match.kept)
        image_from_keyframe = flow.fit_homography(
            lead.keyframe_pixels[match.kept], match.inliers.pixels
        )
        corners = flow.warp_pixels(image_from_keyframe, keyframe.tracks.pixels)
        needs_keyframe = (
            len(match.kept) < KEYFRAME_SURVIVAL * self._first_survivors
            or parallax_px(self._map, lead, match) > self._parallax_px
            or self._map.camera.contains(corners).mean() < KEYFRAME_SURVIVAL
        )
        # A pose that rests on guessed depths is about to triangulate the real ones, so it gets a
        # second look. An unclear match has had that already.
        if (
            needs_keyframe
            and match.is_clear
            and len(self._map.triangulated(match.tracks)) < 2 * MIN_INLIERS
        ):
            other = reconsidered(self._map, keyframe, match)
            match = other if len(other.kept) >= MIN_INLIERS else match

        tracks, relative = match.inliers, keyframe.to_relative(match.located.map_from_camera)
        self._lead = Lead(
            Sighting(stamp_ns, keyframe, relative, tracks),
            image,
            lead.keyframe_image,
            lead.keyframe_pixels[match.kept],
            image_from_keyframe,
            flow.fit_homography(last.tracks.pixels[match.kept], tracks.pixels),
            invert(last.keyframe_from_camera) @ relative,
            match.band,
        )
        if not needs_keyframe:
            return Tracked(self._lead.sighting)
        self._lead = self._extend_segment(self._lead, match)
        return Tracked(self._lead.sighting, self._lead.sighting.keyframe)

    def _extend_segment(self, lead: Lead, match: Match) -> Lead:
        """Make the lead's frame a keyframe. New corners take the depth of their neighbours."""
        tracks, located = match.inliers, match.located
        self._map.landmarks["inverse_depth"][tracks.ids] = located.inverse_depths[located.inliers]
        depths = self._map.rays(tracks.ids).depths_from(located.map_from_camera)
        keyframe = self._map.add_keyframe(
            lead.sighting.stamp_ns,
            lead.sighting.keyframe.segment,
            located.map_from_camera,
            float(np.median(depths)),
        )
        corners = flow.detect(lead.image, tracks.pixels, lead.band)
        _, nearest = KDTree(tracks.pixels).query(corners, k=5)
        guesses = np.median(depths[nearest], axis=1)
        keyframe.tracks = tracks + self._map.add_landmarks(keyframe, corners, guesses)
        return replace(
            Lead.at(keyframe, lead.image),
            image_from_previous=lead.image_from_previous,
            previous_from_camera=lead.previous_from_camera,
            band=lead.band,
        )

    def _start_segment(self, stamp_ns: int, image: TrackingImage) -> Keyframe:
        """A keyframe that no track ties to the map. It is put where the camera was last seen."""
        last = self._lead.sighting if self._lead else None
        keyframe = self._map.add_keyframe(
            stamp_ns,
            None,
            last.map_from_camera if last else MAP_FROM_FIRST_CAMERA,
            last.keyframe.scene_depth if last else 1.0,
        )
        corners = flow.detect(image, flow.NO_TRACKS.pixels)
        guesses = np.full(len(corners), keyframe.scene_depth)
        keyframe.tracks = self._map.add_landmarks(keyframe, corners, guesses)
        self._fresh_start = Lead.at(keyframe, image)
        return keyframe

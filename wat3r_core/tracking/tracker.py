"""Follows the sparse map from frame to frame, and makes the keyframes that extend it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.geometry import rigid
from wat3r_core.settings import Settings
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import Band, TrackingImage, Tracks
from wat3r_core.tracking.matching import MIN_INLIERS, Match, find_match, led_by, reconsidered
from wat3r_core.tracking.overlay import Overlay, thumbnail
from wat3r_core.tracking.patches import Patches
from wat3r_core.tracking.references import Lead, Momentum, Reference
from wat3r_core.tracking.selection import Selection
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap

# The map's x is where the first camera looks, and its z is up in that camera's image (REP 103).
MAP_FROM_FIRST_CAMERA = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


@dataclass(frozen=True)
class Tracked:
    """What a frame gave. A `keyframe` with no `sighting` starts a segment of its own.

    A `sighting` may be of an earlier keyframe than the newest. A `blank` frame shows no ground.
    """

    sighting: Sighting | None = None
    keyframe: Keyframe | None = None
    blank: bool = False


class Tracker:
    """While lost it looks both for the last tracked frame and for the newest segment's start.

    It ignores the pixels where `mask` (H, W) is False, and those that it finds fixed in the image.
    """

    def __init__(
        self, sparse_map: SparseMap, settings: Settings, mask: np.ndarray | None = None
    ) -> None:
        self._map = sparse_map
        self._selection = Selection(sparse_map, settings.keyframe_parallax)
        self._overlay = Overlay()
        self._mask = self._usable = mask
        self._interval_ns = round(settings.keyframe_interval * NS_PER_S)
        self._lead: Lead | None = None
        self._fresh_start: Lead | None = None
        self._previous_ns: int | None = None
        self._searched_ns: int | None = None

    def track(self, frame: Frame) -> Iterator[Tracked]:
        """What the frame gives. A sighting comes first on its own, so that its pose can go out
        before the work of making it a keyframe. Take all before the next frame.
        """
        image = TrackingImage(frame.rgb, self._usable)
        due = self._searched_ns is None or frame.stamp_ns - self._searched_ns >= self._interval_ns
        previous_ns, self._previous_ns = self._previous_ns, frame.stamp_ns
        for lead in filter(None, (self._lead, self._fresh_start)):
            # Descriptors are slow: they get the frame after a lead, then one a keyframe interval.
            follows = lead.sighting.stamp_ns == previous_ns
            if not (follows or image.texture.is_ground):
                continue
            match = find_match(self._map, lead, image, thorough=due or follows)
            # The camera may have gone anywhere while lost, and seabeds look alike.
            if match and (match.is_clear or follows):
                self._fresh_start, self._searched_ns = None, frame.stamp_ns
                led = led_by(self._map, lead, match, frame.stamp_ns, image)
                yield Tracked(led.sighting)
                yield self._advance(lead, led, match, frame)
                return

        if not (due and image.texture.is_ground):
            yield Tracked(blank=not image.texture.is_ground)
            return
        self._searched_ns = frame.stamp_ns
        self._fresh_start = self._start_segment(frame, image)
        yield Tracked(keyframe=self._fresh_start.reference.keyframe)

    def _advance(self, last: Lead, lead: Lead, match: Match, frame: Frame) -> Tracked:
        if last.is_keyframe:
            self._selection.add(lead)
        if served := self._selection.served(lead):
            self._lead = served
            return Tracked(served.sighting)

        # A pose that rests on guessed depths is about to triangulate the real ones, so it gets a
        # second look. An unclear match has had that already.
        if match.is_clear and len(self._map.triangulated(match.tracks)) < 2 * MIN_INLIERS:
            other = reconsidered(self._map, last.sighting.keyframe, match)
            if len(other.kept) >= MIN_INLIERS:
                match, lead = other, led_by(self._map, last, other, frame.stamp_ns, lead.image)
        small = thumbnail(frame.rgb)
        self._learn_overlay(lead, small)
        self._lead = self._extend_segment(lead, match, small)
        return Tracked(self._lead.sighting, self._lead.sighting.keyframe)

    def _learn_overlay(self, lead: Lead, small: np.ndarray) -> None:
        before, size = lead.reference.thumbnail, lead.image.levels.shape[::-1]
        shrink = np.diag([1, 1, size[0] / small.shape[1]])
        motion = shrink @ lead.image_from_keyframe @ np.linalg.inv(shrink)
        moved = cv2.warpPerspective(
            before, motion, small.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
        )
        self._overlay.observe(small, before, moved)
        self._usable = self._mask
        if (fixed := self._overlay.fixed()) is not None:
            free = cv2.resize(fixed.view(np.uint8), size) == 0
            self._usable = free if self._mask is None else free & self._mask

    def _extend_segment(self, lead: Lead, match: Match, small: np.ndarray) -> Lead:
        """Make the lead's frame a keyframe. New corners take the depth of their neighbours."""
        tracks, located, image = match.inliers, match.located, lead.image
        self._map.landmarks["inverse_depth"][tracks.ids] = located.inverse_depths[located.inliers]
        recalled = self._selection.recalled(lead)
        ids = np.r_[tracks.ids, recalled.ids]
        depths = self._map.rays(ids).depths_from(located.map_from_camera)
        keyframe = self._map.add_keyframe(
            lead.sighting.stamp_ns,
            lead.sighting.keyframe.segment,
            located.map_from_camera,
            float(np.median(depths)),
        )
        fine = image.details(Band.FINE)
        known = lead.reference.patches[match.kept]
        known = known.carried(fine, lead.image_from_keyframe, tracks.pixels)
        known += Patches.cut(fine, recalled.pixels)
        band = Band.FINE if match.band is Band.FINE else image.broad_band
        corners = flow.detect(image, known.pixels, band)
        _, nearest = KDTree(known.pixels).query(corners, k=5)
        new = self._map.add_landmarks(keyframe, corners, np.median(depths[nearest], axis=1))
        keyframe.tracks = Tracks(ids, known.pixels) + new
        patches = known + Patches.cut(fine, corners)
        reference = Reference(keyframe, image, small, keyframe.tracks, patches)
        return Lead.at(reference, replace(lead.momentum, band=band))

    def _start_segment(self, frame: Frame, image: TrackingImage) -> Lead:
        """At a keyframe that no track ties to the map. It is put where the camera was last seen."""
        last = self._lead.sighting if self._lead else None
        keyframe = self._map.add_keyframe(
            frame.stamp_ns,
            None,
            last.map_from_camera if last else MAP_FROM_FIRST_CAMERA,
            last.keyframe.scene_depth if last else 1.0,
        )
        corners = flow.detect(image, flow.NO_TRACKS.pixels, image.broad_band)
        guesses = np.full(len(corners), keyframe.scene_depth)
        keyframe.tracks = self._map.add_landmarks(keyframe, corners, guesses)
        patches = Patches.cut(image.details(Band.FINE), corners)
        reference = Reference(keyframe, image, thumbnail(frame.rgb), keyframe.tracks, patches)
        return Lead.at(reference, Momentum.at_rest(image.broad_band))

"""Which keyframe serves a frame: the same one as before, an earlier one, or none yet."""

from collections import deque
from dataclasses import replace

import numpy as np

from wat3r_core.geometry import angle_rad, invert, rotate
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import NO_TRACKS, Tracks
from wat3r_core.tracking.matching import MIN_INLIERS, WELL_MEASURED, find_match, led_by
from wat3r_core.tracking.recall import recall
from wat3r_core.tracking.references import Lead, Momentum, Reference
from wat3r_core.tracking.sparse_map import Sighting, SparseMap

SURVIVAL = 0.6  # of the tracks of the first frame matched to a keyframe
MIN_VIEW = 0.6  # of a keyframe
STANDING, TURNING, REVISIT_REACH = 0.3, 0.7, 2.5  # of the parallax that makes a keyframe
TURN_COST = 0.15  # scene depths of travel that spoil a match as much as a radian of turn
REVISIT_TRIES = 3
MAX_REFERENCES = 48
MAX_REFERENCE_PIXELS = 20_000_000


class Selection:
    """Keeps the newest keyframes' images, so that a camera which sways back adds no keyframe."""

    def __init__(self, sparse_map: SparseMap, keyframe_parallax: float) -> None:
        camera = sparse_map.camera
        self._map = sparse_map
        self._parallax_px = keyframe_parallax * camera.longest_side
        room = MAX_REFERENCE_PIXELS // (camera.width * camera.height)
        self._references: deque[Reference] = deque(maxlen=min(max(room, 2), MAX_REFERENCES))
        self._first_survivors = 0

    def add(self, lead: Lead) -> None:
        """Take note of the first frame that was matched to a new keyframe."""
        self._references.append(lead.reference)
        self._first_survivors = len(lead.sighting.tracks)

    def served(self, lead: Lead) -> Lead | None:
        """The lead's frame, tied to a keyframe that serves it. None if it must become one."""
        if self._serves(lead, self._first_survivors):
            return lead
        for reference in self._alternatives(lead):
            revisit = self._revisit(lead, reference)
            if revisit and self._serves(revisit, len(lead.sighting.tracks)):
                self._first_survivors = len(revisit.sighting.tracks)
                return revisit
        return None

    def recalled(self, lead: Lead) -> Tracks:
        """Landmarks of earlier keyframes that a turn on the spot has brought back into view.

        Such a turn measures no depth, so these are what carries the map's unit through it.
        """
        if self._parallax_of(lead) > TURNING:
            return NO_TRACKS
        return recall(self._map, lead, self._of_segment(lead.sighting))

    def _of_segment(self, sighting: Sighting) -> list[Reference]:
        return [r for r in self._references if r.keyframe.segment == sighting.keyframe.segment]

    def _serves(self, lead: Lead, survivors: int) -> bool:
        """The newest keyframe soon needs another to triangulate its corners. Earlier ones do not.

        A camera that stands, or is well held, waits for hidden tracks to return: a keyframe made
        behind a fish would trade them for corners on the fish.
        """
        parallax = self._parallax_of(lead)
        corners = flow.warp_pixels(lead.image_from_keyframe, lead.reference.tracks.pixels)
        is_held = (
            lead.live.sum() >= survivors * SURVIVAL * (1 if parallax > STANDING else 0.5)
            or len(self._map.triangulated(lead.sighting.tracks)) >= WELL_MEASURED
        )
        return bool(
            parallax <= (1 if lead.reference is self._references[-1] else REVISIT_REACH)
            and is_held
            and self._map.camera.contains(corners).mean() >= MIN_VIEW
        )

    def _parallax_of(self, lead: Lead) -> float:
        """How far the nearer corners have moved other than by turning, as a share of the limit."""
        camera, rays = self._map.camera, self._map.camera.rays(lead.reference.tracks.pixels)
        turned = rotate(invert(lead.sighting.keyframe_from_camera), rays[lead.live])
        moved_px = np.linalg.norm(camera.project(turned) - lead.pixels[lead.live], axis=1)
        return float(np.percentile(moved_px, 70)) / self._parallax_px

    def _revisit(self, lead: Lead, reference: Reference) -> Lead | None:
        """The lead's frame, matched to another keyframe."""
        here = lead.sighting.map_from_camera
        pixels = reference.expected_pixels(self._map, here)
        live = lead.image.can_track(pixels)
        if live.sum() < MIN_INLIERS:
            return None
        stamp_ns, keyframe = lead.sighting.stamp_ns, reference.keyframe
        tracks = Tracks(reference.tracks.ids, pixels)[live]
        expected = Lead(
            Sighting(stamp_ns, keyframe, keyframe.to_relative(here), tracks),
            lead.image,
            reference,
            pixels,
            live,
            flow.fit_homography(reference.tracks.pixels[live], tracks.pixels),
            Momentum.at_rest(lead.momentum.band),
        )
        match = find_match(self._map, expected, lead.image, thorough=False)
        if not (match and match.is_clear):
            return None
        revisit = led_by(self._map, expected, match, stamp_ns, lead.image)
        return replace(revisit, momentum=lead.momentum)

    def _alternatives(self, lead: Lead) -> list[Reference]:
        """The nearest other keyframes. While exploring, only those nearer than the newest count."""
        sighting, known = lead.sighting, self._of_segment(lead.sighting)
        map_from_keyframes = np.array([each.keyframe.map_from_camera for each in known])
        offsets = invert(sighting.map_from_camera) @ map_from_keyframes
        travel = np.linalg.norm(offsets[:, :3, 3], axis=1) / sighting.keyframe.scene_depth
        nearest = [known[place] for place in np.argsort(travel + TURN_COST * angle_rad(offsets))]
        if lead.reference is self._references[-1]:
            nearest = nearest[: nearest.index(lead.reference)]
        return [each for each in nearest if each is not lead.reference][:REVISIT_TRIES]

"""Follows the sparse map from frame to frame, and picks the keyframes that extend it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.geometry import invert, rigid, rotate
from wat3r_core.settings import Settings
from wat3r_core.tracking import flow
from wat3r_core.tracking.flow import TrackingImage, Tracks
from wat3r_core.tracking.locate import Located, locate, two_view_starts
from wat3r_core.tracking.sparse_map import Keyframe, SparseMap
from wat3r_core.tracking.structure import holds_structure

MIN_INLIERS = 20
MIN_INLIER_SHARE = 0.5
MIN_SPREAD = 0.05  # of the inliers across their narrowest direction, as a share of the image's side
GOOD_SURVIVAL = 0.6  # of the tracks that should still be in view
KEYFRAME_SURVIVAL = 0.65  # of the tracks that the keyframe's first follower found

# The map's x is where the first camera looks, and its z is up in that camera's image (REP 103).
MAP_FROM_FIRST_CAMERA = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


@dataclass(frozen=True)
class Sighting:
    """A frame posed against `keyframe`: see `Keyframe.to_relative`."""

    stamp_ns: int
    keyframe: Keyframe
    keyframe_from_camera: np.ndarray
    tracks: Tracks

    @property
    def map_from_camera(self) -> np.ndarray:
        return self.keyframe.to_map(self.keyframe_from_camera)


@dataclass(frozen=True)
class Tracked:
    """What a frame gave. A `keyframe` with no `sighting` starts a segment of its own."""

    sighting: Sighting | None = None
    keyframe: Keyframe | None = None
    blank: bool = False


@dataclass(frozen=True)
class _Lead:
    """The last frame that was tracked, and the keyframe whose patches are being followed."""

    sighting: Sighting
    image: TrackingImage
    keyframe_image: TrackingImage
    keyframe_pixels: np.ndarray
    image_from_keyframe: np.ndarray
    image_from_previous: np.ndarray
    previous_from_camera: np.ndarray
    first_count: int | None = None


class Tracker:
    def __init__(self, sparse_map: SparseMap, settings: Settings) -> None:
        self._map = sparse_map
        self._parallax_px = settings.keyframe_parallax * sparse_map.camera.longest_side
        self._interval_ns = round(settings.keyframe_interval * NS_PER_S)
        self._lead: _Lead | None = None
        self._fresh_start: _Lead | None = None
        self._lost = False
        self._searched_ns: int | None = None

    def track(self, frame: Frame) -> Tracked:
        image = TrackingImage(frame.rgb)
        due = self._searched_ns is None or frame.stamp_ns - self._searched_ns >= self._interval_ns
        # Descriptors are slow: while lost, they get one try for each keyframe interval.
        thorough = due or not self._lost
        for lead in (self._lead, self._fresh_start):
            if lead and (tracked := self._advance(lead, frame.stamp_ns, image, thorough)):
                self._fresh_start, self._lost, self._searched_ns = None, False, frame.stamp_ns
                return tracked

        self._lost = True
        blank = not holds_structure(frame.rgb)
        if blank or not due:
            return Tracked(blank=blank)
        self._searched_ns = frame.stamp_ns
        return Tracked(keyframe=self._start_segment(frame.stamp_ns, image))

    def _advance(
        self, lead: _Lead, stamp_ns: int, image: TrackingImage, thorough: bool
    ) -> Tracked | None:
        last, keyframe = lead.sighting, lead.sighting.keyframe
        if len(last.tracks) < MIN_INLIERS:
            return None
        pixels, found = self._follow(lead, image, thorough)
        tracks = Tracks(last.tracks.ids, pixels)[found]
        keyframe_pixels = lead.keyframe_pixels[found]
        if len(tracks) < MIN_INLIERS:
            return None

        start = keyframe.to_map(last.keyframe_from_camera @ lead.previous_from_camera)
        located = locate(self._map.camera, self._map.rays(tracks.ids), tracks.pixels, start)
        first_count = lead.first_count or int(located.inliers.sum())
        needs_keyframe = (
            located.inliers.sum() < KEYFRAME_SURVIVAL * first_count
            or len(tracks) < KEYFRAME_SURVIVAL**2 * len(keyframe.tracks) and not lead.first_count
            or self._parallax(keyframe, keyframe_pixels, tracks, located) > self._parallax_px
        )  # fmt: skip
        on_guesses = len(self._map.triangulated(tracks)) < 2 * MIN_INLIERS
        if located.inliers.mean() < 0.8 or (needs_keyframe and on_guesses):
            located = self._locate_afresh(keyframe, tracks, located)
        if not self._is_sound(tracks, located):
            return None

        inliers = located.inliers
        tracks, keyframe_pixels = tracks[inliers], keyframe_pixels[inliers]
        sighting = Sighting(
            stamp_ns, keyframe, keyframe.to_relative(located.map_from_camera), tracks
        )
        self._lead = _Lead(
            sighting,
            image,
            lead.keyframe_image,
            keyframe_pixels,
            flow.fit_homography(keyframe_pixels, tracks.pixels),
            flow.fit_homography(last.tracks.pixels[found][inliers], tracks.pixels),
            invert(last.keyframe_from_camera) @ sighting.keyframe_from_camera,
            first_count,
        )
        if not needs_keyframe:
            return Tracked(sighting)
        self._lead = self._extend_segment(self._lead, located)
        return Tracked(self._lead.sighting, self._lead.sighting.keyframe)

    def _follow(
        self, lead: _Lead, image: TrackingImage, thorough: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best result of `flow.follow` over ever costlier guesses of the motion."""

        def motions() -> Iterator[np.ndarray]:
            yield lead.image_from_previous
            if not np.array_equal(lead.image_from_previous, np.eye(3)):
                yield np.eye(3)
            if thorough and (matched := flow.match_images(lead.image, image)) is not None:
                yield matched

        results = []
        for motion in motions():
            guess = flow.warp_pixels(motion, lead.sighting.tracks.pixels)
            warp = motion @ lead.image_from_keyframe
            results.append(
                flow.follow(lead.keyframe_image, lead.keyframe_pixels, image, warp, guess)
            )
            in_view = self._map.camera.contains(guess, flow.PATCH_PX / 2).sum()
            if results[-1][1].sum() >= max(GOOD_SURVIVAL * in_view, MIN_INLIERS):
                break
        return max(results, key=lambda result: result[1].sum())

    def _locate_afresh(self, keyframe: Keyframe, tracks: Tracks, best: Located) -> Located:
        camera, rays = self._map.camera, self._map.rays(tracks.ids)
        starts = two_view_starts(camera, rays, tracks.pixels, keyframe.map_from_camera)
        others = [locate(camera, rays, tracks.pixels, start) for start in starts]
        return min([best, *others], key=lambda located: located.cost)

    def _is_sound(self, tracks: Tracks, located: Located) -> bool:
        """Enough inliers, and not all in a corner or a row, as burnt-in text would be."""
        inliers = tracks.pixels[located.inliers]
        if len(inliers) < max(MIN_INLIERS, MIN_INLIER_SHARE * len(tracks)):
            return False
        narrowest = np.linalg.eigvalsh(np.cov(inliers.T))[0]
        return bool(narrowest > (MIN_SPREAD * self._map.camera.longest_side) ** 2)

    def _parallax(
        self, keyframe: Keyframe, keyframe_pixels: np.ndarray, tracks: Tracks, located: Located
    ) -> float:
        """How far the nearer corners have moved since the keyframe, other than by turning."""
        camera = self._map.camera
        camera_from_keyframe = invert(located.map_from_camera) @ keyframe.map_from_camera
        turned = camera.project(rotate(camera_from_keyframe, camera.rays(keyframe_pixels)))
        return float(np.percentile(np.linalg.norm(turned - tracks.pixels, axis=1), 70))

    def _extend_segment(self, lead: _Lead, located: Located) -> _Lead:
        """Make the lead's frame a keyframe. New corners take the depth of their neighbours."""
        tracks = lead.sighting.tracks
        self._map.landmarks["inverse_depth"][tracks.ids] = located.inverse_depths[located.inliers]
        depths = self._map.rays(tracks.ids).depths_from(located.map_from_camera)
        keyframe = self._map.add_keyframe(
            lead.sighting.stamp_ns,
            lead.sighting.keyframe.segment,
            located.map_from_camera,
            float(np.median(depths)),
        )
        corners = flow.detect(lead.image, tracks.pixels)
        _, nearest = KDTree(tracks.pixels).query(corners, k=5)
        guesses = np.median(depths[nearest], axis=1)
        keyframe.tracks = tracks + self._map.add_landmarks(keyframe, corners, guesses)
        return replace(
            _lead_at(keyframe, lead.image),
            image_from_previous=lead.image_from_previous,
            previous_from_camera=lead.previous_from_camera,
        )

    def _start_segment(self, stamp_ns: int, image: TrackingImage) -> Keyframe:
        """A keyframe that no track ties to the map. It is put where the camera was last seen."""
        last = self._lead and self._lead.sighting
        keyframe = self._map.add_keyframe(
            stamp_ns,
            None,
            last.map_from_camera if last else MAP_FROM_FIRST_CAMERA,
            last.keyframe.scene_depth if last else 1.0,
        )
        corners = flow.detect(image, flow.NO_TRACKS.pixels)
        guesses = np.full(len(corners), keyframe.scene_depth)
        keyframe.tracks = self._map.add_landmarks(keyframe, corners, guesses)
        self._fresh_start = _lead_at(keyframe, image)
        return keyframe


def _lead_at(keyframe: Keyframe, image: TrackingImage) -> _Lead:
    sighting = Sighting(keyframe.stamp_ns, keyframe, np.eye(4), keyframe.tracks)
    return _Lead(sighting, image, image, keyframe.tracks.pixels, np.eye(3), np.eye(3), np.eye(4))

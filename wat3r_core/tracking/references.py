"""A keyframe that frames are matched against, and the last frame that was."""

from dataclasses import dataclass

import numpy as np

from wat3r_core.tracking.flow import Band, TrackingImage, Tracks
from wat3r_core.tracking.patches import Patches
from wat3r_core.tracking.sparse_map import Keyframe, Sighting, SparseMap


@dataclass(frozen=True, eq=False)
class Reference:
    """A keyframe with its image, its `thumbnail` in colour, and the `patches` of its `tracks`."""

    keyframe: Keyframe
    image: TrackingImage
    thumbnail: np.ndarray
    tracks: Tracks
    patches: Patches

    def expected_pixels(self, sparse_map: SparseMap, map_from_camera: np.ndarray) -> np.ndarray:
        """Where (N, 2) the map puts the tracks in another view."""
        points, _ = sparse_map.rays(self.tracks.ids).seen_from(map_from_camera)
        return sparse_map.camera.project(points).astype(np.float32)


@dataclass(frozen=True)
class Momentum:
    """What predicts the next frame: the last step, as a homography and as a pose, and its band."""

    image_from_previous: np.ndarray
    previous_from_camera: np.ndarray
    band: Band

    @classmethod
    def at_rest(cls, band: Band) -> "Momentum":
        return cls(np.eye(3), np.eye(4), band)


@dataclass(frozen=True)
class Lead:
    """The last tracked frame. Patches come from its `reference`, so they do not drift in between.

    `pixels` (N, 2) has all of the reference's tracks in this frame: as measured where `live` (N,),
    and else as the map expects, so that a track which snow or a fish hid is found again.
    """

    sighting: Sighting
    image: TrackingImage
    reference: Reference
    pixels: np.ndarray
    live: np.ndarray
    image_from_keyframe: np.ndarray
    momentum: Momentum

    @classmethod
    def at(cls, reference: Reference, momentum: Momentum) -> "Lead":
        keyframe, tracks = reference.keyframe, reference.tracks
        sighting = Sighting(keyframe.stamp_ns, keyframe, np.eye(4), tracks)
        live = np.ones(len(tracks), bool)
        return cls(sighting, reference.image, reference, tracks.pixels, live, np.eye(3), momentum)

    @property
    def is_keyframe(self) -> bool:
        return self.image is self.reference.image

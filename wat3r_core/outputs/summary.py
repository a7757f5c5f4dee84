"""A run's figures. The fields are the keys of summary.json, and the report shows the same ones."""

from dataclasses import dataclass

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.frames import NS_PER_S
from wat3r_core.results import Reconstruction, Segment

FORMAT_VERSION = 1
SEGMENTS_FOLDER = "segments"


@dataclass(frozen=True)
class SegmentSummary:
    """`folder` is where its files are, relative to the run's."""

    folder: str
    frames_posed: int
    points: int
    duration_s: float
    path_length: float


@dataclass(frozen=True)
class Summary:
    """`frames_posed` counts the longest segment alone, as trajectory.tum does."""

    format_version: int
    source: str
    frames_read: int
    frames_posed: int
    keyframes: int
    segments: int
    loops: int
    metric: bool
    scale_source: str
    units: str
    model: str
    device: str
    seconds: float
    calibrated: bool
    camera: Camera | None
    per_segment: tuple[SegmentSummary, ...]
    warnings: tuple[str, ...]


def summarise(reconstruction: Reconstruction, source: str, seconds: float) -> Summary:
    parts = tuple(_summarise_segment(*numbered) for numbered in enumerate(reconstruction.segments))
    return Summary(
        format_version=FORMAT_VERSION,
        source=source,
        frames_read=reconstruction.frames_read,
        frames_posed=parts[0].frames_posed if parts else 0,
        keyframes=reconstruction.keyframes,
        segments=len(parts),
        loops=0,
        metric=False,
        scale_source="none",
        units="arbitrary",
        model=reconstruction.model,
        device=reconstruction.device,
        seconds=round(seconds, 3),
        calibrated=reconstruction.calibrated,
        camera=reconstruction.camera,
        per_segment=parts,
        warnings=reconstruction.warnings,
    )


def _summarise_segment(index: int, segment: Segment) -> SegmentSummary:
    steps = np.diff(segment.map_from_camera[:, :3, 3], axis=0)
    return SegmentSummary(
        folder=f"{SEGMENTS_FOLDER}/{index}" if index else ".",
        frames_posed=len(segment.stamps_ns),
        points=len(segment.cloud.xyz),
        duration_s=int(segment.stamps_ns[-1] - segment.stamps_ns[0]) / NS_PER_S,
        path_length=float(np.linalg.norm(steps, axis=1).sum()),
    )

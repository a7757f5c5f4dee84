"""Frames in; poses, depth and a map out. The node and the command line both run this."""

from collections.abc import Sequence

from wat3r_core.calibration import Calibration
from wat3r_core.frames import Frame, Sample
from wat3r_core.graph.trajectory import Path
from wat3r_core.intake import Intake
from wat3r_core.pipeline import Pipeline
from wat3r_core.prediction import Predictor
from wat3r_core.results import DepthFrame, Reconstruction, Segment, State, Status, Update
from wat3r_core.settings import Settings

DEPTH_SAMPLES = 6


class Reconstructor:
    """Call it from one thread. If `live`, only `finish` waits for the network."""

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        calibration: Calibration | None = None,
        *,
        live: bool = False,
    ) -> None:
        self._predictor, self._settings = predictor, settings
        self._calibration, self._live = calibration, live
        self._intake: Intake | None = None
        self._pipeline: Pipeline | None = None
        self._frames_read = 0
        self._depths_made = 0
        self._sample_every = 1
        self._depth_samples: list[DepthFrame] = []

    @property
    def keyframes(self) -> int:
        return len(self._pipeline.sparse_map.keyframes) if self._pipeline else 0

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is amiss so far. The `result` adds what only the whole run can show."""
        if not (self._intake and self._pipeline):
            return ()
        warnings = self._intake.warnings
        if self._calibration is None and self._pipeline.is_moving:
            warnings.append(
                "No calibration: the focal length was estimated. Shapes are truer with one."
            )
        if (density := self._pipeline.mapper.points.density) < 1:
            warnings.append(f"The map was thinned to {density:.0%} to stay within max_map_points.")
        return tuple(warnings)

    @property
    def status(self) -> Status:
        return Status()

    def add_sample(self, sample: Sample) -> None:
        """Each source's samples come in time order, at about the time of the frames."""

    def add_frame(self, frame: Frame) -> Update:
        if not (self._intake and self._pipeline):
            self._intake = Intake(frame, self._calibration, self._settings.image_size)
            self._pipeline = Pipeline(
                self._predictor,
                self._settings,
                self._intake.camera,
                calibrated=self._calibration is not None,
                live=self._live,
            )
        self._frames_read += 1
        rectified = self._intake.admit(frame)
        return self._sampled(self._pipeline.add_frame(rectified)) if rectified else self.poll()

    def poll(self, *, flush: bool = False) -> Update:
        """Take in finished work. With `flush`, the network gets the keyframes that still wait."""
        if not self._pipeline:
            return Update(State.INITIALISING)
        return self._sampled(self._pipeline.advance(flush=flush))

    def finish(self) -> Update:
        """Wait for all work on the frames so far."""
        if not self._pipeline:
            return Update(State.INITIALISING)
        # Live, one window may be running while another waits.
        first, last = (self._pipeline.advance(flush=True, wait=True) for _ in range(2))
        self._pipeline.trajectory.settle()
        return self._sampled(
            Update(last.state, first.poses + last.poses, first.depths + last.depths)
        )

    def current_segment(self, max_points: int) -> Segment | None:
        """The segment of the newest pose, with its map thinned to `max_points`."""
        if not (self._pipeline and self._pipeline.newest_posed):
            return None
        segment = self._pipeline.newest_posed.segment
        path = self._pipeline.trajectory.paths(only=segment)[segment]
        return _segment(self._pipeline, segment, path, max_points)

    def result(self, input_warnings: Sequence[str] = ()) -> Reconstruction:
        """The run so far. One view gives no map and no baseline, so lone keyframes are left out."""
        segments, warnings, camera = [], [*input_warnings, *self.warnings], None
        if pipeline := self._pipeline:
            camera, members = pipeline.sparse_map.camera, pipeline.sparse_map.segments
            paths = {
                s: path for s, path in pipeline.trajectory.paths().items() if len(members[s]) > 1
            }
            segments = [_segment(pipeline, segment, path, None) for segment, path in paths.items()]
            segments.sort(key=lambda segment: -len(segment.stamps_ns))
            interpolated = sum(path.interpolated for path in paths.values())
            warnings += _shortfalls(segments, pipeline.frames, pipeline.blank_frames, interpolated)
        return Reconstruction(
            tuple(segments),
            self._frames_read,
            self.keyframes,
            tuple(self._depth_samples),
            camera,
            self._calibration is not None,
            self._predictor.name,
            self._predictor.device,
            tuple(warnings),
        )

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()

    def _sampled(self, update: Update) -> Update:
        """Keep a few depth frames, evenly spread over a run of any length."""
        for depth in update.depths:
            if self._depths_made % self._sample_every == 0:
                self._depth_samples.append(depth)
            if len(self._depth_samples) > DEPTH_SAMPLES:
                self._depth_samples = self._depth_samples[::2]
                self._sample_every *= 2
            self._depths_made += 1
        return update


def _segment(pipeline: Pipeline, segment: int, path: Path, max_points: int | None) -> Segment:
    sparse_map = pipeline.sparse_map
    cloud = pipeline.mapper.points.cloud(
        sparse_map.segments[segment], sparse_map.camera, max_points
    )
    return Segment(path.stamps_ns, path.map_from_camera, cloud)


def _shortfalls(segments: list[Segment], read: int, blank: int, interpolated: int) -> list[str]:
    warnings = []
    posed = sum(len(segment.stamps_ns) for segment in segments)
    if blank:
        warnings.append(
            f"{blank} of {read} frames show nothing to track: open water, silt or dark."
        )
    if not segments and blank < read:
        warnings.append(
            "No two views could be tied together. The camera must move, over something with "
            "texture, and each image must overlap the one before."
        )
    elif posed < read - blank:
        warnings.append(f"{read - blank - posed} of {read} frames could not be posed.")
    if interpolated:
        warnings.append(f"{interpolated} frames had no tracks; their poses are interpolated.")
    if len(segments) > 1:
        warnings.append(
            f"Tracking broke: {len(segments)} segments, each with its own origin and unit."
        )
    if segments and not len(segments[0].cloud.xyz):
        warnings.append(
            "The map is empty: no surface was seen at the same depth in three keyframes."
        )
    return warnings

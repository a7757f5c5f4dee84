"""Frames in; poses, depth and a map out. The node and the command line both run this."""

from collections.abc import Sequence

from wat3r_core.calibration import Calibration, UnfitCalibrationError, WrongLensError
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame, Sample
from wat3r_core.graph.lens_check import LensCheck
from wat3r_core.intake import Intake
from wat3r_core.mapping.point_map import Placement
from wat3r_core.navigation.stations import Part
from wat3r_core.navigation.suite import SensorSuite
from wat3r_core.navigation.trajectory import Path
from wat3r_core.pipeline import Pipeline
from wat3r_core.prediction import Predictor
from wat3r_core.results import DepthFrame, Reconstruction, Segment, State, Status, Update
from wat3r_core.settings import Settings
from wat3r_core.shortfalls import shortfalls

DEPTH_SAMPLES = 6
SHOWN_KEYFRAMES = 600
SHOWN_POSES = 500
SCALE_SOURCES = {"dvl": "dvl", "odom": "odometry", "range": "altimeter", "pressure": "pressure"}


class Reconstructor:
    """Call it from one thread. If `live`, only `finish` waits for the network.

    `add_frame`, `poll` and `finish` raise WrongLensError if the footage refutes the calibration, or
    the first estimate of the lens. Then close this run, and start one with that as `refuted`.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        calibration: Calibration | None = None,
        *,
        live: bool = False,
        refuted: WrongLensError | None = None,
    ) -> None:
        lens = refuted.instead if refuted else calibration
        calibration = lens if isinstance(lens, Calibration) else None
        self._guess = lens if isinstance(lens, Camera) else None
        self._revision = refuted.warning if refuted else ""
        is_checked = settings.check_calibration or calibration is None
        self._lens_check = LensCheck(calibration, refuted, live=live) if is_checked else None
        self._predictor, self._settings = predictor, settings
        self.calibration, self._live = calibration, live
        self._intake: Intake | None = None
        self._pipeline: Pipeline | None = None
        self._suite = SensorSuite(settings.water_density)
        self._refinement: list[str] | None = None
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
        lens = [self._revision, self._lens_check.warning if self._lens_check else ""]
        warnings = list(filter(None, lens))
        if not (self._intake and self._pipeline):
            return tuple(warnings)
        warnings += [*self._intake.warnings, *(self._refinement or ())]
        if (density := self._pipeline.mapper.points.density) < 1:
            warnings.append(
                f"The map was thinned to {density:.0%} to fit max_map_points and memory_limit."
            )
        if fault := self._pipeline.sparse_map.spill.fault:
            warnings.append(fault)
        return tuple(warnings)

    @property
    def status(self) -> Status:
        navigator = self._pipeline.navigator if self._pipeline else None
        part = navigator.pilot.part if navigator else None
        loops = len(navigator.loops) if navigator else 0
        blank = bool(self._pipeline and self._pipeline.is_blank)
        return Status(_scale_source(part), loops, self._suite.reports(), blank)

    def add_sample(self, sample: Sample) -> None:
        """Each source's samples come in time order, at about the time of the frames."""
        self._suite.add(sample)

    def add_frame(self, frame: Frame) -> Update:
        if self._refinement is not None:
            raise InputError("The run has been refined, and takes no more frames.")
        settings = self._settings
        if not (self._intake and self._pipeline):
            self._intake = Intake(frame, self.calibration, settings.image_size, settings.mask)
            self._pipeline = Pipeline(
                self._predictor,
                settings,
                self._intake,
                self._suite,
                calibrated=self.calibration is not None,
                guess=self._guess,
                live=self._live,
            )
        self._frames_read += 1
        rectified = self._intake.admit(frame)
        if not rectified:
            return self.poll()
        self._check_lens()
        return self._sampled(self._pipeline.add_frame(rectified))

    def poll(self, *, flush: bool = False) -> Update:
        """Take in finished work. With `flush`, the network gets the keyframes that still wait."""
        if not self._pipeline:
            return Update(State.INITIALISING)
        update = self._pipeline.advance(flush=flush)
        self._check_lens()
        return self._sampled(update)

    def finish(self) -> Update:
        """Wait for all work on the frames so far. With the setting `refine`, this ends the run."""
        if not self._pipeline:
            return Update(State.INITIALISING)
        if self._refinement is not None:
            return self.poll()
        # Live, one window may be running while another waits.
        first, last = (self._pipeline.advance(flush=True, wait=True) for _ in range(2))
        if self._lens_check:
            self._lens_check.finish(self._pipeline.sparse_map)
        self._pipeline.navigator.finish()
        if self._settings.refine:
            self._refinement = self._pipeline.navigator.refine(
                self._settings.memory_limit, free_lens=self.calibration is None
            )
        return self._sampled(first.followed_by(last))

    def current_segment(self, max_points: int) -> Segment | None:
        """The segment of the newest pose, thinned so that a long run takes no longer to show."""
        if not (self._pipeline and (part := self._pipeline.navigator.pilot.part)):
            return None
        navigator = self._pipeline.navigator
        placements = navigator.map_placements(part, SHOWN_KEYFRAMES) if max_points else {}
        path = navigator.trajectory.outline(part, SHOWN_POSES)
        return _segment(self._pipeline, part, path, placements, max_points)

    def result(self, input_warnings: Sequence[str] = ()) -> Reconstruction:
        """The run so far. One view gives no map and no baseline, so lone keyframes are left out."""
        segments, warnings, camera = [], [*input_warnings, *self.warnings], None
        loops: list[tuple[int, int]] = []
        if pipeline := self._pipeline:
            camera, navigator = pipeline.sparse_map.camera, pipeline.navigator
            parts = [
                part for part in navigator.atlas.parts if len(navigator.keyframes_of(part)) > 1
            ]
            paths = {part: navigator.trajectory.path(part) for part in parts}
            segments = [
                _segment(pipeline, part, path, navigator.map_placements(part), None)
                for part, path in paths.items()
            ]
            segments.sort(key=lambda segment: -len(segment.stamps_ns))
            interpolated = sum(path.interpolated for path in paths.values())
            warnings += shortfalls(segments, pipeline.frames, pipeline.blank_frames, interpolated)
            if parts:
                longest = max(paths, key=lambda part: len(paths[part].stamps_ns))
                warnings += self._suite.findings(longest)
            loops = [(loop.a.stamp_ns, loop.b.stamp_ns) for loop in navigator.loops]
        return Reconstruction(
            tuple(segments),
            self._frames_read,
            self.keyframes,
            tuple(self._depth_samples),
            camera,
            self.calibration is not None,
            self._predictor.name,
            self._predictor.device,
            tuple(warnings),
            tuple(loops),
            self._suite.reports(),
            self.calibration or (self._estimated_calibration() if segments else None),
        )

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        if self._lens_check:
            self._lens_check.close()

    def _estimated_calibration(self) -> Calibration | None:
        assert self._intake and self._pipeline
        try:
            return Calibration.from_camera(
                self._intake.at_full_size(self._pipeline.sparse_map.camera)
            )
        except UnfitCalibrationError:
            return None

    def _check_lens(self) -> None:
        if self._lens_check and self._pipeline:
            self._lens_check.advance(self._pipeline.sparse_map)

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


def _segment(
    pipeline: Pipeline,
    part: Part,
    path: Path,
    placements: dict[int, Placement],
    max_points: int | None,
) -> Segment:
    cloud = pipeline.mapper.points.cloud(placements, pipeline.sparse_map.camera, max_points)
    return Segment(
        path.stamps_ns, path.map_from_camera, cloud, _scale_source(part), part.level, path.coasted
    )


def _scale_source(part: Part | None) -> str:
    kinds = part.scale_kinds if part else frozenset()
    # Beside a DVL, odometry only fills in its dropouts.
    kinds -= {"odom"} if "dvl" in kinds else set()
    return "+".join(name for kind, name in SCALE_SOURCES.items() if kind in kinds) or "none"

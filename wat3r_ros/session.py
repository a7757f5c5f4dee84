"""The work of the node's feed thread: load the model, then one run after another."""

import gc
import math
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from sensor_msgs.msg import CameraInfo

from wat3r_core.errors import InputError, NothingReconstructedError
from wat3r_core.frames import NS_PER_S
from wat3r_core.intake import read_mask
from wat3r_core.readers.calibration_files import read_calibration
from wat3r_core.results import Update
from wat3r_core.settings import Settings
from wat3r_ros.diagnostics import Progress
from wat3r_ros.image_clock import ImageClock
from wat3r_ros.publishers import Publishers
from wat3r_ros.rewinds import RewindWatch
from wat3r_ros.robot import Robot
from wat3r_ros.run import Run
from wat3r_ros.saving import Saver
from wat3r_ros.subscriptions import Arrival

# This soon after an image, the path and the map can be built before the next one comes.
_SPARE_WITHIN_S = 0.03
_MAX_DEFERRAL_S = 0.5


class Session:
    """Calls come from one thread at a time, `load` first.

    Any thread may read `progress` and call `set_camera_info`: each is one object, replaced whole.
    """

    def __init__(
        self, settings: Settings, robot: Robot, publishers: Publishers, logger: Any
    ) -> None:
        self.progress = Progress(model=settings.model, device=settings.device)
        self._settings, self._publishers, self._logger = settings, publishers, logger
        self._robot, self._rewinds = robot, RewindWatch()
        self._calibration = (
            read_calibration(Path(settings.calibration).expanduser())
            if settings.calibration
            else None
        )
        if settings.mask:
            read_mask(settings.mask)  # A bad file is refused now, and not in the middle of a dive.
        self._saver = Saver(Path(settings.out).expanduser()) if settings.out else None
        self._camera_info: CameraInfo | None = None
        self._run: Run | None = None
        self._image_s = self._refreshed_s = -math.inf

    def set_camera_info(self, message: CameraInfo) -> None:
        self._camera_info = message

    def load(self) -> None:
        # Importing torch takes seconds, so it too happens off the executor's thread.
        from wat3r_core.models.predictor import load_predictor

        self._predictor = load_predictor(self._settings)
        self.progress = Progress(model=self._predictor.name, device=self._predictor.device)
        gc.freeze()  # A full collection would visit all of torch, which takes several frames' time.
        self._begin_run()

    def add(self, arrival: Arrival) -> None:
        self._image_s = arrival.received_s
        verdict = self._rewinds.judge(arrival)
        if verdict.looped and self._run and self._run.topic:
            self._logger.warning("The images' stamps went back, as a bag's do. A new run starts.")
            self.reset()
        if run := self._run:
            run.camera_info = self._camera_info
            for each in verdict.arrivals:
                run.add(each, set_back=verdict.set_back)
        delay_s = time.monotonic() - arrival.received_s
        self.poll()
        self.progress = replace(
            self.progress, images=self.progress.images + 1, tracking_delay_s=delay_s
        )

    def poll(self) -> None:
        if not (run := self._run):
            return
        run.camera_info = self._camera_info
        run.poll()
        status, poses = run.status, self._publishers.poses
        if status.loops > self.progress.status.loops:
            self._publishers.map_has_moved()
        now_s = time.monotonic()
        if run.reconstructor and (
            now_s - self._image_s < _SPARE_WITHIN_S or now_s - self._refreshed_s > _MAX_DEFERRAL_S
        ):
            self._refreshed_s = now_s
            self._publishers.refresh(run.reconstructor.current_segment, run.clock)
        self.progress = replace(
            self.progress,
            state=run.state,
            status=status,
            started=run.reconstructor is not None,
            calibrated=run.calibration is not None,
            keyframes=run.reconstructor.keyframes if run.reconstructor else 0,
            segment=poses.newest.segment if poses.newest else 0,
            map_frame=poses.newest.map_frame if poses.newest else "",
            odom_owner=poses.odom_owner,
            unreadable=run.unreadable,
            image_fault=run.image_fault,
            warnings=run.warnings + (poses.layout.warnings if poses.layout else ()),
        )

    def save(self) -> Future[Path]:
        """Start to write the run as it stands."""
        if not self._saver:
            raise InputError("There is nowhere to save: start the node with 'out' set to a folder.")
        if not (saved := self._save_if_possible()):
            raise NothingReconstructedError("There is nothing to save: no image has a pose yet.")
        return saved

    def reset(self) -> Future[Path] | None:
        """Start a new run. The old one is being saved if a future is returned."""
        saved = self._end_run()
        self._publishers.restart()
        self._robot.restart()
        self._begin_run()
        return saved

    def close(self) -> None:
        """Return once the run is saved."""
        saved = self._end_run()
        if self._saver:
            self._saver.close()
        if saved:
            saved.result()

    def _begin_run(self) -> None:
        self._run = Run(
            self._predictor, self._settings, self._calibration, self._robot, self._publish
        )
        self.progress = replace(self.progress, run=self.progress.run + 1)
        self.poll()

    def _end_run(self) -> Future[Path] | None:
        saved = self._save_if_possible()
        if self._run:
            self._run.close()
        return saved

    def _save_if_possible(self) -> Future[Path] | None:
        run = self._run
        if not (self._saver and run and (result := run.result())):
            return None
        seconds = time.monotonic() - run.started_s
        saved = self._saver.save(self.progress.run, result, run.topic, seconds)
        saved.add_done_callback(self._log_save)
        return saved

    def _log_save(self, saved: Future[Path]) -> None:
        if error := saved.exception():
            self._logger.error(f"The run was not saved: {error}")
        else:
            self._logger.info(f"Saved the run in {saved.result()}")

    def _publish(self, update: Update, clock: ImageClock) -> None:
        self._publishers.publish(update, clock)
        progress = replace(self.progress, poses=self.progress.poses + len(update.poses))
        if update.depths and clock.newest_ns is not None:
            behind_ns = clock.newest_ns - update.depths[-1].pose.stamp_ns
            progress = replace(
                progress,
                depths=progress.depths + len(update.depths),
                depth_delay_s=behind_ns / NS_PER_S,
            )
        self.progress = progress

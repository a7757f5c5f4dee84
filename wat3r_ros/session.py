"""The work of the node's feed thread: load the model, then one run after another."""

import gc
import math
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from wat3r_core.calibration import WrongLensError
from wat3r_core.errors import InputError, NothingReconstructedError
from wat3r_core.folders import user_path
from wat3r_core.frames import NS_PER_S
from wat3r_core.intake import read_mask
from wat3r_core.readers.messages import ImageDecoder
from wat3r_core.results import Update
from wat3r_core.settings import Settings
from wat3r_ros.arrivals import Arrival, Encoded, Picture, Unreadable
from wat3r_ros.decoding import Item, decode
from wat3r_ros.diagnostics import Progress
from wat3r_ros.image_clock import ImageClock
from wat3r_ros.lens import Lens
from wat3r_ros.publishers import Publishers
from wat3r_ros.rewinds import RewindWatch
from wat3r_ros.robot import Robot
from wat3r_ros.run import Run
from wat3r_ros.saving import Saver

# This soon after an image, the path and the map can be built before the next one comes.
_SPARE_WITHIN_S = 0.03
_MAX_DEFERRAL_S = 0.5


class Session:
    """Calls come from one thread at a time, `load` first.

    Any thread may read `progress`: it is one object, replaced whole.
    """

    def __init__(
        self, settings: Settings, lens: Lens, robot: Robot, publishers: Publishers, logger: Any
    ) -> None:
        self.progress = Progress(model=settings.model, device=settings.device)
        self._settings, self._publishers, self._logger = settings, publishers, logger
        self._robot, self._rewinds = robot, RewindWatch()
        self._lens = lens
        self._stills: ImageDecoder[Arrival] = ImageDecoder()
        if settings.mask:
            read_mask(settings.mask)  # A bad file is refused now, and not in the middle of a dive.
        self._saver = Saver(user_path(settings.out)) if settings.out else None
        self._run: Run | None = None
        self._image_s = self._refreshed_s = -math.inf

    def load(self) -> None:
        # Importing torch takes seconds, so it too happens off the executor's thread.
        from wat3r_core.models.predictor import load_predictor

        self._predictor = load_predictor(self._settings)
        self.progress = Progress(model=self._predictor.name, device=self._predictor.device)
        gc.freeze()  # A full collection would visit all of torch, which takes several frames' time.
        self._begin_run()

    def add(self, item: Item) -> None:
        for each in decode(self._stills, item) if isinstance(item, Encoded) else [item]:
            if not isinstance(each, Unreadable):
                self._track(each)
            elif self._run:
                self._run.drop(each)
        self.poll()
        self.progress = replace(self.progress, images=self.progress.images + 1)

    def poll(self) -> None:
        if not (run := self._run):
            return
        try:
            run.poll()
        except WrongLensError as error:
            self._change_lens(run, error)
            return
        if run.needs_restart():
            self._logger.warning("The CameraInfo is new or has changed. A new run starts with it.")
            self.reset()
            return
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
            calibrated=bool(run.reconstructor and run.reconstructor.calibration),
            keyframes=run.reconstructor.keyframes if run.reconstructor else 0,
            segment=poses.newest.segment if poses.newest else 0,
            map_frame=poses.newest.map_frame if poses.newest else "",
            odom_owner=poses.odom_owner,
            unreadable=run.unreadable,
            image_fault=run.image_fault,
            footage_fault=run.footage.fault,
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

    def reset_on_request(self) -> Future[Path] | None:
        self._lens.retry()
        return self.reset()

    def close(self) -> None:
        """Return once the run is saved."""
        saved = self._end_run()
        if self._saver:
            self._saver.close()
        if saved:
            saved.result()

    def _track(self, picture: Picture) -> None:
        self._image_s = picture.arrival.received_s
        verdict = self._rewinds.judge(picture)
        if verdict.looped and self._run and self._run.topic:
            self._logger.warning("The images' stamps went back, as a bag's do. A new run starts.")
            self.reset()
        if run := self._run:
            try:
                for each in verdict.pictures:
                    run.add(each, set_back=verdict.set_back)
            except WrongLensError as error:
                self._change_lens(run, error)
        self.progress = replace(self.progress, tracking_delay_s=time.monotonic() - self._image_s)

    def _change_lens(self, run: Run, error: WrongLensError) -> None:
        self._logger.warning(
            "The footage does not fit the lens. A new run starts with a better one."
        )
        if not run.refute(error):
            run.close()
            self._run = None
        self.reset()

    def _begin_run(self) -> None:
        self._stills = ImageDecoder()  # The camera may have another bit depth now.
        self._run = Run(self._predictor, self._settings, self._lens, self._robot, self._publish)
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

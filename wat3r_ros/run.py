"""One run: images and samples to a `Reconstructor`, from the first image to a reset or the exit."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from wat3r_core.calibration import WrongLensError
from wat3r_core.frames import Frame, Sample
from wat3r_core.graph.lens_check import MAX_KEYFRAMES
from wat3r_core.prediction import Predictor
from wat3r_core.readers.calibration_choice import ChosenCalibration
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.results import Reconstruction, State, Status, Update
from wat3r_core.settings import Settings
from wat3r_ros.arrivals import Picture, Unreadable
from wat3r_ros.footage import FootageWatch
from wat3r_ros.image_clock import ImageClock
from wat3r_ros.lens import Lens
from wat3r_ros.robot import Robot

CAMERA_INFO_WAIT_S = 1.5
FLUSH_AFTER_S = 1.0
MAX_HELD_BYTES = 256 << 20
# An older run has a map that is worth more than a calibration.
YOUNG_S = 10.0
_NO_INFO = "No CameraInfo came with the first images. Publish one, or set 'calibration'."


class Run:
    """Calls come from one thread at a time.

    The first images are held until there is a calibration, or no more time or memory to wait.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        lens: Lens,
        robot: Robot,
        publish: Callable[[Update, ImageClock], None],
    ) -> None:
        self.reconstructor: Reconstructor | None = None
        self.state = State.INITIALISING
        self.clock = ImageClock()
        self.chosen = ChosenCalibration()
        self.footage = FootageWatch()
        self.topic = ""
        self.started_s = math.inf
        self.unreadable = 0
        self.image_fault = ""
        self._predictor, self._settings = predictor, settings
        self._robot, self._publish = robot, publish
        self._lens = lens
        self._held_frames: deque[Frame] = deque()
        self._held_samples: list[Sample] = []
        self._calibration_warnings: tuple[str, ...] = ()
        self._size = (0, 0)
        self._first_fault = ""
        self._flush_at_s = math.inf

    @property
    def status(self) -> Status:
        """With the sensors whose messages give no samples."""
        status = self.reconstructor.status if self.reconstructor else Status()
        return replace(status, sensors=status.sensors + self._robot.rig.reports)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._own_warnings() + (self.reconstructor.warnings if self.reconstructor else ())

    def drop(self, image: Unreadable) -> None:
        self.unreadable += 1
        self.image_fault = image.reason
        self._first_fault = self._first_fault or image.reason

    def add(self, picture: Picture, *, set_back: bool = False) -> None:
        """Its pose is published on return. `poll` then does the work that can wait."""
        arrival, before_ns = picture.arrival, self.clock.newest_ns
        self.started_s = min(self.started_s, time.monotonic())
        run_ns = self.clock.run_ns(arrival.stamp_ns, arrival.received_ns, set_back=set_back)
        frame = Frame(run_ns, picture.rgb)
        self.image_fault, self.topic = "", arrival.topic
        # A late frame is dropped and counted further on. It must not turn back the sensors' clock.
        is_late = self.clock.newest_ns == before_ns
        self.footage.note(picture, is_late=is_late)
        self._held_frames.append(frame if is_late else self._robot.mounted(frame, arrival))
        self._track_held()

    def poll(self) -> None:
        """Go on while no image comes."""
        self._track_held()
        if self.reconstructor:
            flush = time.monotonic() >= self._flush_at_s
            self._take(self.reconstructor.poll(flush=flush))

    def needs_restart(self) -> bool:
        """Whether a CameraInfo calls for a new run, since a run keeps the camera it began with."""
        newest, used = self.footage.newest, self.chosen.calibration
        if not (self.reconstructor and newest):
            return False
        if not self._lens.supersedes(used, newest.size, self.topic):
            return False
        is_young = time.monotonic() - self.started_s < YOUNG_S
        if used or is_young or self.state == State.INITIALISING:
            return True
        self._calibration_warnings = (
            "A CameraInfo came late in this run, which goes on with an estimated camera to keep "
            "its map. Call ~/reset to start a calibrated run.",
        )
        return False

    def refute(self, error: WrongLensError) -> bool:
        """The next run goes by another lens. Returns whether this one is still worth saving."""
        self._lens.refute(self.chosen.calibration, self._size, error)
        self._calibration_warnings += ("The footage showed this run's lens to be wrong.",)
        return bool(self.reconstructor and self.reconstructor.keyframes > MAX_KEYFRAMES)

    def result(self) -> Reconstruction | None:
        """The run so far, or None if no image has a pose."""
        result = self.reconstructor.result(self._own_warnings()) if self.reconstructor else None
        if not (result and result.segments):
            return None
        return replace(result, sensors=result.sensors + self._robot.rig.reports)

    def close(self) -> None:
        if self.reconstructor:
            self.reconstructor.close()

    def _track_held(self) -> None:
        self._held_samples += self._robot.samples()
        if not (reconstructor := self.reconstructor or self._start()):
            return
        for sample in self._held_samples:
            reconstructor.add_sample(sample)
        self._held_samples.clear()
        while self._held_frames:
            self._take(reconstructor.add_frame(self._held_frames.popleft()))
            self._flush_at_s = time.monotonic() + FLUSH_AFTER_S

    def _start(self) -> Reconstructor | None:
        if not self._held_frames:
            return None
        first = self._held_frames[0].rgb
        if (
            self._lens.is_known
            or time.monotonic() - self.started_s > CAMERA_INFO_WAIT_S
            or sum(frame.rgb.nbytes for frame in self._held_frames) > MAX_HELD_BYTES
        ):
            self._size = first.shape[1], first.shape[0]
            self.chosen = self._lens.choose(self._size, self.topic)
            refuted = self._lens.refutation(self.chosen.calibration, self._size)
            self._calibration_warnings = self.chosen.warnings if self.chosen.source else (_NO_INFO,)
            self.reconstructor = Reconstructor(
                self._predictor, self._settings, self.chosen.calibration, live=True, refuted=refuted
            )
        return self.reconstructor

    def _take(self, update: Update) -> None:
        self.state = update.state
        self._publish(update, self.clock)

    def _own_warnings(self) -> tuple[str, ...]:
        unreadable = f"Some images are unreadable. The first: {self._first_fault}"
        warnings = (*self._calibration_warnings, unreadable if self.unreadable else "")
        return (*filter(None, (*warnings, self.clock.warning)), *self._robot.rig.warnings)

"""One run: images and samples to a `Reconstructor`, from the first image to a reset or the exit."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame, Sample
from wat3r_core.prediction import Predictor
from wat3r_core.readers.camera_info import calibration_from_message
from wat3r_core.readers.messages import ImageDecoder
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.results import Reconstruction, State, Status, Update
from wat3r_core.settings import Settings
from wat3r_ros.image_clock import ImageClock
from wat3r_ros.robot import Robot
from wat3r_ros.subscriptions import Arrival

CAMERA_INFO_WAIT_S = 1.5
FLUSH_AFTER_S = 1.0
_MAX_HELD_IMAGES = 120


class Run:
    """Calls come from one thread at a time.

    The first images are held until there is a calibration, or the wait for a CameraInfo is over.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        calibration: Calibration | None,
        robot: Robot,
        publish: Callable[[Update, ImageClock], None],
    ) -> None:
        self.camera_info: object | None = None
        self.reconstructor: Reconstructor | None = None
        self.state = State.INITIALISING
        self.clock = ImageClock()
        self.calibration = calibration
        self.topic = ""
        self.started_s = math.inf
        self.unreadable = 0
        self.image_fault = ""
        self._predictor, self._settings = predictor, settings
        self._robot, self._publish = robot, publish
        self._decoder = ImageDecoder()
        self._held_frames: deque[Frame] = deque(maxlen=_MAX_HELD_IMAGES)
        self._held_samples: list[Sample] = []
        self._calibration_warning = ""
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

    def add(self, arrival: Arrival, *, set_back: bool = False) -> None:
        """Its pose is published on return. `poll` then does the work that can wait."""
        self.started_s = min(self.started_s, time.monotonic())
        run_ns = self.clock.run_ns(arrival.stamp_ns, arrival.received_ns, set_back=set_back)
        try:
            frame = Frame(run_ns, self._decoder.decode(arrival.message, None)[0][1])
        except InputError as error:
            self.unreadable += 1
            self.image_fault = str(error)
            self._first_fault = self._first_fault or self.image_fault
            return
        self.image_fault, self.topic = "", arrival.topic
        # A late frame is dropped and counted further on. It must not turn back the sensors' clock.
        is_late = run_ns != self.clock.newest_ns
        self._held_frames.append(frame if is_late else self._robot.mounted(frame, arrival))
        self._track_held()

    def poll(self) -> None:
        """Go on while no image comes."""
        self._track_held()
        if self.reconstructor:
            flush = time.monotonic() >= self._flush_at_s
            self._take(self.reconstructor.poll(flush=flush))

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
        waited_s = time.monotonic() - self.started_s
        is_due = self.calibration or self.camera_info or waited_s > CAMERA_INFO_WAIT_S
        if is_due and self._held_frames:
            self.calibration = self.calibration or self._announced_calibration(self._held_frames[0])
            self.reconstructor = Reconstructor(
                self._predictor, self._settings, self.calibration, live=True
            )
        return self.reconstructor

    def _announced_calibration(self, frame: Frame) -> Calibration | None:
        fault = f"No CameraInfo came within {CAMERA_INFO_WAIT_S} s of the first image."
        if self.camera_info:
            height, width, _ = frame.rgb.shape
            try:
                if calibration := calibration_from_message(self.camera_info, self.topic):
                    return calibration.resized(width, height)
                fault = "The CameraInfo's camera matrix is empty."
            except InputError as error:
                fault = f"The CameraInfo is not used. {error}"
        self._calibration_warning = (
            f"{fault} Set 'calibration', or publish a sound CameraInfo and call ~/reset."
        )
        return None

    def _take(self, update: Update) -> None:
        self.state = update.state
        self._publish(update, self.clock)

    def _own_warnings(self) -> tuple[str, ...]:
        unreadable = f"Some images are unreadable. The first: {self._first_fault}"
        warnings = (self._calibration_warning, unreadable if self.unreadable else "")
        return (*filter(None, (*warnings, self.clock.warning)), *self._robot.rig.warnings)

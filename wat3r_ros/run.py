"""One run: image messages to a `Reconstructor`, from the first image to a reset or the exit."""

import math
import time
from collections import deque
from collections.abc import Callable

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.prediction import Predictor
from wat3r_core.readers.messages import ImageDecoder, calibration_from_message
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.results import Reconstruction, State, Update
from wat3r_core.settings import Settings
from wat3r_ros.subscriptions import Arrival

CAMERA_INFO_WAIT_S = 1.5
FLUSH_AFTER_S = 1.0
_MAX_HELD_IMAGES = 120
_LATE_IMAGES_FOR_REWIND = 5


class Run:
    """Calls come from one thread at a time.

    The first images are held until there is a calibration, or the wait for a CameraInfo is over.
    """

    def __init__(
        self,
        predictor: Predictor,
        settings: Settings,
        calibration: Calibration | None,
        publish: Callable[[Update], None],
    ) -> None:
        self.camera_info: object | None = None
        self.reconstructor: Reconstructor | None = None
        self.state = State.INITIALISING
        self.calibration = calibration
        self.newest: Arrival | None = None
        self.started_s = math.inf
        self.unreadable = 0
        self.image_fault = ""
        self._predictor, self._settings, self._publish = predictor, settings, publish
        self._decoder = ImageDecoder()
        self._held: deque[Arrival] = deque(maxlen=_MAX_HELD_IMAGES)
        self._calibration_warning = ""
        self._first_fault = ""
        self._late_in_a_row = 0
        self._flush_at_s = math.inf

    @property
    def rewound(self) -> bool:
        """Whether time has gone back for good, as when a bag loops."""
        return self._late_in_a_row >= _LATE_IMAGES_FOR_REWIND

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._own_warnings() + (self.reconstructor.warnings if self.reconstructor else ())

    def add(self, arrival: Arrival) -> None:
        self.started_s = min(self.started_s, time.monotonic())
        if self.newest and arrival.stamp_ns < self.newest.stamp_ns:
            self._late_in_a_row += 1
        else:
            self._late_in_a_row, self.newest = 0, arrival
        self._held.append(arrival)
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
        return result if result and result.segments else None

    def close(self) -> None:
        if self.reconstructor:
            self.reconstructor.close()

    def _track_held(self) -> None:
        waited_s = time.monotonic() - self.started_s
        if not (self.calibration or self.camera_info or waited_s > CAMERA_INFO_WAIT_S):
            return
        while self._held:
            arrival = self._held.popleft()
            try:
                frame = Frame(arrival.stamp_ns, self._decoder.decode(arrival.message))
            except InputError as error:
                self.unreadable += 1
                self.image_fault = str(error)
                self._first_fault = self._first_fault or self.image_fault
                continue
            self.image_fault = ""
            if not self.reconstructor:
                self.calibration = self.calibration or self._announced_calibration(arrival, frame)
                self.reconstructor = Reconstructor(
                    self._predictor, self._settings, self.calibration, live=True
                )
            self._take(self.reconstructor.add_frame(frame))
            self._flush_at_s = time.monotonic() + FLUSH_AFTER_S

    def _announced_calibration(self, arrival: Arrival, frame: Frame) -> Calibration | None:
        fault = f"No CameraInfo came within {CAMERA_INFO_WAIT_S} s of the first image."
        if self.camera_info:
            height, width, _ = frame.rgb.shape
            try:
                if calibration := calibration_from_message(self.camera_info, arrival.topic):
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
        self._publish(update)

    def _own_warnings(self) -> tuple[str, ...]:
        unreadable = f"Some images are unreadable. The first: {self._first_fault}"
        warnings = (self._calibration_warning, unreadable if self.unreadable else "")
        return tuple(filter(None, warnings))

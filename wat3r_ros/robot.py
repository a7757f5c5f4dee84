"""What other nodes say of the vehicle: its sensors' samples and its TF tree."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wat3r_core.frames import NS_PER_S, Frame, Sample
from wat3r_core.readers.messages import stamp_ns
from wat3r_core.sensors.rig import Rig
from wat3r_core.sensors.transforms import frame_name
from wat3r_core.settings import Settings
from wat3r_ros.arrivals import Arrival
from wat3r_ros.sensor_topics import SILENT_S, STATIC_TF, TF, Reading

JOINT_WAIT_S = 0.005
_JOINT_POLL_S = 0.001
# A transform that is further behind than this has stopped, or is on another clock.
_MAX_LAG_NS = NS_PER_S


@dataclass(frozen=True)
class _Heard:
    """The newest `TransformStamped` of a frame. `at_s` is on the monotonic clock."""

    stamped: Any
    static: bool
    at_s: float


class Robot:
    """Calls come from one thread at a time. `readings` gives what has come since its last call.

    `optical_frame` is the images' frame, if TF has it just where the camera's optical axes are.
    """

    def __init__(self, settings: Settings, readings: Callable[[], Iterable[Reading]]) -> None:
        self.rig = Rig(settings)
        self.optical_frame: str | None = None
        self._settings, self._readings = settings, readings
        self._heard: dict[str, _Heard] = {}
        self._samples: list[Sample] = []

    def restart(self) -> None:
        """Forget the run's clocks and samples. Mounts are not sent again, so they are kept."""
        self._heard = {
            frame: heard
            for frame, heard in self._heard.items()
            if heard.static
            or not self.is_silent(frame)
            or self._settings.base_frame in self.lineage(frame)[1:]
        }
        self.rig, self._samples = Rig(self._settings), []
        for heard in self._heard.values():
            self.rig.tree.add(heard.stamped, heard.static, stamp_ns=0)

    def samples(self) -> list[Sample]:
        """Those that have come since the last call."""
        self._listen()
        samples, self._samples = self._samples, []
        return samples

    def mounted(self, frame: Frame, arrival: Arrival) -> Frame:
        """With its mount. If that is on a joint whose TF is about to come, wait for a moment."""
        base, label = self._settings.base_frame, frame_name(arrival.frame_id)
        self.rig.set_clock(frame.stamp_ns, arrival.received_ns)
        self._listen()
        deadline_s = time.monotonic() + JOINT_WAIT_S
        while (
            not self._settings.camera_mount
            and self.is_behind(base, label, frame.stamp_ns, arrival.stamp_ns)
            and time.monotonic() < deadline_s
        ):
            time.sleep(_JOINT_POLL_S)
            self._listen()
        frame = self.rig.mounted(frame, label, arrival.received_ns)
        mount, in_tf = frame.base_from_camera, self.rig.tree.lookup(base, label, frame.stamp_ns)
        agrees = mount is not None and in_tf is not None and np.allclose(mount, in_tf)
        self.optical_frame = label if agrees else None
        return frame

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        frames = [frame]
        while parent := self.rig.tree.parent(frames[-1]):
            frames.append(parent)
        return frames

    def is_behind(self, one: str, other: str, run_ns: int, image_ns: int) -> bool:
        """Whether a transform between two frames has yet to reach an image's time.

        After a step of the camera's clock, TF may be on either of the image's two stamps.
        """
        offset_ns = round(self._settings.camera_time_offset * NS_PER_S)
        return any(
            0 < captured_ns + offset_ns - stamp_ns(heard.stamped.header) < _MAX_LAG_NS
            for frame in {*self.lineage(one)} ^ {*self.lineage(other)}
            if (heard := self._heard.get(frame)) and not heard.static
            for captured_ns in (run_ns, image_ns)
        )

    def is_silent(self, frame: str) -> bool:
        """Whether the frame moves, and its transform has stopped coming."""
        heard = self._heard.get(frame)
        return bool(heard and not heard.static and time.monotonic() - heard.at_s > SILENT_S)

    def _listen(self) -> None:
        for reading in self._readings():
            if reading.kind in (TF, STATIC_TF):
                self._add_tf(reading)
            else:
                self._samples += self.rig.samples(
                    reading.kind, reading.topic, reading.message, reading.received_ns
                )

    def _add_tf(self, reading: Reading) -> None:
        static = reading.kind == STATIC_TF
        self.rig.add_tf(reading.message, static, reading.received_ns)
        for stamped in reading.message.transforms:
            child = frame_name(stamped.child_frame_id)
            if self.rig.tree.parent(child) == frame_name(stamped.header.frame_id):
                self._heard[child] = _Heard(stamped, static, time.monotonic())

"""How the node is doing, and why nothing comes out when nothing does."""

import math
import re
import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from wat3r_core.results import SensorReport, State, Status
from wat3r_core.settings import SENSOR_KINDS
from wat3r_ros import camera_faults
from wat3r_ros.decoding import Sorter
from wat3r_ros.sensor_topics import SensorTopics
from wat3r_ros.subscriptions import CameraTopics

INTERVAL_S = 1.0
NO_IMAGE_S = 5.0
_RATE_REPORTS = 5
_NEW_SEGMENT_WARNING_S = 10.0
_OK, _WARN, _ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR

_STATES = {
    State.INITIALISING: (_OK, "Initialising: poses start once the camera has moved enough."),
    State.TRACKING: (_OK, "Tracking."),
    State.NETWORK_ONLY: (_WARN, "Nothing can be tracked: poses come from the network alone, late."),
    State.COASTING: (_WARN, "Coasting: poses come from the sensors alone, and drift."),
    State.LOST: (_WARN, "Lost: neither the tracker nor the network can pose the images."),
}


@dataclass(frozen=True)
class Progress:
    """The feed thread's report. `run` is 0 until the model is loaded.

    `images`, `poses` and `depths` count from the node's start, the rest from the run's.
    """

    model: str
    device: str
    run: int = 0
    started: bool = False
    state: State = State.INITIALISING
    status: Status = field(default_factory=Status)
    map_frame: str = ""
    odom_owner: str = "nobody"
    calibrated: bool = False
    images: int = 0
    poses: int = 0
    depths: int = 0
    keyframes: int = 0
    segment: int = 0
    unreadable: int = 0
    image_fault: str = ""
    footage_fault: str = ""
    tracking_delay_s: float = 0.0
    depth_delay_s: float = 0.0
    warnings: tuple[str, ...] = ()


class Diagnostics:
    """Publishes `/diagnostics`, and logs each trouble when it begins."""

    def __init__(
        self, node: Node, topics: CameraTopics, sorter: Sorter, sensors: SensorTopics
    ) -> None:
        self._node, self._topics, self._sensors = node, topics, sensors
        self._sorter = sorter
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._counts: deque[tuple[float, ...]] = deque(maxlen=_RATE_REPORTS + 1)
        self._loading_until_s = self._segment_began_s = time.monotonic()
        self._segment, self._map_frame = 0, ""
        self._logged: set[str] = set()

    @property
    def _image_topic(self) -> str:
        return self._topics.newest.topic if self._topics.newest else ""

    def report(self, progress: Progress, dropped: int) -> None:
        now_s = time.monotonic()
        if not progress.run:
            self._loading_until_s = now_s
        if progress.segment != self._segment:
            # Back in an earlier segment, the vehicle has found itself again.
            self._segment_began_s = now_s if progress.segment > self._segment else -math.inf
            self._segment = progress.segment
        if progress.map_frame not in ("", self._map_frame):
            self._map_frame = progress.map_frame
            self._node.get_logger().info(f"The map is in the frame '{progress.map_frame}'")
        self._counts.append((now_s, self._topics.received, progress.poses, progress.depths))

        # What a topic does now outranks what its earlier samples showed.
        reports = (*progress.status.sensors, *self._sensors.reports())
        sensors = list({(each.kind, each.source): each for each in reports}.values())
        faults = [_sentence(each) for each in sensors if each.fault]
        warnings = list(dict.fromkeys([*progress.warnings, *faults]))
        warnings += [
            f"{each.topic} is not used. {fault}"
            for each in self._topics.infos
            if (fault := each.type_fault)
        ]
        if self._topics.unstamped:
            warnings.append("The images' stamps are zero, so their arrival times are used.")
        if loss := camera_faults.transport_loss(self._topics):
            warnings.append(loss)
            faults.append(loss)
        level, message = self._verdict(progress, now_s)
        self._log_new(warnings if level == _OK else [message, *warnings])
        if level == _OK and faults:
            level, message = _WARN, " ".join([message, *faults])
        elif loss not in message:
            message = f"{message} {loss}"
        self._publish(level, message, self._values(progress, dropped, sensors, warnings))

    def report_failure(self, error: BaseException) -> None:
        self._publish(_ERROR, f"Stopped: {error}", [KeyValue(key="state", value="failed")])

    def _verdict(self, progress: Progress, now_s: float) -> tuple[bytes, str]:
        if not progress.run:
            return _OK, f"Loading the model {progress.model}. Images are taken once it is ready."
        return self._want_of_images(now_s) or self._verdict_on_images(progress, now_s)

    def _want_of_images(self, now_s: float) -> tuple[bytes, str] | None:
        topics, newest = self._topics, self._topics.newest
        is_overdue = now_s - (newest.received_s if newest else self._loading_until_s) > NO_IMAGE_S
        if newest and not is_overdue:
            return None
        if loss := camera_faults.transport_loss(topics):
            return _WARN, loss
        if not is_overdue:
            return _OK, f"Waiting for images on {topics.name}."
        if fault := camera_faults.wrong_type(topics):
            return _ERROR, fault
        return _WARN, camera_faults.silence(topics, NO_IMAGE_S)

    def _verdict_on_images(self, progress: Progress, now_s: float) -> tuple[bytes, str]:
        topic, infos = self._image_topic, self._topics.infos
        if progress.image_fault:
            return _ERROR, f"The images on {topic} are unreadable. {progress.image_fault}"
        if self._sorter.awaits_keyframe:
            return _WARN, (
                f"Waiting for a keyframe of the video on {topic}. "
                "If this lasts, have the encoder send one every second."
            )
        if progress.footage_fault:
            return _ERROR, f"The images on {topic} are dropped. {progress.footage_fault}"
        if not progress.started and infos:
            return _OK, f"Waiting for CameraInfo on {' or '.join(each.topic for each in infos)}."
        if progress.status.blank and progress.state in (State.INITIALISING, State.LOST):
            return _WARN, "The images show nothing to track: open water, silt or dark."
        is_new = progress.segment and now_s - self._segment_began_s < _NEW_SEGMENT_WARNING_S
        if is_new and progress.state != State.LOST:
            return _WARN, (
                f"Segment {progress.segment} has begun. Its origin is unrelated to that of "
                "earlier poses, so the path and the map start again."
            )
        return _STATES[progress.state]

    def _values(
        self, progress: Progress, dropped: int, sensors: list[SensorReport], warnings: list[str]
    ) -> list[KeyValue]:
        seconds, *counts = np.subtract(self._counts[-1], self._counts[0])
        image_hz, pose_hz, depth_hz = np.divide(counts, max(seconds, INTERVAL_S))
        waiting = "waiting" if progress.run else "loading"
        source = progress.status.scale_source
        is_metric = source != "none"
        values = {
            "state": progress.state.value if progress.started else waiting,
            "model": progress.model,
            "device": progress.device,
            "metric": str(is_metric).lower(),
            "scale_source": source if is_metric else "none: lengths are in arbitrary units",
            "map_frame": progress.map_frame,
            "odom_owner": progress.odom_owner,
            **{kind: _use(kind, sensors) for kind in SENSOR_KINDS},
            "calibrated": str(progress.calibrated).lower(),
            "image_topic": self._image_topic,
            "run": progress.run,
            "segment": progress.segment,
            "keyframes": progress.keyframes,
            "loops": progress.status.loops,
            "image_rate_hz": f"{image_hz:.1f}",
            "pose_rate_hz": f"{pose_hz:.1f}",
            "depth_rate_hz": f"{depth_hz:.1f}",
            "tracking_delay_s": f"{progress.tracking_delay_s:.3f}",
            "depth_delay_s": f"{progress.depth_delay_s:.3f}",
            "images_received": self._topics.received,
            "images_handled": progress.images,
            "images_dropped": dropped,
            "images_unreadable": progress.unreadable,
            "warnings": " ".join(warnings),
        }
        return [KeyValue(key=key, value=str(value)) for key, value in values.items()]

    def _log_new(self, troubles: list[str]) -> None:
        """A count that grows does not make a trouble new."""
        kinds = {re.sub(r"\d+", "", trouble): trouble for trouble in troubles}
        for kind, trouble in kinds.items():
            if kind not in self._logged:
                self._node.get_logger().warning(trouble)
        self._logged = set(kinds)

    def _publish(self, level: bytes, message: str, values: list[KeyValue]) -> None:
        name = self._node.get_fully_qualified_name().lstrip("/")
        status = DiagnosticStatus(
            level=level,
            name=f"{name}: reconstruction",
            message=message,
            hardware_id=self._topics.name,
            values=values,
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)


def _use(kind: str, sensors: list[SensorReport]) -> str:
    return " ".join(_sentence(each) for each in sensors if each.kind == kind) or "none"


def _sentence(sensor: SensorReport) -> str:
    return f"{sensor.source} is " + (f"not used. {sensor.fault}" if sensor.fault else "used.")

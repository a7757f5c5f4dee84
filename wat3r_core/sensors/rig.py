"""A vehicle's messages in; samples and mounted frames out. The node and the bag reader share it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from wat3r_core.frames import NS_PER_S, Frame, Sample
from wat3r_core.results import SensorReport
from wat3r_core.sensors.clocks import TOLERANCE_NS, CameraClock, SensorClock, stamp_ns
from wat3r_core.sensors.mounts import Mounts
from wat3r_core.sensors.readings import READERS, Reader, UnusableError
from wat3r_core.sensors.spikes import SpikeFilter
from wat3r_core.sensors.transforms import TransformTree, frame_name
from wat3r_core.settings import Settings

# How long a DVL's altitude waits for an altimeter to speak up.
_ALTIMETER_SILENCE_NS = 2 * NS_PER_S


@dataclass
class _Sensor:
    kind: str
    reader: Reader
    clock: SensorClock
    first_received_ns: int
    filters: dict[str, SpikeFilter] = field(default_factory=lambda: defaultdict(SpikeFilter))
    has_given: bool = False
    fault: str = ""


class Rig:
    """Pass it every message in the order of arrival, with `received_ns` on any one clock.

    Samples and `tree` are on the camera's clock, so there are no samples before the first image.
    A fault is told once it has lasted `patience_s`, since /tf_static may come after the sensors.
    """

    def __init__(self, settings: Settings, patience_s: float = 2.0) -> None:
        self.tree = TransformTree()
        self._settings, self._patience_ns = settings, round(patience_s * NS_PER_S)
        self._mounts = Mounts(settings, self.tree)
        self._sensors: dict[tuple[str, str], _Sensor] = {}
        self._tf_clocks: dict[str, SensorClock] = {}
        self._camera: CameraClock | None = None
        self._camera_fault = ""
        self._first_image_ns: int | None = None
        self._now_ns = 0

    @property
    def reports(self) -> tuple[SensorReport, ...]:
        """The sensors that were heard, and have given no sample."""
        return tuple(
            SensorReport(sensor.reader.topic, sensor.kind, sensor.fault)
            for sensor in self._sensors.values()
            if sensor.fault and not sensor.has_given and self._is_overdue(sensor.first_received_ns)
        )

    @property
    def clock_warnings(self) -> tuple[str, ...]:
        """Those of the `warnings` that tell of stamps moved onto the camera's clock."""
        return tuple(
            f"The stamps on {sensor.reader.topic} {sensor.clock.note}"
            for sensor in self._sensors.values()
            if sensor.has_given and sensor.clock.note
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is amiss now. A camera needs no mount while it is alone."""
        warnings = [f"{report.source} is not used. {report.fault}" for report in self.reports]
        warnings += self.clock_warnings
        for sensor in self._sensors.values():
            if sensor.has_given and sensor.reader.note:
                warnings.append(f"{sensor.reader.topic}: {sensor.reader.note}")
        if self._sensors and self._camera_fault and self._is_overdue(self._first_image_ns):
            warnings.append(f"No sensor is used without the camera's mount. {self._camera_fault}")
        elif self._sensors and self._mounts.camera_note:
            warnings.append(self._mounts.camera_note)
        return tuple(warnings)

    def add_tf(self, message: Any, static: bool, received_ns: int | None = None) -> None:
        """A TFMessage. With `received_ns`, joints on another clock are moved as sensors are."""
        offset_ns = self._offset_ns(0.0)
        for stamped in message.transforms:
            if frame_name(stamped.header.frame_id) == self._settings.map_frame:
                continue
            header_ns, placed_ns = stamp_ns(stamped.header), None
            if self._camera and received_ns is not None and not static:
                clock = self._tf_clocks.setdefault(stamped.child_frame_id, SensorClock(offset_ns))
                placed_ns = clock.place(header_ns, received_ns, self._camera)
            self.tree.add(
                stamped, static, header_ns + offset_ns if placed_ns is None else placed_ns
            )

    def set_clock(self, image_ns: int, received_ns: int) -> None:
        """Note an image's stamp and arrival, as `mounted` does. If time goes back, start anew."""
        if self._camera and image_ns < self._camera.stamp_ns - TOLERANCE_NS:
            self._sensors.clear()
            self._tf_clocks.clear()
        self._camera, self._now_ns = CameraClock(image_ns, received_ns), received_ns
        if self._first_image_ns is None:
            self._first_image_ns = received_ns

    def mounted(self, frame: Frame, frame_id: str, received_ns: int) -> Frame:
        """The frame with its `base_from_camera`, which is None if it is unknown."""
        self.set_clock(frame.stamp_ns, received_ns)
        mount = self._mounts.base_from_camera(frame_id, frame.stamp_ns)
        self._camera_fault = self._mounts.why_missing("camera", frame_id) if mount is None else ""
        return replace(frame, base_from_camera=mount)

    def samples(self, kind: str, topic: str, message: Any, received_ns: int) -> list[Sample]:
        """What this message gives or bears out. `kind` is one of `SENSOR_KINDS`."""
        if self._camera is None:
            return []
        self._now_ns = received_ns
        if (kind, topic) not in self._sensors:
            clock = SensorClock(self._offset_ns(self._settings.time_offset_s(kind)))
            self._sensors[kind, topic] = _Sensor(kind, READERS[kind](topic), clock, received_ns)
        sensor = self._sensors[kind, topic]
        try:
            read = self._read(sensor, message, received_ns, self._camera)
        except UnusableError as error:
            sensor.fault = str(error)
            return []
        samples = [
            admitted
            for sample in read
            if sample.source == topic or self._lacks_altimeter(sensor)
            for admitted in sensor.filters[sample.source].admit(sample)
        ]
        sensor.has_given |= bool(samples)
        sensor.fault = "No two of its readings in a row agree."
        return samples

    def _read(
        self, sensor: _Sensor, message: Any, received_ns: int, camera: CameraClock
    ) -> list[Sample]:
        placed_ns = sensor.clock.place(stamp_ns(message.header), received_ns, camera)
        frame_id = sensor.reader.frame_id(message)
        mount = self._mounts.base_from_sensor(sensor.kind, frame_id, placed_ns or camera.stamp_ns)
        if mount is None:
            raise UnusableError(self._mounts.why_missing(sensor.kind, frame_id))
        if placed_ns is None:
            raise UnusableError("Its stamps are off the camera's clock, and do not keep pace.")
        return sensor.reader.read(message, placed_ns, mount)

    def _lacks_altimeter(self, dvl: _Sensor) -> bool:
        return (
            self._settings.range_topic != "off"
            and self._now_ns - dvl.first_received_ns >= _ALTIMETER_SILENCE_NS
            and not any(each.kind == "range" and each.has_given for each in self._sensors.values())
        )

    def _offset_ns(self, own_s: float) -> int:
        """Images keep their stamps, so the camera's offset moves everything else the other way."""
        return round((own_s - self._settings.camera_time_offset) * NS_PER_S)

    def _is_overdue(self, since_ns: int | None) -> bool:
        return since_ns is not None and abs(self._now_ns - since_ns) >= self._patience_ns

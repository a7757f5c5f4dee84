"""A ROS 1 or ROS 2 bag as a recording. No ROS is needed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame, Sample
from wat3r_core.readers.bag_file import BagFile, Record
from wat3r_core.readers.bag_sensors import BagSensors, in_working_order, is_tf
from wat3r_core.readers.camera_info import calibration_from_message
from wat3r_core.readers.image_stamps import ImageStamps
from wat3r_core.readers.messages import ImageDecoder, is_depth
from wat3r_core.readers.source import Recording
from wat3r_core.readers.topics import (
    CAMERA_INFO_TYPE,
    Topic,
    choose_camera_info_topic,
    choose_image_topic,
)
from wat3r_core.sensors.clocks import stamp_ns
from wat3r_core.settings import Settings

# Sensors are read from this long before the first image.
_LEAD_IN_NS = 3 * NS_PER_S


class BagRecording(Recording):
    """One camera of a bag. `parts` is the bag itself, or the files of one without metadata."""

    def __init__(
        self,
        path: Path,
        parts: Sequence[Path],
        image_topic: str | None,
        settings: Settings,
        resources: ExitStack,
    ) -> None:
        super().__init__(path)
        self._bag = BagFile(path, parts, resources)
        self.topic = choose_image_topic(self._bag.topics, image_topic, self._holds_depth)
        self.frame_count = self.topic.count
        self.calibration = self._find_calibration(self._bag.topics)
        self._sensors = BagSensors(self._bag, settings)
        self._decoder = ImageDecoder()
        first = [(stamp_ns(message.header), ns) for ns, message in self._bag.probe(self.topic)]
        self._stamps = ImageStamps(self.topic.name, first, self._sensors.leads_ns())
        self._start_ns = first[0][1] if first else 0
        self._sensors.rig.set_clock(self._start_ns + self._stamps.lead_ns, self._start_ns)

    def _read(self) -> Iterator[Frame | Sample]:
        self._sensors.learn_static_tf()
        records = self._bag.records([self.topic, *self._sensors.topics])
        seen = 0
        try:
            for record in in_working_order(records) if self._sensors.topics else records:
                if record.topic == self.topic:
                    seen += 1
                    yield from self._frames(record)
                elif is_tf(record.topic) or (
                    record.received_ns >= self._start_ns - _LEAD_IN_NS and seen != self.topic.count
                ):
                    yield from self._sensors.take(record)
        except InputError as error:
            self.warnings.append(
                f"Reading stopped after {seen} of {self.topic.count} images. {error}"
            )
        else:
            if seen < self.topic.count:
                self.warnings.append(
                    f"The bag holds {seen} of the {self.topic.count} images that it lists."
                )
        finally:
            self.warnings += [*self._stamps.warnings, *self._sensors.warnings]
            self.sensors = self._sensors.reports

    def _frames(self, record: Record) -> Iterator[Frame]:
        """The record's frame, if it decodes. A late one is no guide to the camera's clock."""
        try:
            message = self._bag.message(record)
            ((_, rgb),) = self._decoder.decode(message, None)
        except InputError as error:
            self._drop(str(error))
            return
        frame = Frame(self._stamps.stamp_ns(stamp_ns(message.header), record.received_ns), rgb)
        if not self._is_late(frame):
            frame = self._sensors.rig.mounted(frame, message.header.frame_id, record.received_ns)
        yield frame

    def _holds_depth(self, topic: Topic) -> bool:
        return any(is_depth(message, topic.name) for _, message in self._bag.probe(topic, 1))

    def _find_calibration(self, topics: Sequence[Topic]) -> Calibration | None:
        info = choose_camera_info_topic(topics, self.topic)
        if info is None:
            if names := [t.name for t in topics if t.message_type == CAMERA_INFO_TYPE and t.count]:
                self.warnings.append(
                    f"No CameraInfo is used: none of {', '.join(names)} is named as that of "
                    f"{self.topic.name}."
                )
            return None
        fault = "Its camera matrix is empty."
        for _, message in self._bag.probe(info):
            try:
                if calibration := calibration_from_message(message, self.topic.name):
                    return calibration.resized(*(self._image_size() or calibration.size))
            except InputError as error:
                fault = str(error)
        self.warnings.append(f"The CameraInfo on {info.name} is not used. {fault}")
        return None

    def _image_size(self) -> tuple[int, int] | None:
        for _, message in self._bag.probe(self.topic):
            with suppress(InputError):
                height, width, _ = ImageDecoder().decode(message, None)[0][1].shape
                return width, height
        return None

"""A ROS 1 or ROS 2 bag as a recording. No ROS is needed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.readers.messages import ImageDecoder, calibration_from_message, is_depth, stamp_ns
from wat3r_core.readers.source import Recording
from wat3r_core.readers.topics import (
    CAMERA_INFO_TYPE,
    Topic,
    choose_camera_info_topic,
    choose_image_topic,
)

# How many of a topic's first messages are looked at to judge it.
_PROBED_MESSAGES = 8
# A header further than this from the record time is on another clock.
_MAX_CLOCK_GAP_NS = 60 * NS_PER_S


class BagRecording(Recording):
    """One camera of a bag. `parts` is the bag itself, or the files of one without metadata."""

    def __init__(
        self, path: Path, parts: Sequence[Path], image_topic: str | None, resources: ExitStack
    ) -> None:
        super().__init__(path)
        try:
            # Humble's SQLite bags carry no type definitions.
            reader = AnyReader(parts, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._reader = resources.enter_context(reader)
        except Exception as error:  # See `_records`.
            raise InputError(
                f"Cannot read the bag {path}: {str(error).rstrip('.')}. If its recording was cut "
                "off, repair a copy with `mcap recover`, `ros2 bag reindex` or `rosbag reindex`."
            ) from error
        topics = self._topics()
        self.topic = choose_image_topic(topics, image_topic, self._holds_depth)
        self.frame_count = self.topic.count
        self.calibration = self._find_calibration(topics)
        self._use_headers = self._headers_are_sound()

    def _read(self) -> Iterator[Frame]:
        decoder = ImageDecoder()
        header_offset_ns, last_ns = 0, -1
        restamped = seen = 0
        try:
            for record_ns, data in self._records(self.topic):
                seen += 1
                try:
                    message = self._deserialize(data, self.topic)
                    rgb = decoder.decode(message)
                except InputError as error:
                    self._drop(str(error))
                    continue
                capture_ns = record_ns
                if self._use_headers:
                    header_ns = stamp_ns(message.header)
                    if _is_sound(header_ns, record_ns) and header_ns != last_ns:
                        header_offset_ns, last_ns = header_ns - record_ns, header_ns
                    else:
                        restamped += 1
                    capture_ns += header_offset_ns
                yield Frame(capture_ns, rgb)
        except InputError as error:
            self.warnings.append(
                f"Reading stopped after {seen} of {self.topic.count} images. {error}"
            )
        else:
            if seen < self.topic.count:
                self.warnings.append(
                    f"The bag holds {seen} of the {self.topic.count} images that it lists."
                )
        if restamped:
            self.warnings.append(
                f"{restamped} of {seen} images have a header stamp that is zero, repeated or far "
                "from the record time. Their stamps come from the record time."
            )

    def _topics(self) -> list[Topic]:
        counts: Counter[tuple[str, str]] = Counter()
        for connection in self._reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
        return [Topic(name, kind, count) for (name, kind), count in sorted(counts.items())]

    def _records(self, topic: Topic) -> Iterator[tuple[int, bytes]]:
        """The record time and the bytes of each message."""
        connections = [
            connection
            for connection in self._reader.connections
            if (connection.topic, connection.msgtype) == (topic.name, topic.message_type)
        ]
        try:
            for _, record_ns, data in self._reader.messages(connections):
                yield record_ns, data
        # On a damaged file, rosbags lets errors of SQLite, struct and each decompressor through.
        except Exception as error:
            raise InputError(f"The bag {self.name} is damaged: {error}") from error

    def _deserialize(self, data: bytes, topic: Topic) -> Any:
        try:
            return self._reader.deserialize(data, topic.message_type)
        except (AnyReaderError, KeyError) as error:
            raise InputError(f"A message on {topic.name} is malformed: {error}") from error

    def _probe(self, topic: Topic) -> Iterator[tuple[int, Any]]:
        """The record time and message of the first few. Faults are left for `_read` to report."""
        with suppress(InputError):
            for record_ns, data in islice(self._records(topic), _PROBED_MESSAGES):
                with suppress(InputError):
                    yield record_ns, self._deserialize(data, topic)

    def _holds_depth(self, topic: Topic) -> bool:
        return any(is_depth(message, topic.name) for _, message in islice(self._probe(topic), 1))

    def _headers_are_sound(self) -> bool:
        stamps = [(stamp_ns(message.header), ns) for ns, message in self._probe(self.topic)]
        sound = {header_ns for header_ns, record_ns in stamps if _is_sound(header_ns, record_ns)}
        if 2 * len(sound) >= len(stamps):
            return True
        self.warnings.append(
            f"The header stamps on {self.topic.name} are zero, repeated or over "
            f"{_MAX_CLOCK_GAP_NS // NS_PER_S} s from the record time, which is used instead."
        )
        return False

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
        for _, message in self._probe(info):
            try:
                if calibration := calibration_from_message(message, self.topic.name):
                    return calibration.resized(*(self._image_size() or calibration.size))
            except InputError as error:
                fault = str(error)
        self.warnings.append(f"The CameraInfo on {info.name} is not used. {fault}")
        return None

    def _image_size(self) -> tuple[int, int] | None:
        for _, message in self._probe(self.topic):
            with suppress(InputError):
                height, width, _ = ImageDecoder().decode(message).shape
                return width, height
        return None


def _is_sound(header_ns: int, record_ns: int) -> bool:
    """A simulation may start at time zero; then the record time is zero too."""
    if header_ns == 0:
        return record_ns == 0
    return abs(header_ns - record_ns) <= _MAX_CLOCK_GAP_NS

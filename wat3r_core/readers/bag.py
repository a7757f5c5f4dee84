"""A ROS 1 or ROS 2 bag as a recording. No ROS is needed."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame, Sample
from wat3r_core.readers.bag_file import BagFile, Record
from wat3r_core.readers.bag_pictures import BagPictures, Picture, holds_video
from wat3r_core.readers.bag_sensors import BagSensors, in_working_order
from wat3r_core.readers.calibration_choice import ChosenCalibration, choose_calibration
from wat3r_core.readers.image_stamps import ImageStamps
from wat3r_core.readers.messages import header_of, is_depth
from wat3r_core.readers.record_pace import AS_RECORDED, is_hurried, pace_between
from wat3r_core.readers.source import WHOLE, Recording
from wat3r_core.readers.topics import (
    CAMERA_INFO_TYPE,
    Topic,
    choose_camera_info_topic,
    choose_image_topic,
    is_tf,
)
from wat3r_core.sensors.clocks import stamp_ns
from wat3r_core.settings import Settings

# Sensors are read from this long before the first image, and video from at least as long.
_LEAD_IN_NS = 3 * NS_PER_S
# TF and sensors are read for this long after a span, so that they enclose its last image.
_LEAD_OUT_NS = NS_PER_S


class BagRecording(Recording):
    """One camera of `bag`, which is on `topic`. A span goes by record time."""

    def __init__(
        self, path: Path, bag: BagFile, image_topic: str | None, settings: Settings
    ) -> None:
        super().__init__(path)
        self.bag = bag
        try:
            self.topic = choose_image_topic(bag.topics, image_topic, self._holds_depth)
        except InputError as error:
            raise InputError("\n".join([str(error), *bag.losses])) from error
        self.frame_count = self.topic.count
        self.bag_sensors = BagSensors(bag, settings)
        # The recording's own first images set the clock, so that a span has the same stamps.
        first, leads_ns = self._stamped(), self.bag_sensors.leads_ns()
        if is_hurried(first, self.topic.count, bag.end_ns - bag.start_ns, leads_ns):
            self._keep_pace(first)
            first, leads_ns = self._stamped(), self.bag_sensors.leads_ns()
        self.duration_s = (bag.end_ns - bag.start_ns) / NS_PER_S
        self.stamps = ImageStamps(self.topic.name, first, leads_ns)
        self._first_image_ns = first[0][1] if first else bag.start_ns
        self._first_picture: np.ndarray | None = None
        self._state([*bag.losses, *self.stamps.warnings])

    def first_picture(self) -> np.ndarray:
        """From a short pass of its own, which reads no sensors."""
        if self._first_picture is None:
            faults: list[str] = []
            pictures = BagPictures(self.bag, self.topic, self._window_ns, faults.append)
            records = self.bag.records([self.topic], *self._reading_window_ns)
            with closing(pictures.of(records)) as found:
                picture = next(found, None)
            self._state(self.bag.losses)
            if picture is None:
                self.warnings += pictures.warnings
                if faults or pictures.seen:
                    self._drop(faults[0] if faults else " ".join(self.warnings))
                raise self._no_frame()
            self._first_picture = picture.rgb
        return self._first_picture

    def _stamped(self, start_ns: int | None = None) -> list[tuple[int, int]]:
        """The header stamp and the record time of a few images."""
        probed = self.bag.probe(self.topic, start_ns=start_ns)
        return [(stamp_ns(header_of(message)), ns) for ns, message in probed]

    def _keep_pace(self, first: list[tuple[int, int]]) -> None:
        """Stretch the record times to the headers' pace."""
        late = self._stamped((first[0][1] + 3 * self.bag.end_ns) // 4) or first
        if (pace := pace_between(first[0], late[-1])) is not AS_RECORDED:
            self.bag.set_pace(pace)
            self.warnings.append(
                f"The bag was written faster than it was filmed, by the header stamps on "
                f"{self.topic.name}. Those are used, and its record times are stretched to fit."
            )

    @property
    def _window_ns(self) -> tuple[int, int]:
        return self.bag.start_ns + self.span.start_ns, self.bag.start_ns + self.span.end_ns

    @cached_property
    def _reading_window_ns(self) -> tuple[int, int]:
        """Video is read from as far back as its keyframe."""
        start_ns, stop_ns = self._window_ns
        lead_in_ns = _LEAD_IN_NS
        if holds_video(self.bag, self.topic) and start_ns <= self.bag.end_ns:
            while start_ns - lead_in_ns > self._first_image_ns and not self._has_picture(
                start_ns - lead_in_ns, start_ns + 1
            ):
                lead_in_ns *= 2
        return start_ns - lead_in_ns, stop_ns + _LEAD_OUT_NS

    def _has_picture(self, start_ns: int, stop_ns: int) -> bool:
        pictures = BagPictures(self.bag, self.topic, (start_ns, stop_ns), lambda _: None)
        with closing(pictures.of(self.bag.records([self.topic], start_ns, stop_ns))) as found:
            return next(found, None) is not None

    def _in_span(self) -> Generator[Frame | Sample, None, None]:
        """A stamp says nothing of the span here, and `_read` keeps to it."""
        yield from self._read()

    def _read(self) -> Iterator[Frame | Sample]:
        first_ns = max(self._first_image_ns, self._window_ns[0])
        self.bag_sensors.rig.set_clock(first_ns + self.stamps.lead_ns, first_ns)
        self.bag_sensors.learn_static_tf(self._reading_window_ns[0])
        pictures = BagPictures(self.bag, self.topic, self._window_ns, self._drop)
        records = self.bag.records([self.topic, *self.bag_sensors.topics], *self._reading_window_ns)
        try:
            try:
                for record in in_working_order(records) if self.bag_sensors.topics else records:
                    if record.topic == self.topic:
                        yield from map(self._frame, pictures.take(record))
                    elif is_tf(record.topic) or self._is_beside_images(record, first_ns, pictures):
                        yield from self.bag_sensors.take(record)
            except InputError as error:
                self.warnings.append(f"Reading stopped after {pictures.seen} images. {error}")
            else:
                if self.span == WHOLE and pictures.seen < self.topic.count:
                    self.warnings.append(
                        f"The bag holds {pictures.seen} of the {self.topic.count} images that it "
                        "lists."
                    )
            yield from map(self._frame, pictures.flush())
        finally:
            self._state([*self.bag.losses, *pictures.warnings])
            self._state([*self.stamps.warnings, *self.bag_sensors.warnings])
            self.sensors = self.bag_sensors.reports

    def _is_beside_images(self, record: Record, first_ns: int, pictures: BagPictures) -> bool:
        return record.received_ns >= first_ns - _LEAD_IN_NS and pictures.seen != self.topic.count

    def _frame(self, picture: Picture) -> Frame:
        """A late one is no guide to the camera's clock."""
        frame = Frame(self.stamps.stamp_ns(picture.header_ns, picture.received_ns), picture.rgb)
        if self._is_late(frame):
            return frame
        return self.bag_sensors.rig.mounted(frame, picture.frame_id, picture.received_ns)

    def _state(self, warnings: list[str]) -> None:
        self.warnings += [warning for warning in warnings if warning not in self.warnings]

    def _holds_depth(self, topic: Topic) -> bool:
        return any(is_depth(message, topic.name) for _, message in self.bag.probe(topic, 1))

    def _choose_calibration(self, settings: Settings, size: tuple[int, int]) -> ChosenCalibration:
        info = choose_camera_info_topic(self.bag.topics, self.topic)
        if info is not None:
            messages = self._camera_infos(info)
            return choose_calibration(settings, size, self.topic.name, info.name, messages)
        names = [t.name for t in self.bag.topics if t.message_type == CAMERA_INFO_TYPE and t.count]
        if names and not settings.calibration:
            warning = (
                f"No CameraInfo is used: none of {', '.join(names)} is named as that of "
                f"{self.topic.name}."
            )
            return ChosenCalibration(warnings=(warning,))
        return choose_calibration(settings, size, self.topic.name)

    def _camera_infos(self, info: Topic) -> Iterator[object]:
        """A span's own come first, as the camera may have been set up anew by then."""
        if self.span.start_s and info.count > 1:
            start_ns, stop_ns = self._window_ns
            for received_ns, message in self.bag.probe(info, start_ns=start_ns):
                if received_ns < stop_ns:
                    yield message
        yield from (message for _, message in self.bag.probe(info))

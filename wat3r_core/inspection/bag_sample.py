"""Passes a few stretches of a bag through the stamps, the rig and the decoder of a run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.inspection.pictures import PictureCheck
from wat3r_core.navigation.logs import Logbook
from wat3r_core.readers.bag import BagRecording
from wat3r_core.readers.bag_file import Record
from wat3r_core.readers.bag_pictures import BagPictures, Picture, holds_video
from wat3r_core.readers.bag_sensors import in_working_order
from wat3r_core.readers.messages import header_of
from wat3r_core.readers.topics import Topic, is_static_tf, is_tf
from wat3r_core.sensors.clocks import stamp_ns
from wat3r_core.settings import Settings

STRETCH_NS = 2 * NS_PER_S
# A slow topic is read on past a stretch, until it has given this many messages.
_MIN_MESSAGES = 8
# Sensors and TF are read from this long before the first image, and as long after the last.
_MARGIN_NS = NS_PER_S // 2
_NO_PICTURE = np.zeros((0, 0, 3), np.uint8)


@dataclass
class Heard:
    """A topic's header stamps and record times, by each stretch's start, and its last message."""

    stretches: dict[int, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    last: Any = None

    @property
    def count(self) -> int:
        return sum(map(len, self.stretches.values()))


class BagSample:
    """What is known after `read`. `faults` tell why images did not decode.

    `window_ns` holds the images that a run reads. `base_from_camera` (4, 4) is the last known.
    It uses up the `recording`'s sensors and stamps, in place of its stream.
    """

    def __init__(
        self,
        recording: BagRecording,
        settings: Settings,
        window_ns: tuple[int, int],
        check: PictureCheck,
    ) -> None:
        bag, camera = recording.bag, recording.topic
        self.sensors, self.stamps = recording.bag_sensors, recording.stamps
        self.logbook = Logbook(settings.water_density)
        self.heard: dict[Topic, Heard] = defaultdict(Heard)
        self.faults: list[str] = []
        self.late = 0
        self.base_from_camera: np.ndarray | None = None
        self._bag, self._camera, self._window_ns, self._check = bag, camera, window_ns, check
        self._pictures = BagPictures(bag, camera, window_ns, self.faults.append)
        # A video's packets need not come in the order of their pictures.
        self._keeps_order = not holds_video(bag, camera)
        self._last_ns: int | None = None

    def read(self, starts_ns: Sequence[int]) -> None:
        """A stretch from each of the rising `starts_ns`, which begin at the first image."""
        first_ns, *later_ns = starts_ns
        self.sensors.rig.set_clock(first_ns + self.stamps.lead_ns, first_ns)
        self.sensors.learn_static_tf(first_ns)
        limits_ns = [*later_ns, self._window_ns[1] + _MARGIN_NS]
        for start_ns, limit_ns in zip(starts_ns, limits_ns, strict=True):
            tried_before = self._tried
            for record in in_working_order(self._stretch(start_ns, limit_ns)):
                if record.topic != self._camera:
                    self._take_reading(record, start_ns)
                elif self._window_ns[0] <= record.received_ns < self._window_ns[1]:
                    self._take_stamp(record, start_ns)
                    if self._tried - tried_before < self._check.per_stretch:
                        self._look_at(self._pictures.take(record))
            self._look_at(self._pictures.flush())

    @property
    def _tried(self) -> int:
        return self._check.count + len(self.faults)

    def _stretch(self, start_ns: int, limit_ns: int) -> Iterator[Record]:
        topics = [self._camera, *self.sensors.topics]
        stop_ns = start_ns + STRETCH_NS
        if stop_ns + _MARGIN_NS >= limit_ns:
            stop_ns = limit_ns
        if start_ns == self._window_ns[0]:
            start_ns -= _MARGIN_NS
        counts: Counter[Topic] = Counter()
        for record in self._bag.records(topics, start_ns, stop_ns):
            counts[record.topic] += 1
            yield record
        tails = [
            islice(self._bag.records([topic], stop_ns, limit_ns), _MIN_MESSAGES - counts[topic])
            for topic in topics
            if counts[topic] < _MIN_MESSAGES and not is_static_tf(topic) and stop_ns < limit_ns
        ]
        yield from merge(*tails, key=attrgetter("received_ns"))

    def _take_reading(self, record: Record, stretch: int) -> None:
        if not is_tf(record.topic):
            self._note(record, stretch)
        for sample in self.sensors.take(record):
            self.logbook.add(sample)

    def _take_stamp(self, record: Record, stretch: int) -> None:
        if (header := self._note(record, stretch)) is None:
            return
        placed_ns = self.stamps.stamp_ns(stamp_ns(header), record.received_ns)
        if self._last_ns is not None and placed_ns <= self._last_ns:
            self.late += self._keeps_order
            return
        self._last_ns, frame = placed_ns, Frame(placed_ns, _NO_PICTURE)
        mount = self.sensors.rig.mounted(
            frame, header.frame_id, record.received_ns
        ).base_from_camera
        if mount is not None:
            self.base_from_camera = mount

    def _note(self, record: Record, stretch: int) -> Any:
        """Returns the header. A malformed message has none: the decoder or the rig tells of it."""
        with suppress(InputError):
            message = self._bag.message(record)
            heard, header = self.heard[record.topic], header_of(message)
            heard.last = message
            heard.stretches[stretch].append((stamp_ns(header), record.received_ns))
            return header
        return None

    def _look_at(self, pictures: list[Picture]) -> None:
        for picture in pictures:
            self._check.add(picture.rgb, (picture.received_ns - self._bag.start_ns) / NS_PER_S)

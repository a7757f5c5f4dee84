"""A bag's sensors and TF, read in one pass with its images."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S, Sample
from wat3r_core.readers.bag_file import BagFile, Record
from wat3r_core.readers.messages import IMAGE_TYPES
from wat3r_core.readers.sensor_topics import choose_sensor_topics
from wat3r_core.readers.topics import Topic, is_static_tf, is_tf
from wat3r_core.results import SensorReport
from wat3r_core.sensors.clocks import stamp_ns
from wat3r_core.sensors.rig import Rig
from wat3r_core.settings import Settings

# Images wait longest, so that the TF and the samples on both sides of their stamps come first.
_IMAGE_WAIT_NS = NS_PER_S
_SAMPLE_WAIT_NS = NS_PER_S // 2
_MAX_WAITING_BYTES = 128 << 20


class BagSensors:
    """`topics` is what to read besides the images. Without a sensor it is empty: no TF either."""

    def __init__(self, bag: BagFile, settings: Settings) -> None:
        self.rig = Rig(settings, patience_s=0)
        self._bag = bag
        self.choice = choose_sensor_topics(
            bag.topics, settings, lambda topic: [message for _, message in bag.probe(topic)]
        )
        self.topics = [topic for _, topic in self.choice.kinds]
        if self.topics:
            self.topics += filter(is_tf, bag.topics)
        self._malformed: Counter[str] = Counter()
        self._heard: set[Topic] = set()

    @property
    def reports(self) -> tuple[SensorReport, ...]:
        """Of the sensors that gave no samples."""
        return (*self.rig.reports, *self._silent(), *self.choice.passed_over)

    @property
    def warnings(self) -> list[str]:
        return [
            *self.rig.warnings,
            *(f"{report.source} is not used. {report.fault}" for report in self._silent()),
            *(f"Dropped {n} malformed messages on {name}." for name, n in self._malformed.items()),
        ]

    def leads_ns(self) -> list[int]:
        """Header stamp less record time, of each sensor's first messages that have a stamp."""
        return [
            header_ns - record_ns
            for _, topic in self.choice.kinds
            for record_ns, message in self._bag.probe(topic)
            if (header_ns := stamp_ns(message.header))
        ]

    def learn_static_tf(self, start_ns: int) -> None:
        """The mounts as of `start_ns`. A frame's first one holds, however late it was recorded."""
        for topic in filter(is_static_tf, self.topics):
            for received_ns, message in self._bag.probe(topic, limit=None):
                if received_ns < start_ns:
                    self.rig.add_tf(message, True, received_ns)
                for stamped in message.transforms:
                    if self.rig.tree.parent(stamped.child_frame_id) is None:
                        self.rig.tree.add(stamped, static=True)

    def take(self, record: Record) -> list[Sample]:
        try:
            message = self._bag.message(record)
        except InputError:
            self._malformed[record.topic.name] += 1
            return []
        self._heard.add(record.topic)
        if is_tf(record.topic):
            self.rig.add_tf(message, is_static_tf(record.topic), record.received_ns)
        return [
            sample
            for kind, topic in self.choice.kinds
            if topic == record.topic
            for sample in self.rig.samples(kind, topic.name, message, record.received_ns)
        ]

    def _silent(self) -> list[SensorReport]:
        return [
            SensorReport(topic.name, kind, "It has no readable message beside the images.")
            for kind, topic in self.choice.kinds
            if topic not in self._heard
        ]


def in_working_order(records: Iterable[Record]) -> Iterator[Record]:
    """TF ahead of samples, and samples ahead of images. A damaged bag still gives all it can."""
    waiting: list[tuple[int, int, Record]] = []
    waiting_bytes, damage = 0, None
    try:
        for index, record in enumerate(records):
            heappush(waiting, (record.received_ns + _wait_ns(record.topic), index, record))
            waiting_bytes += len(record.data)
            while waiting and (
                waiting[0][0] <= record.received_ns or waiting_bytes > _MAX_WAITING_BYTES
            ):
                *_, due = heappop(waiting)
                waiting_bytes -= len(due.data)
                yield due
    except InputError as error:
        damage = error
    yield from (record for *_, record in sorted(waiting))
    if damage:
        raise damage


def _wait_ns(topic: Topic) -> int:
    if topic.message_type in IMAGE_TYPES:
        return _IMAGE_WAIT_NS
    return 0 if is_tf(topic) else _SAMPLE_WAIT_NS

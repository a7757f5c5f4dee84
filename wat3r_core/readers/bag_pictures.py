"""The records of one image topic to pictures, each with the times of its own message."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.limits import OversizeWatch
from wat3r_core.readers.bag_file import BagFile, Record
from wat3r_core.readers.messages import ImageDecoder, header_of
from wat3r_core.readers.topics import Topic
from wat3r_core.readers.video_messages import is_video
from wat3r_core.sensors.clocks import stamp_ns

# The bit depth is judged at this many times, spread over the bag.
_SAMPLED_TIMES = 8

# A message's header stamp, frame and record time.
_Label = tuple[int, str, int]


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    header_ns: int
    frame_id: str
    received_ns: int


def holds_video(bag: BagFile, topic: Topic) -> bool:
    return any(is_video(message) for _, message in bag.probe(topic, 1))


class BagPictures:
    """Gives those recorded within `window_ns`, and tells `drop` why one of them does not decode.

    Video from outside the window is decoded too, as the pictures within it may build on that.
    `seen` counts the records within the window.
    """

    def __init__(
        self,
        bag: BagFile,
        topic: Topic,
        window_ns: tuple[int, int],
        drop: Callable[[str], None],
    ) -> None:
        self.seen = 0
        self._bag, self._topic, self._drop = bag, topic, drop
        self._window_ns = range(*window_ns)
        self._is_video = holds_video(bag, topic)
        self._decoder: ImageDecoder[_Label] = ImageDecoder()
        self._decoder.sample(self._spread())
        self._sizes = OversizeWatch()
        self._last_ns: int | None = None
        self._skipped = 0

    @property
    def warnings(self) -> list[str]:
        if not self._skipped:
            return []
        return [f"Passed over {self._skipped} video packets on {self._topic.name} for a keyframe."]

    def of(self, records: Iterable[Record]) -> Generator[Picture, None, None]:
        for record in records:
            yield from self.take(record)
        yield from self.flush()

    def take(self, record: Record) -> list[Picture]:
        is_wanted = record.received_ns in self._window_ns
        self.seen += is_wanted
        if self._is_video:
            if self._last_ns and self._bag.has_loss_between(self._last_ns, record.received_ns):
                self._decoder.lost()
            self._last_ns = record.received_ns
        elif not is_wanted:
            return []
        skipped_before = self._decoder.skipped
        try:
            message = self._message(record)
            header = header_of(message)
            label = stamp_ns(header), header.frame_id, record.received_ns
            return self._wanted(self._decoder.decode(message, label))
        except InputError as error:
            self._sizes.note_fault(error)
            if is_wanted:
                self._drop(str(error))
            return []
        finally:
            self._skipped += is_wanted * (self._decoder.skipped - skipped_before)

    def flush(self) -> list[Picture]:
        return self._wanted(self._decoder.flush())

    def _message(self, record: Record) -> Any:
        try:
            return self._bag.message(record)
        except InputError:
            self._decoder.lost()
            raise

    def _wanted(self, decoded: list[tuple[_Label, np.ndarray]]) -> list[Picture]:
        if decoded:
            self._sizes.note_fit()
        pictures = (Picture(rgb, *label) for label, rgb in decoded)
        return [picture for picture in pictures if picture.received_ns in self._window_ns]

    def _spread(self) -> Iterator[Any]:
        start_ns, end_ns = self._bag.start_ns, self._bag.end_ns
        for step in range(_SAMPLED_TIMES):
            at_ns = start_ns + (end_ns - start_ns) * step // _SAMPLED_TIMES
            yield from (message for _, message in self._bag.probe(self._topic, 1, at_ns))

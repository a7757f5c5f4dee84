"""Compressed files in a row, known from their metadata, so that none is unpacked early."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from wat3r_core.readers.containers.metadata import Metadata, TopicKey
from wat3r_core.readers.containers.part import Entry, Part, Query
from wat3r_core.readers.containers.recorder_clock import MIN_STEP_NS, undo_steps_within
from wat3r_core.readers.containers.store import Channel


def bears_out(first: Part, metadata: Metadata) -> bool:
    """The first part is unpacked in any case, and so can vouch for the metadata.

    If the recording starts before it, the clock was set back so far that parts are out of order.
    """
    return (
        first.times_ns is not None
        and 0 <= first.times_ns[0] - metadata.start_ns <= MIN_STEP_NS
        and first.times_ns[1] <= metadata.end_ns
        and first.counts < metadata.counts
    )


class PackedParts:
    """Reads as one `Part` does. Steps of the recorder's clock are undone as their parts are met."""

    def __init__(self, parts: Sequence[Part], metadata: Metadata) -> None:
        self.counts: Counter[TopicKey] = metadata.counts
        self._parts = parts
        self._start_ns = parts[0].times_ns[0] if parts[0].times_ns else metadata.start_ns
        self.times_ns: tuple[int, int] | None = self._start_ns, metadata.end_ns
        self._undone_ns: dict[int, int] = {}

    def entries(self, query: Query) -> Generator[Entry, None, None]:
        for part, own_query, shift_ns in self._visits(query):
            with closing(part.entries(own_query)) as entries:
                for time_ns, channel, data in entries:
                    yield time_ns + shift_ns, channel, data

    def arrivals(self, query: Query) -> Iterator[tuple[int, Channel]]:
        for part, own_query, shift_ns in self._visits(query):
            for time_ns, channel in part.arrivals(own_query):
                yield time_ns + shift_ns, channel

    def _visits(self, query: Query) -> Iterator[tuple[Part, Query, int]]:
        """Each part that may answer, the query in its own times, and what those times lack."""

        def reaches_start(number: int) -> bool:
            end_ns = self._end_ns(number)
            return end_ns is None or end_ns >= query.start_ns

        numbers = range(len(self._parts))
        is_from_start = query.start_ns <= self._start_ns
        first = 0 if is_from_start else bisect_left(numbers, True, key=reaches_start)
        shift_ns = self._shift_ns(first)
        for number in numbers[first:]:
            part, undone_ns = self._parts[number], self._undo_steps(number)
            start_ns, stop_ns = query.start_ns - shift_ns, query.stop_ns - shift_ns
            yield part, replace(query, start_ns=start_ns, stop_ns=stop_ns), shift_ns
            if part.times_ns and part.times_ns[1] >= stop_ns:
                return
            shift_ns += undone_ns

    def _end_ns(self, number: int) -> int | None:
        self._undo_steps(number)
        times_ns = self._parts[number].times_ns
        return times_ns[1] + self._shift_ns(number) if times_ns else None

    def _shift_ns(self, number: int) -> int:
        """By the steps in those earlier parts that have been met."""
        return sum(undone_ns for each, undone_ns in self._undone_ns.items() if each < number)

    def _undo_steps(self, number: int) -> int:
        if number not in self._undone_ns:
            self._undone_ns[number] = undo_steps_within(self._parts[number])
        return self._undone_ns[number]

"""Makes record times run on where the recorder's clock was set back, as NTP or GPS does.

Reading goes by record time, and would otherwise alternate between two places of the dive.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.containers.part import Part, Shift

MIN_STEP_NS = NS_PER_S // 2
# A file in which more blocks than this overlap was written out of order, and its times are true.
_MAX_OVERLAPS = 6
_CONTEXT = 4  # blocks on each side of an overlap


@dataclass(frozen=True)
class _Step:
    """From the message at `index` in a part's block number `block` on, times are `back_ns` less."""

    block: int
    index: int
    back_ns: int


def undo_steps_back(parts: Sequence[Part]) -> None:
    """`parts` are those of one recording, in order."""
    shift_ns = 0
    for number, part in enumerate(parts):
        steps = {step.block: step for step in _steps(part) if _overlaps(parts, number, step)}
        shift_ns = _undo(part, steps, shift_ns)


def undo_steps_within(part: Part) -> int:
    """For a part that is met on its own. Returns what the times of later parts still lack."""
    return _undo(part, {step.block: step for step in _steps(part)}, 0)


def _undo(part: Part, steps: Mapping[int, _Step], shift_ns: int) -> int:
    """Takes what is added to the part's first time, and returns what is added to its last."""
    if steps or shift_ns:
        shifts = []
        for block in range(len(part.blocks)):
            step = steps.get(block, _Step(block, 0, 0))
            shifts.append(Shift(shift_ns, step.index, shift_ns + step.back_ns))
            shift_ns += step.back_ns
        part.retime(shifts)
    return shift_ns


def _steps(part: Part) -> Iterator[_Step]:
    blocks = part.blocks
    suspects = [
        number
        for number, (earlier, later) in enumerate(pairwise(blocks))
        if later.start_ns < earlier.end_ns - MIN_STEP_NS
    ]
    for number in suspects if len(suspects) <= _MAX_OVERLAPS else ():
        if step := _step_in(part, number):
            yield step


def _step_in(part: Part, number: int) -> _Step | None:
    """Around the block `number`. A clock's step is one fall, which a topic's own times show too.

    An old latched message, one topic's backlog and a file written topic by topic make no step.
    """
    places: list[tuple[int, int]] = []
    messages: list[tuple[int, int]] = []
    for block in range(max(number - _CONTEXT, 0), min(number + 2 + _CONTEXT, len(part.blocks))):
        written = part.written(part.blocks[block])
        places += [(block, index) for index in range(len(written))]
        messages += written
    gaps_ns = [later[0] - earlier[0] for earlier, later in pairwise(messages)]
    falls = [index for index, gap_ns in enumerate(gaps_ns) if gap_ns < -MIN_STEP_NS]
    if len(falls) != 1:
        return None
    at, fall_ns = falls[0] + 1, -gaps_ns[falls[0]]
    last_ns = {channel: time_ns for time_ns, channel in messages[:at]}
    goes_back = any(time_ns < last_ns.get(channel, time_ns) for time_ns, channel in messages[at:])
    if not goes_back or max(gaps_ns) >= fall_ns or at == len(messages) - 1:
        return None
    return _Step(*places[at], fall_ns + median_low([gap for gap in gaps_ns if gap > 0] or [1]))


def _overlaps(parts: Sequence[Part], number: int, step: _Step) -> bool:
    """If all that follows lies before the start, it may be an earlier recording, joined on."""
    start_ns = next(block.start_ns for part in parts for block in part.blocks)
    after = [
        *parts[number].blocks[step.block + (step.index > 0) :],
        *(block for part in parts[number + 1 :] for block in part.blocks),
    ]
    return not after or max(block.end_ns for block in after) >= start_ns

import time
from dataclasses import replace

import pytest
from support import ros

from wat3r_core.frames import NS_PER_S
from wat3r_ros.arrivals import Arrival, Picture
from wat3r_ros.rewinds import SUSPECTS_FOR_VERDICT, RewindWatch

HOUR_NS = 3600 * NS_PER_S


def play(watch, frames, offset_ns=24 * HOUR_NS):
    """What the verdicts say, and how many images they let through."""
    moved = [replace(frame, stamp_ns=frame.stamp_ns + offset_ns) for frame in frames]
    verdicts = [watch.judge(Picture(Arrival.of(ros.raw_image(f), "", 0), f.rgb)) for f in moved]
    events = ["loop" if v.looped else "step" for v in verdicts if v.looped or v.set_back]
    return events, sum(len(verdict.pictures) for verdict in verdicts)


def test_a_few_late_or_repeated_images_are_passed_on_without_a_verdict(frames):
    late = frames[:10] + frames[3 : 2 + SUSPECTS_FOR_VERDICT] + [frames[10]] * 8
    assert play(RewindWatch(), late) == ([], len(late))


def test_a_bag_loops_again_and_again_even_if_it_ends_where_it_began(frames):
    hover = [replace(frame, rgb=frames[0].rgb) for frame in frames[:10]]
    assert play(RewindWatch(), hover * 3) == (["loop", "loop"], 30)


def test_a_bag_that_began_before_the_node_loops(frames):
    assert play(RewindWatch(), frames[50:] + frames[:10]) == (["loop"], 30)


@pytest.mark.parametrize("step_ns", [-NS_PER_S, -HOUR_NS])
def test_a_clock_that_is_set_back_is_no_loop(frames, step_ns):
    watch = RewindWatch()
    play(watch, frames[:20])
    assert play(watch, frames[20:40], 24 * HOUR_NS + step_ns) == (["step"], 20)


def test_a_live_camera_never_loops_though_its_view_jumps(frames):
    watch = RewindWatch()
    play(watch, frames[:5], time.time_ns())
    assert play(watch, frames[60:], 0) == (["step"], 10)


def test_a_loop_that_passed_for_a_step_shows_once_the_images_repeat(frames):
    hover, watch = [replace(frame, rgb=frames[0].rgb) for frame in frames[:20]], RewindWatch()
    play(watch, hover[10:])
    assert play(watch, hover) == (["step", "loop"], 20)

"""Bags whose record times are not those of one steady clock."""

import numpy as np
import pytest
from support.bags import (
    PERIOD_NS,
    START_NS,
    dive,
    indices,
    noise,
    read,
    stamp,
    write_part,
    write_split,
)
from support.image_messages import camera_info, image

from wat3r_core.readers.bag_file import open_bag
from wat3r_core.readers.source import Span

CONTAINERS = ["mcap", "mcap unchunked", "db3", "bag", "bag lz4"]
SIZE = 320, 240


def set_back(count, at, back_s, headers_too=True):
    rows = []
    for index in range(count):
        record_ns = stamp(index) - round(back_s * 1e9) * (index >= at)
        header_ns = record_ns if headers_too else stamp(index)
        rows.append(("/cam/image", record_ns, image(noise(index, *SIZE), stamp_ns=header_ns)))
    return rows


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("at", range(28, 33))
def test_a_recorders_clock_that_is_set_back_mixes_no_pictures(tmp_path, container, at):
    frames, recording = read(write_part(tmp_path / "dive", set_back(60, at, 2.05), container))
    pictures = [noise(index, *SIZE).tobytes() for index in range(60)]
    found = [pictures.index(frame.rgb.tobytes()) for frame in frames]
    assert found == [index for index in range(60) if index != at]
    assert [frame.stamp_ns for frame in frames] == [stamp(index) for index in found]
    assert "clock stepped by -2.0 s" in " ".join(recording.warnings)


@pytest.mark.parametrize("container", ["mcap", "mcap.zstd", "db3.zstd"])
@pytest.mark.parametrize(("at", "back_s"), [(25, 2.05), (45, 2.05), (45, 4.75)])
def test_later_parts_and_time_ranges_follow_the_mended_clock(tmp_path, container, at, back_s):
    rows = set_back(90, at, back_s, headers_too=False)
    parts = write_split(tmp_path, rows, container, per_part=30)
    for paths in (parts, tmp_path):
        assert indices(read(paths)[0]) == list(range(90))
        assert indices(read(paths, span=Span(2, 4))[0]) == list(range(20, 40))
    assert indices(read(tmp_path, span=Span(2, 6.5))[0]) == list(range(20, 65))
    with open_bag(tmp_path) as bag:
        (times_ns,) = bag.record_times_ns(bag.topics, 0, 2**62).values()
    assert times_ns.tolist() == [stamp(index) for index in range(90)]


@pytest.mark.parametrize("container", ["mcap", "db3", "bag"])
@pytest.mark.parametrize("order", ["by topic", "last half first", "shuffled", "a stray", "backlog"])
def test_true_times_in_another_order_of_writing_are_kept(tmp_path, container, order):
    _, *rows = dive(40, *SIZE)
    infos = [("/cam/camera_info", ns, camera_info()) for _, ns, _ in rows]
    written = {
        "by topic": infos + rows,
        "last half first": rows[20:] + rows[:20],
        "shuffled": [rows[index] for index in np.random.default_rng(0).permutation(40)],
        "a stray": [*rows[:3], *rows[4:22], rows[3], *rows[22:]],
        "backlog": [*infos[:10], *rows[:10], *infos[10:25], *rows[10:], *infos[25:]],
    }[order]
    assert indices(read(write_part(tmp_path / "dive", written, container))[0]) == list(range(40))


@pytest.mark.parametrize("factor", [20, 1000])
def test_a_bag_that_was_written_in_a_hurry_keeps_its_headers(tmp_path, factor):
    rng, written_ns = np.random.default_rng(0), START_NS + 10**15
    steps_ns = np.cumsum(rng.uniform(0.5, 1.5, 61) * PERIOD_NS / factor).astype(int).tolist()
    rows = [(t, written_ns + ns, m) for (t, _, m), ns in zip(dive(60), steps_ns, strict=True)]
    file = write_part(tmp_path / "dive", rows, "mcap")
    frames, recording = read(file)
    assert indices(frames) == list(range(60))
    (warning,) = recording.warnings
    assert "written faster" in warning
    assert recording.duration_s == pytest.approx(6, abs=0.3)
    assert indices(read(file, span=Span(3))[0])[0] == pytest.approx(30, abs=3)


def test_a_latched_message_with_an_old_time_is_not_the_start(tmp_path):
    (topic, _, info), *rows = dive(20)
    file = write_part(tmp_path / "dive", [(topic, 1, info), *rows], "mcap")
    frames, recording = read(file, span=Span(1))
    assert indices(frames) == list(range(10, 20))
    assert recording.calibration and recording.duration_s == pytest.approx(1.9)

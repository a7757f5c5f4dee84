import resource
import shutil
from pathlib import Path

import pytest
from support.bags import (
    CONTAINERS,
    START_NS,
    dive,
    indices,
    read,
    snapshot,
    stamp,
    write_part,
    write_split,
)

from wat3r_core.errors import InputError
from wat3r_core.readers.bag_file import open_bag
from wat3r_core.readers.containers import part
from wat3r_core.readers.recording import Span, open_recording

ROWS = dive(14)
KINDS = ("mcap", "db3", "db3.zstd", "bag")


@pytest.fixture
def unpacked(monkeypatch):
    """The names of the files that get unpacked."""
    names, unpack = [], part.unpacked_file
    monkeypatch.setattr(
        part, "unpacked_file", lambda path, magic: names.append(path.name) or unpack(path, magic)
    )
    return names


def open_files_in(folder):
    links = (link for link in Path("/proc/self/fd").iterdir() if link.is_symlink())
    return sum(link.readlink().is_relative_to(folder) for link in links)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_split_bag_is_whole_calibrated_and_untouched_under_any_name(tmp_path, container):
    folder = tmp_path / "plongée 50%25 ?mode=rw #2"
    parts = write_split(folder, ROWS, container)
    before = snapshot(folder)
    for paths in (folder, parts[::-1], [folder, parts[1]]):
        frames, recording = read(paths)
        assert indices(frames) == list(range(14))
        assert (recording.frame_count, recording.duration_s, recording.warnings) == (14, 1.3, [])
        assert recording.calibration.fx == 100
    assert snapshot(folder) == before


@pytest.mark.parametrize("container", ["mcap messages", "db3.zstd"])
@pytest.mark.parametrize("metadata", [None, "", "\0" * 9, "a: [", "stale", "renamed"])
def test_metadata_that_is_absent_or_wrong_changes_nothing(tmp_path, container, metadata):
    write_split(tmp_path / "old", ROWS[:7], container)
    write_split(tmp_path / "dive", ROWS, container, metadata=False)
    stale = (tmp_path / "old/metadata.yaml").read_text()
    if metadata is not None:
        text = {"stale": stale, "renamed": stale.replace("dive_", "first_")}.get(metadata, metadata)
        (tmp_path / "dive/metadata.yaml").write_text(text)
    frames, recording = read(tmp_path / "dive")
    assert (indices(frames), recording.warnings) == (list(range(14)), [])


@pytest.mark.parametrize("per_part", [5, 15])
def test_metadata_with_the_right_files_and_wrong_figures_hides_no_topic(tmp_path, per_part):
    write_split(tmp_path / "dive", ROWS, "db3.zstd", per_part)
    write_split(tmp_path / "other", ROWS[-3:], "db3.zstd", per_part // 5)
    shutil.copy(tmp_path / "other/metadata.yaml", tmp_path / "dive")
    frames, recording = read(tmp_path / "dive", span=Span(0.2))
    assert (indices(frames), recording.calibration.fx) == (list(range(2, 14)), 100)


@pytest.mark.parametrize("container", KINDS)
@pytest.mark.parametrize("metadata", [True, False])
def test_a_missing_part_and_an_empty_last_one_are_stated_at_opening(tmp_path, container, metadata):
    parts = write_split(tmp_path, ROWS, container, per_part=4, metadata=metadata)
    parts[1].unlink()
    parts[3].write_bytes(b"")
    with open_recording(tmp_path) as recording:
        missing, empty = recording.warnings
        assert indices(list(recording.frames())) == [0, 1, 2, 7, 8, 9, 10]
    assert "part 1" in missing or parts[1].name in missing
    assert f"{parts[3].name} is empty" in empty and len(recording.warnings) == 2


@pytest.mark.parametrize("container", KINDS)
def test_a_later_part_and_a_span_take_the_calibration_of_the_first(tmp_path, container):
    parts = write_split(tmp_path, ROWS, container)
    for path, span in ((parts[2], Span()), (tmp_path, Span(0.9))):
        frames, recording = read(path, span=span)
        assert indices(frames) == list(range(9, 14))
        assert (recording.calibration.fx, recording.warnings) == (100, [])
    assert indices(read(parts[2], span=Span(0.1, 0.3))[0]) == [10, 11]


@pytest.mark.parametrize("container", KINDS)
def test_dives_that_someone_numbered_are_not_parts_of_each_other(tmp_path, container):
    earlier = [(name, ns - 3600 * 10**9, message) for name, ns, message in ROWS]
    write_part(tmp_path / "dive_1", earlier, container)
    assert read(write_part(tmp_path / "dive_2", ROWS[1:], container))[1].calibration is None
    with pytest.raises(InputError, match="not one split recording"):
        read(tmp_path)


@pytest.mark.parametrize(("stray", "container"), [("tuesday", "mcap"), ("dive_0", "db3")])
def test_another_bag_in_the_folder_is_not_merged_in(tmp_path, stray, container):
    write_split(tmp_path, ROWS[:8])
    write_part(tmp_path / stray, ROWS, container)
    frames, recording = read(tmp_path)
    assert (indices(frames), recording.warnings) == (list(range(7)), [])
    (tmp_path / "metadata.yaml").unlink()
    with pytest.raises(InputError, match=rf"not one split recording.*{stray}.{container}"):
        read(tmp_path)


def test_a_missing_first_part_is_stated_without_metadata(tmp_path):
    first, second, _ = write_split(tmp_path / "dive", ROWS, metadata=False)
    first.unlink()
    assert read(tmp_path / "dive")[1].warnings == ["The bag dive lacks part 0. The rest is used."]
    assert read(second)[1].warnings == []


def test_a_ros1_series_with_times_in_its_names_and_an_active_last_part(tmp_path):
    for number, file in enumerate(write_split(tmp_path, ROWS, "bag")):
        ending = ".bag.active" if number == 2 else ".bag"
        file.rename(tmp_path / f"rov_2026-05-01-10-0{number}-00_{number}{ending}")
    first = tmp_path / "rov_2026-05-01-10-00-00_0.bag"
    shutil.copy(first, first.with_suffix(".orig.bag"))
    frames, recording = read(tmp_path)
    assert (indices(frames), recording.warnings) == (list(range(14)), [])
    write_part(tmp_path / "another dive", ROWS, "bag")
    with pytest.raises(InputError, match="not one split recording"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", KINDS)
def test_a_file_of_another_format_is_not_blamed_on_a_power_loss(tmp_path, suffix):
    (file := tmp_path / f"dive.{suffix}").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="not in the format that its name says"):
        read(file)
    file.write_bytes(bytes(9000))
    with pytest.raises(InputError, match="power loss"):
        read(file)


def test_a_part_that_was_being_compressed_is_read_once(tmp_path):
    *_, last = write_split(tmp_path, ROWS, "db3.zstd", metadata=False)
    last.write_bytes(last.read_bytes()[:999])
    write_part(tmp_path / "dive_2", ROWS[10:], "db3")
    frames, recording = read(tmp_path)
    assert (indices(frames), recording.warnings) == (list(range(14)), [])


def test_bags_that_overlap_are_merged_and_the_two_ros_versions_are_not(tmp_path):
    even, odd = write_part(tmp_path / "a", ROWS[::2]), write_part(tmp_path / "b", ROWS[1::2], "db3")
    assert indices(read([odd, even])[0]) == list(range(14))
    with pytest.raises(InputError, match="ROS 1 and ROS 2"):
        read([even, write_part(tmp_path / "c", ROWS, "bag")])


@pytest.mark.parametrize("container", ["mcap", "db3", "bag"])
def test_messages_written_out_of_order_are_read_in_order(tmp_path, container):
    rows = dive(60, 8, 6)[1:]
    file = write_part(
        tmp_path / "dive", [r for n in range(30) for r in rows[n::30]], container, 400
    )
    assert indices(read(file)[0]) == list(range(60))


def test_many_parts_need_few_file_handles(tmp_path):
    write_split(tmp_path, dive(120, 8, 6), per_part=1, metadata=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(int(file.name) for file in Path("/proc/self/fd").iterdir())
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 20, limits[1]))
    try:
        assert indices(read(tmp_path)[0]) == list(range(120))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_reading_that_is_given_up_frees_its_copy_at_once(tmp_path, monkeypatch):
    write_split(tmp_path / "dive", ROWS, "mcap.zstd")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", None)
    with open_bag(tmp_path / "dive") as bag:
        next(records := bag.records(bag.topics))
        # Its traceback keeps the reading's frame alive.
        with pytest.raises(KeyboardInterrupt) as stopped:
            records.throw(KeyboardInterrupt)
        next(bag.records(bag.topics, stamp(13)))
        assert stopped.tb and open_files_in(scratch) == 1


def test_compressed_parts_are_unpacked_one_at_a_time_and_only_if_needed(
    tmp_path, monkeypatch, unpacked
):
    (scratch := tmp_path / "scratch").mkdir()
    rows = [(name, START_NS + 100 * (ns - START_NS), m) for name, ns, m in dive(159, 8, 6)]
    write_split(tmp_path / "dive", rows, "mcap.zstd", per_part=10)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", None)
    with open_recording(tmp_path / "dive") as recording:
        assert (unpacked, recording.frame_count) == (["dive_0.mcap.zstd"], 159)
        assert [open_files_in(scratch) for _ in recording.frames()] == [1] * 159
        assert not any(scratch.iterdir())
    assert (len(unpacked), open_files_in(scratch)) == (16, 0)
    with open_bag(tmp_path / "dive") as bag:
        unpacked.clear()
        assert len(list(bag.records(bag.topics, stamp(12_100), stamp(12_300)))) == 2
    assert len(unpacked) <= 5

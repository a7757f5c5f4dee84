import shutil
import sqlite3
from contextlib import closing

import pytest
from rosbags.typesys import Stores, get_typestore
from support.bags import ROS2, START_NS, dive, indices, read, snapshot, write_part
from support.sensor_messages import header

from wat3r_core.readers.bag_file import open_bag

ROWS = dive(30)


def crash(tmp_path, journal_mode):
    """A copy of a live recorder's folder: 10 pictures in the file, 10 committed and 10 not."""
    file = write_part(tmp_path / "live/dive", ROWS[:11], "db3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript(f"PRAGMA journal_mode = {journal_mode}; PRAGMA cache_size = 2;")
        for index, (_, record_ns, message) in enumerate(ROWS[11:], 10):
            database.execute(
                "INSERT INTO messages (topic_id, timestamp, data) VALUES (2, ?, ?)",
                (record_ns, ROS2.serialize_cdr(message, message.__msgtype__)),
            )
            if index < 20:
                database.commit()
        return shutil.copytree(file.parent, tmp_path / "épave ?#%41")


def read_untouched(folder):
    before = snapshot(folder)
    frames, recording = read(folder)
    assert snapshot(folder) == before and "power loss" in " ".join(recording.warnings)
    return indices(frames)


def test_rows_committed_to_the_log_count_with_or_without_its_index(tmp_path):
    folder = crash(tmp_path, "WAL")
    assert read_untouched(folder) == list(range(20))
    (folder / "dive.db3-shm").unlink()
    assert read_untouched(folder) == list(range(20))
    log = (folder / "dive.db3-wal").read_bytes()
    for size in (1, 40, len(log) // 3):
        (folder / "dive.db3-wal").write_bytes(log[:size])
        assert (found := read_untouched(folder)) == list(range(len(found)))
        assert 10 <= len(found) < 20


@pytest.mark.parametrize("journal_mode", ["WAL", "DELETE"])
def test_a_shell_pattern_may_name_the_files_beside_a_database(tmp_path, journal_mode):
    files = sorted(crash(tmp_path, journal_mode).iterdir())
    assert len(files) > 1 and indices(read(files)[0])[:20] == list(range(20))


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut", "zero-filled"])
def test_a_cut_file_with_a_log_gives_no_wrong_picture(tmp_path, filler):
    file = crash(tmp_path, "WAL") / "dive.db3"
    sound = file.read_bytes()
    for size in range(len(sound) - 100, len(sound) - 20_000, -3_000):
        file.write_bytes(sound[:size] + filler * 30_000)
        assert {*range(6), *range(10, 20)} <= set(read_untouched(file.parent))


def test_a_hot_journal_is_not_rolled_back(tmp_path):
    folder = crash(tmp_path, "DELETE")
    assert (folder / "dive.db3-journal").stat().st_size
    assert set(range(20)) <= set(read_untouched(folder))


def test_rows_are_found_though_the_branches_of_their_tree_were_cut_off(tmp_path):
    file = write_part(tmp_path / "dive", dive(700, 32, 24), "db3")
    file.write_bytes(file.read_bytes()[: 300 * 4096])
    assert (found := read_untouched(tmp_path)) == list(range(len(found)))
    assert len(found) > 280


def test_a_cut_through_a_picture_is_one_loss_and_no_damage(tmp_path):
    file = write_part(tmp_path / "dive", dive(21, 128, 96), "db3")
    file.write_bytes(file.read_bytes()[:-60_000])
    frames, recording = read(file)
    (loss,) = recording.bag.losses
    assert indices(frames) == list(range(19)) and "power loss" in loss


def test_a_bag_that_ends_in_a_black_picture_has_lost_nothing(tmp_path):
    rows = dive(3, 128, 96)
    rows[-1][2].data[:] = 0
    frames, recording = read(write_part(tmp_path / "dive", rows, "db3"))
    assert (len(frames), recording.warnings) == (3, [])


def test_a_bag_whose_last_rows_were_deleted_has_lost_nothing(tmp_path):
    file = write_part(tmp_path / "dive", ROWS, "db3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA secure_delete = ON; DELETE FROM messages WHERE id > 11;")
    frames, recording = read(file)
    assert (indices(frames), recording.warnings) == (list(range(10)), [])


@pytest.mark.parametrize("has_definitions", [True, False])
@pytest.mark.parametrize("release", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
def test_range_is_read_with_and_without_its_variance(tmp_path, release, has_definitions):
    types = get_typestore(release)
    variance = [0.25] if release == Stores.ROS2_JAZZY else []
    message = types.types["sensor_msgs/msg/Range"](header(0, "a"), 0, 0.1, 0.5, 30, 2.5, *variance)
    file = write_part(tmp_path / "dive", [("/range", START_NS, message)], "db3", types=types)
    if not has_definitions:
        with closing(sqlite3.connect(file)) as database:
            database.executescript("DROP TABLE message_definitions")
    with open_bag(file) as bag:
        assert [message.range for _, message in bag.probe(*bag.topics)] == [2.5]

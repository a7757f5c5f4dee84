import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin
from support.image_messages import camera_info, difference, image, picture, record
from support.shared import shared_path

from wat3r_core.calibration import Calibration
from wat3r_core.errors import InputError
from wat3r_core.readers.recording import open_recording

RGB = picture()
CAPTURED = [1_700_000_000_000_000_001 + index * 10**8 for index in range(5)]
RECORDED = [stamp + 30_000_000 for stamp in CAPTURED]


def rows(stamps=CAPTURED, info=None):
    images = [
        ("/cam/image", at, image(RGB, stamp_ns=ns)) for at, ns in zip(RECORDED, stamps, strict=True)
    ]
    return [("/cam/camera_info", RECORDED[0], info or camera_info()), *images]


def read(path, topic=None):
    with open_recording(path, topic) as recording:
        return list(recording.frames()), recording


def assert_whole(path):
    frames, recording = read(path)
    assert [frame.stamp_ns for frame in frames] == CAPTURED
    np.testing.assert_array_equal(frames[-1].rgb, RGB)
    assert recording.calibration == Calibration(64, 48, 100, 100, 31.5, 23.5)
    assert (recording.frame_count, recording.warnings) == (5, [])


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_folder_a_single_file_and_a_folder_without_metadata(tmp_path, storage):
    bag = record(tmp_path / "dive", rows(), storage)
    before = {file: file.read_bytes() for file in bag.iterdir()}
    for path in (bag, *before):
        assert_whole(path)
    assert {file: file.read_bytes() for file in bag.iterdir()} == before
    (bag / "metadata.yaml").unlink()
    assert_whole(bag)


def test_parts_are_read_in_time_order_with_the_first_ones_calibration(tmp_path):
    for name, part in (("dive_9", rows()[:3]), ("dive_10", rows()[3:])):
        (record(tmp_path / name, part) / f"{name}.mcap").rename(tmp_path / f"{name}.mcap")
    assert_whole(tmp_path)


def test_sqlite_without_type_definitions_as_humble_writes_it(tmp_path):
    bag = record(tmp_path / "dive", rows(), StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(bag / "dive.db3")) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
            "ALTER TABLE topics DROP COLUMN type_description_hash;"
        )
    assert_whole(bag)


@pytest.mark.parametrize("stamps", [[0] * 5, [CAPTURED[0]] * 5, [10**9 * n for n in range(1, 6)]])
def test_unsound_headers_give_way_to_the_record_time(tmp_path, stamps):
    frames, recording = read(record(tmp_path / "dive", rows(stamps)))
    assert [frame.stamp_ns for frame in frames] == RECORDED
    assert "record time" in recording.warnings[0]


def test_one_zero_header_is_placed_among_its_neighbours(tmp_path):
    frames, recording = read(record(tmp_path / "dive", rows([*CAPTURED[:2], 0, *CAPTURED[3:]])))
    assert [frame.stamp_ns for frame in frames] == CAPTURED
    assert "1 of 5 images" in recording.warnings[0]


def test_bad_and_late_frames_are_dropped_and_counted(tmp_path):
    content = rows([*CAPTURED[:3], CAPTURED[1], CAPTURED[4]])
    content[1] = (*content[1][:2], replace(content[1][2], data=RGB.ravel()[:99]))
    frames, recording = read(record(tmp_path / "dive", content))
    assert [frame.stamp_ns for frame in frames] == [CAPTURED[i] for i in (1, 2, 4)]
    unreadable, late = recording.warnings
    assert "1 of 5 frames as unreadable" in unreadable and "1 of 5 frames for a stamp" in late


def test_images_past_the_limit_are_refused_without_reading_on(tmp_path):
    content = rows()
    content[1:4] = [(name, ns, replace(m, width=40_000)) for name, ns, m in content[1:4]]
    with pytest.raises(InputError, match="40000x48, and the limit"):
        read(record(tmp_path / "dive", content))


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (camera_info(k=[0] * 9), "empty"),
        (camera_info(model="omni"), "'omni'"),
        (camera_info(size=(64, 36)), "another shape"),
    ],
)
def test_unusable_camera_info_gives_one_warning(tmp_path, info, cause):
    frames, recording = read(record(tmp_path / "dive", rows(info=info)))
    (warning,) = recording.warnings
    assert len(frames) == 5 and recording.calibration is None and cause in warning


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("spot_raw.bag", r"(?s)several cameras.*frontleft.*hand_color.*hand_mono[^\n]*$"),
        ("spot_compressed.bag", "several cameras"),
        ("spot_compressed_depth.bag", "only depth"),
        ("ros2_split", r"(?s)no image topic.*AAA.*HHH"),
        ("ros2_no_metadata", r"/chatter .*3177 messages"),
        ("file_compression", r"/topic .*383 messages"),
        ("message_compression", r"/topic .*369 messages"),
    ],
)
def test_real_bags_without_one_camera(name, cause):
    with pytest.raises(InputError, match=cause):
        read(shared_path(f"inputs/bags/{name}"))


@pytest.mark.parametrize("camera", ["frontleft", "hand_color", "hand_mono"])
def test_real_raw_and_compressed_images_agree(camera):
    topic = f"/spot/camera/{camera}/image"
    (raw,), _ = read(shared_path("inputs/bags/spot_raw.bag"), topic)
    (jpeg,), _ = read(shared_path("inputs/bags/spot_compressed.bag"), topic)
    assert difference(raw.rgb, jpeg.rgb) < 6


def test_realsense_gives_the_colour_camera_and_its_calibration():
    (frame,), recording = read(shared_path("inputs/bags/realsense.bag"))
    assert frame.rgb.shape == (480, 640, 3)
    assert recording.calibration.fx == pytest.approx(613.20, abs=0.01)

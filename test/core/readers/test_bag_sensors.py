import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from rosbags import rosbag1
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.bags import write_part, write_split
from support.image_messages import image, picture
from support.sensor_messages import (
    MOUNTS,
    OPTICAL,
    TYPES,
    dvl,
    header,
    link,
    ns,
    pose,
    pressure,
    sounding,
    tf,
    times_s,
    twist,
)

from wat3r_core.errors import InputError
from wat3r_core.frames import Altitude, Frame, Pressure, Velocity
from wat3r_core.readers.bag_file import Record
from wat3r_core.readers.bag_sensors import in_working_order
from wat3r_core.readers.messages import IMAGE_TYPES
from wat3r_core.readers.recording import Span, open_recording
from wat3r_core.readers.topics import Topic
from wat3r_core.settings import Settings

TIMES_S = [tick / 10 for tick in range(60)]
STATIC = [("/tf_static", 0, MOUNTS)]


def photo(seconds):
    return replace(image(picture(8, 6)), header=header(seconds, "camera_optical"))


def each(topic, message_at, clock=lambda t: t):
    return [(topic, seconds, message_at(clock(seconds))) for seconds in TIMES_S]


def record(path, *topics, storage=StoragePlugin.MCAP):
    with Writer(path, version=8, storage_plugin=storage) as writer:
        connections = {}
        for topic, seconds, message in sorted(chain(*topics), key=lambda row: row[1]):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
            writer.write(connections[topic], ns(seconds), TYPES.serialize_cdr(message, kind))
    return path


def read(path, **settings):
    with open_recording(path, settings=Settings(**settings)) as recording:
        return list(recording.stream()), recording


def only(kind, items):
    return [item for item in items if isinstance(item, kind)]


def test_each_frame_follows_the_samples_around_it_though_tf_static_comes_last(tmp_path):
    late_static = [("/rov/tf_static", 9, MOUNTS)]
    bag = record(tmp_path / "dive", each("/image", photo), each("/dvl", twist), late_static)
    items, recording = read(bag)
    assert times_s(only(Velocity, items)) == times_s(only(Frame, items)) == TIMES_S
    assert (recording.warnings, recording.sensors) == ([], ())
    newest_s = None
    for item, seconds in zip(items, times_s(items), strict=True):
        if isinstance(item, Frame):
            assert min(seconds + 0.3, TIMES_S[-1]) <= newest_s <= seconds + 0.6
            np.testing.assert_allclose(item.base_from_camera, pose(0.3) @ OPTICAL, atol=1e-9)
        else:
            newest_s = seconds
    with open_recording(bag) as camera_only:
        assert times_s(camera_only.frames()) == TIMES_S


def test_a_joint_published_twice_a_second_brackets_every_frame(tmp_path):
    joint = [
        ("/tf", t, tf(link("base_link", "tilt", pose(pitch=7.5 * t), t))) for t in np.arange(13) / 2
    ]
    static = [("/tf_static", 0, tf(link("tilt", "camera_optical", OPTICAL)))]
    bag = record(tmp_path / "dive", each("/image", photo), each("/p", pressure), joint, static)
    mounts = [frame.base_from_camera for frame in only(Frame, read(bag)[0])]
    np.testing.assert_allclose(mounts, [pose(pitch=7.5 * t) @ OPTICAL for t in TIMES_S], atol=1e-9)


def test_dvl_and_range_in_a_humble_bag_without_definitions(tmp_path):
    topics = each("/image", photo), each("/a50", dvl), each("/ping", sounding), STATIC
    bag = record(tmp_path / "dive", *topics, storage=StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(bag / "dive.db3")) as database:
        database.executescript(
            "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;"
            "ALTER TABLE topics DROP COLUMN type_description_hash;"
            "UPDATE messages SET data = substr(data, 1, 20) WHERE id = "
            "(SELECT max(m.id) FROM messages m, topics t WHERE topic_id = t.id AND name = '/ping');"
        )
    items, recording = read(bag)
    assert times_s(only(Velocity, items)) == TIMES_S
    assert [sample.source for sample in only(Altitude, items)] == ["/ping"] * 59
    assert recording.warnings == ["Dropped 1 malformed messages on /ping."]


def test_a_ros1_bag(tmp_path):
    noetic = get_typestore(Stores.ROS1_NOETIC)
    noetic.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", MOUNTS.__msgtype__)
    )

    def numbered(message):
        old = noetic.types["std_msgs/msg/Header"](0, message.header.stamp, message.header.frame_id)
        return replace(message, header=old)

    rows = [("/tf_static", 0, tf(*map(numbered, MOUNTS.transforms)))]
    rows += [(name, t, numbered(m)) for name, t, m in each("/image", photo) + each("/r", sounding)]
    with rosbag1.Writer(tmp_path / "dive.bag") as writer:
        kinds = {name: message.__msgtype__ for name, _, message in rows}
        ids = {name: writer.add_connection(name, kinds[name], typestore=noetic) for name in kinds}
        for name, seconds, message in rows:
            writer.write(ids[name], ns(seconds), noetic.serialize_ros1(message, kinds[name]))
    items, recording = read(tmp_path / "dive.bag")
    assert (times_s(only(Altitude, items)), recording.warnings) == (TIMES_S, [])


def step(step_s):
    return lambda t: t + step_s * (t >= 3)


@pytest.mark.parametrize(
    ("camera_clock", "sensor_clock"),
    [
        (step(0), lambda t: t + 7200),
        (lambda t: t - 7200, step(0)),
        (step(-20), step(0)),
        (step(-20), step(-20)),
        (step(3600), step(3600)),
    ],
)
def test_frames_and_samples_stay_on_one_clock(tmp_path, camera_clock, sensor_clock):
    telling = [("/p", t, pressure(sensor_clock(t), 2e5 + t)) for t in TIMES_S]
    bag = record(tmp_path / "dive", each("/image", photo, camera_clock), telling, STATIC)
    items, recording = read(bag)
    frames_s, samples = times_s(only(Frame, items)), only(Pressure, items)
    assert set(frames_s) | {3.0} == set(TIMES_S) and len(samples) >= 55
    np.testing.assert_allclose(times_s(samples), [s.pascals - 2e5 for s in samples], atol=1e-3)
    assert any("clock" in each or "record time" in each for each in recording.warnings)


def test_missing_mounts_are_named_and_settings_give_them(tmp_path):
    bag = record(tmp_path / "dive", each("/image", photo)[:5], each("/dvl", twist)[:5])
    items, recording = read(bag)
    assert only(Velocity, items) == [] and [r.source for r in recording.sensors] == ["/dvl"]
    assert "dvl_mount" in recording.warnings[0] and "camera_mount" in recording.warnings[1]
    items, recording = read(bag, dvl_mount="0 0 0 180 0 0", camera_mount="0 0 0 0 45 0")
    assert (len(only(Velocity, items)), recording.warnings) == (5, [])
    assert read(bag, dvl_topic="off")[1].warnings == []


def test_a_sensor_that_stopped_before_the_camera_started_is_named(tmp_path):
    bag = record(tmp_path / "dive", [("/image", 60, photo(60))], each("/dvl", twist), STATIC)
    items, recording = read(bag)
    assert len(items) == 1 and recording.warnings[0].startswith("/dvl is not used")


def test_waiting_images_are_bounded_in_bytes_and_survive_damage():
    topic, data, read_so_far, given = Topic("/image", IMAGE_TYPES[0], 9), bytes(50 << 20), [], []

    def records():
        for index in range(9):
            read_so_far.append(index)
            yield Record(topic, index, data)
        raise InputError("damaged")

    with pytest.raises(InputError, match="damaged"):
        for each in in_working_order(records()):
            given.append(each.received_ns)
            assert len(read_so_far) - len(given) <= 2
    assert given == read_so_far


def test_a_later_part_and_a_span_have_the_mounts_of_their_time(tmp_path):
    moved = [("/tf_static", 1, tf(link("base_link", "camera_optical", pose(0.4) @ OPTICAL, 1)))]
    content = sorted(
        chain(STATIC, moved, each("/image", photo), each("/dvl", twist)), key=lambda row: row[1]
    )
    parts = write_split(tmp_path, [(name, ns(t), m) for name, t, m in content], per_part=102)
    for path, span in ((parts[1], Span()), (tmp_path, Span(5))):
        with open_recording(path, settings=Settings(), span=span) as recording:
            items = list(recording.stream())
        assert times_s(only(Frame, items)) == times_s(only(Velocity, items))[-10:] == TIMES_S[50:]
        assert recording.warnings == []
        mount = only(Frame, items)[0].base_from_camera
        np.testing.assert_allclose(mount, pose(0.4) @ OPTICAL, atol=1e-9)


@pytest.mark.parametrize("factor", [4, 100])
def test_a_bag_that_was_written_in_a_hurry_keeps_every_sample(tmp_path, factor):
    topics = STATIC, each("/camera", photo), each("/pressure", lambda t: pressure(t, 2e5 + t))
    hurried = ([(name, 5000 + t / factor, m) for name, t, m in rows] for rows in topics)
    (true, _), (found, recording) = (
        read(record(tmp_path / name, *rows)) for name, rows in (("a", topics), ("b", hurried))
    )
    for kind in (Frame, Pressure):
        assert [each.stamp_ns for each in only(kind, found)] == [
            each.stamp_ns for each in only(kind, true)
        ]
    assert len(only(Pressure, found)) >= 58 and len(recording.warnings) == 1


def test_sensors_run_on_when_the_vehicles_clock_is_set_back_with_its_recorder(tmp_path):
    rows = [("/tf_static", ns(0), MOUNTS)]
    for tick in range(120):
        seconds = tick / 10 - 3.05 * (tick >= 50)
        rows += [("/camera", ns(seconds), photo(seconds))]
        rows += [("/pressure", ns(seconds + 0.05), pressure(seconds + 0.05, 2e5 + tick))]
    items, _ = read(write_part(tmp_path / "dive", rows, chunk_bytes=2000, types=TYPES))
    assert len(only(Frame, items)) == 119
    samples = only(Pressure, items)
    assert len(samples) >= 110
    for sample in samples:
        assert abs(sample.stamp_ns - ns((sample.pascals - 2e5) / 10 + 0.05)) < 1e7

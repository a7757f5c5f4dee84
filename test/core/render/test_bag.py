from collections import defaultdict

import numpy as np
import pytest
import yaml
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation
from support.image_messages import difference, picture
from support.seabeds import seabed

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.readers.recording import open_recording
from wat3r_core.render.bag import write_bag
from wat3r_core.render.dive import Dive
from wat3r_core.render.instruments import DEVICES, Instruments
from wat3r_core.render.paths import Vehicle, plan_path, straight

CAMERA = Camera(64, 48, 60.0)
STAMPS_NS = [0, 100_000_001, 2_000_000_000]


@pytest.mark.parametrize(
    ("jpeg", "suffix", "tolerance"), [(False, "", 0), (True, "/compressed", 1.5)]
)
def test_a_bag_reads_back(tmp_path, jpeg, suffix, tolerance):
    write_bag(tmp_path / "dive", (Frame(ns, picture()) for ns in STAMPS_NS), CAMERA, jpeg=jpeg)
    with open_recording(tmp_path / "dive") as recording:
        frames = list(recording.frames())
    assert [frame.stamp_ns for frame in frames] == STAMPS_NS
    assert difference(frames[-1].rgb, picture()) <= tolerance
    assert recording.calibration == Calibration.from_matrix(64, 48, CAMERA.matrix)
    assert (recording.topic.name, recording.warnings) == (f"/camera/image_raw{suffix}", [])


def test_qos_profiles_are_text_as_humble_needs(tmp_path):
    write_bag(tmp_path / "dive", [Frame(0, picture())], CAMERA)
    (metadata,) = yaml.safe_load((tmp_path / "dive/metadata.yaml").read_text()).values()
    topics = [entry["topic_metadata"] for entry in metadata["topics_with_message_count"]]
    assert [topic["offered_qos_profiles"] for topic in topics] == ["", ""]


def test_an_existing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="exists already"):
        write_bag(tmp_path, [], CAMERA)


def test_instruments_are_written_in_their_own_frames_with_raw_faults(tmp_path):
    path = plan_path(seabed(), [straight(20)], 2, Vehicle(sway=0))
    instruments = Instruments(Dive(seabed(), CAMERA, path, 2))
    frames = [Frame(ns, picture()) for ns in STAMPS_NS]
    write_bag(tmp_path / "dive", frames, CAMERA, instruments=instruments, kinds=DEVICES)
    topics = defaultdict(list)
    with AnyReader([tmp_path / "dive"]) as reader:
        for connection, _, data in reader.messages():
            topics[connection.topic].append(reader.deserialize(data, connection.msgtype))

    (mounts,) = topics["/tf_static"]
    turns = {t.child_frame_id: rotation(t.transform.rotation) for t in mounts.transforms}
    assert set(turns) == {
        "camera_optical",
        "imu_link",
        "pressure_link",
        "dvl_link",
        "altimeter_link",
    }
    imu = topics["/imu/data"][0]
    level_from_base = rotation(imu.orientation) * turns[imu.header.frame_id].inv()
    assert np.allclose(level_from_base.as_matrix(), instruments.samples(["imu"])[0].level_from_base)
    dvl = topics["/dvl/twist"][0]
    linear = dvl.twist.twist.linear
    in_base = turns[dvl.header.frame_id].apply([linear.x, linear.y, linear.z])
    assert np.allclose(in_base, instruments.samples(["dvl"])[0].velocity_m_s)

    ranges_m = np.array([message.range for message in topics["/range"]])
    assert (ranges_m == 0).any() and (ranges_m > 8).any() and 1 < np.median(ranges_m) < 2.5
    assert max(message.fluid_pressure for message in topics["/pressure"]) > 1e6
    assert topics["/odometry/filtered"][0].child_frame_id == "base_link"


def rotation(quaternion):
    return Rotation.from_quat([quaternion.x, quaternion.y, quaternion.z, quaternion.w])

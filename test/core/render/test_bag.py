import pytest
import yaml
from support.image_messages import difference, picture

from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.readers.recording import open_recording
from wat3r_core.render.bag import write_bag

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

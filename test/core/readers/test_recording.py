import pytest
from support.image_messages import encoded, picture

from wat3r_core.errors import InputError
from wat3r_core.readers.recording import open_recording


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("dive.mp4", b"", "is empty"),
        ("dive.mp4", b"not a video" * 99, "not a readable video"),
        ("notes.txt", b"A good dive.\n" * 999, "not a readable video"),
        ("dive.bag", b"", "Cannot read the bag"),
        ("dive.mcap", b"\x89MCAP0\r\n", "Cannot read the bag"),
        ("dive.db3", b"not a database" * 99, "Cannot read the bag"),
        ("dive.db3.zstd", b"", "is empty"),
        ("still.png", encoded(picture()), "single image"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause), open_recording(tmp_path / name):
        pass


@pytest.mark.parametrize(
    ("name", "topic", "cause"),
    [("absent", None, "does not exist"), ("", None, "is empty"), ("", "/cam", "not a ROS bag")],
)
def test_a_wrong_path_is_refused(tmp_path, name, topic, cause):
    with pytest.raises(InputError, match=cause), open_recording(tmp_path / name, topic):
        pass

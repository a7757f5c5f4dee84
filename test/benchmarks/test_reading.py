import numpy as np
import pytest

from benchmarks import reading
from benchmarks.recordings import write_recording


@pytest.mark.parametrize(
    ("container", "encoding", "bare"),
    [
        ("mcap", "rgb8", reading.bare_bag),
        ("zstd sqlite", "jpeg", reading.bare_bag),
        ("ros1", "bgr8", reading.bare_bag),
        ("video", "h264", reading.bare_video),
        ("folder", "jpeg", reading.bare_folder),
    ],
)
def test_the_bare_loop_does_the_same_work(tmp_path, container, encoding, bare):
    path = write_recording(tmp_path, container, encoding, 3)
    ours, theirs = (np.array(list(reader(path)), float) for reader in (reading.ours, bare))
    assert ours.shape == theirs.shape == (3, 480, 640, 3)
    assert np.abs(ours - theirs).mean() < 2

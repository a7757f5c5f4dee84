from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest
from support.image_messages import difference, picture
from support.shared import shared_path

from wat3r_core.readers.recording import open_recording

RGB = picture()
BT709 = np.array([[46.56, 156.63, 15.81], [-25.66, -86.34, 112], [112, -101.73, -10.27]])


def write_video(path, times_ms, rgb=RGB, options=None):
    planes = np.moveaxis(rgb / 255 @ BT709.T + (16, 128, 128), -1, 0).copy()
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "10"})
        stream.height, stream.width = rgb.shape[:2]
        stream.pix_fmt = "yuv444p"
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.codec_context.colorspace = 1  # BT.709, as in HD cameras.
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path):
    with open_recording(path) as recording:
        return list(recording.frames()), recording.warnings


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_true_colours_and_times_at_a_variable_rate(tmp_path, suffix):
    times_ms = [0, 40, 80, 400, 440, 1000]
    path = write_video(tmp_path / f"plongée 10:30{suffix}", [5000 + t for t in times_ms])
    frames, warnings = read(path)
    assert [frame.stamp_ns / 1e6 for frame in frames] == times_ms
    assert difference(frames[-1].rgb, RGB) < 2.5
    assert warnings == []


@pytest.mark.parametrize("turns", [1, 2, -1])
def test_rotation_is_applied(tmp_path, turns):
    path = write_video(tmp_path / "a.mp4", [0], np.rot90(RGB, -turns))
    head, box, rest = path.read_bytes().rpartition(b"tkhd")
    cos, sin = (round(65536 * f(turns * np.pi / 2)) for f in (np.cos, np.sin))
    matrix = np.array([cos, -sin, 0, sin, cos], ">i4").tobytes()
    path.write_bytes(head + box + rest[:40] + matrix + rest[60:])
    frames, _ = read(path)
    assert difference(frames[0].rgb, RGB) < 2.5


def test_a_bare_stream_is_stamped_by_its_rate_with_a_warning(tmp_path):
    frames, (warning,) = read(write_video(tmp_path / "a.h264", range(0, 200, 40)))
    steps_ns = np.diff([frame.stamp_ns for frame in frames])
    assert len(frames) == 5 and frames[0].stamp_ns == 0 and np.ptp(steps_ns) <= 1
    assert "without times" in warning


def test_a_cut_video_gives_its_first_frames_and_says_so(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(0, 4000, 40), options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-500])
    frames, warnings = read(path)
    assert 10 < len(frames) < 100
    assert any("of the 100 frames" in warning for warning in warnings)


def test_real_footage():
    with open_recording(shared_path("footage/reef/clip.mp4")) as recording:
        first, second = islice(recording.frames(), 2)
    assert (recording.frame_count, first.rgb.shape) == (211, (1080, 1920, 3))
    assert (first.stamp_ns, second.stamp_ns) == (0, 33_366_667)

import socket
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from support.image_messages import difference, picture
from support.shared import shared_path
from support.videos import pan, write_video

from wat3r_core import limits
from wat3r_core.errors import InputError
from wat3r_core.readers.recording import open_recording
from wat3r_core.readers.source import Span
from wat3r_core.settings import Settings

RGB = picture()
PICTURES = pan(100)


def read(path, **options):
    with open_recording(path, **options) as recording:
        return list(recording.frames()), recording.warnings


def indices(frames):
    """Of frames of `PICTURES`, all of which are right."""
    places = [round(frame.stamp_ns / 40e6) for frame in frames]
    for place, frame in zip(places, frames, strict=True):
        assert np.abs(frame.rgb.astype(int) - PICTURES[place]).mean(axis=(1, 2)).max() < 6, place
    return places


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".ts"])
def test_true_colours_and_times_at_a_variable_rate(tmp_path, suffix):
    times_ms = [0, 40, 80, 400, 440, 1000]
    path = write_video(tmp_path / f"a{suffix}", [RGB] * 6, [5000 + t for t in times_ms])
    frames, warnings = read(path.rename(tmp_path / f"plongée 10:30 %03d [1]?#\udce9{suffix}"))
    assert [frame.stamp_ns / 1e6 for frame in frames] == times_ms
    assert difference(frames[-1].rgb, RGB) < 2.5
    assert warnings == []


@pytest.mark.parametrize(
    ("name", "encoder", "pixels", "matrix", "full_range"),
    [
        ("a.mp4", "libx265", "yuv420p10le", "bt2020", False),
        ("a.mp4", "libx265", "yuv420p", "bt709", True),
        ("a.mov", "prores_ks", "yuv422p10le", "bt709", False),
        ("a.avi", "mjpeg", "yuv420p", "bt601", True),
        ("a.webm", "libvpx-vp9", "yuv420p", "bt601", False),
    ],
)
def test_codecs_depths_and_ranges(tmp_path, name, encoder, pixels, matrix, full_range):
    path = write_video(tmp_path / name, [RGB] * 6, None, encoder, "", pixels, matrix, full_range)
    frames, warnings = read(path)
    assert difference(frames[1].rgb, RGB) < 2.5 and warnings == []


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("turns", [0, 1, 2, -1])
def test_rotation_and_mirroring_are_applied(tmp_path, turns, mirror):
    path = write_video(tmp_path / "a.mp4", [np.rot90(RGB[:, ::mirror], -turns)])
    head, box, rest = path.read_bytes().rpartition(b"tkhd")
    cos, sin = (round(65536 * f(turns * np.pi / 2)) for f in (np.cos, np.sin))
    matrix = np.array([mirror * cos, -sin, 0, mirror * sin, cos], ">i4").tobytes()
    path.write_bytes(head + box + rest[:40] + matrix + rest[60:])
    frames, _ = read(path)
    assert difference(frames[0].rgb, RGB) < 2.5


@pytest.mark.parametrize(("width", "fx", "cx"), [(64, 60, 31.5), (48, 45, 23.5)])
def test_pixels_are_made_square_and_either_shape_may_be_calibrated(tmp_path, width, fx, cx):
    stored = cv2.resize(RGB, (48, 48))
    path = write_video(tmp_path / "a.mp4", [stored], pixel_aspect=Fraction(4, 3))
    (tmp_path / "cameras.txt").write_text(f"1 PINHOLE {width} 48 {fx} 60 {cx + 0.5} 24\n")
    settings = Settings(calibration=str(tmp_path / "cameras.txt"))
    with open_recording(path, settings=settings) as recording:
        assert difference(recording.first_picture(), RGB) < 2.5
        lens = recording.calibration
    assert (lens.width, lens.fx, lens.fy, lens.cx) == pytest.approx((64, 60, 60, 31.5))


def test_interlaced_frames_show_one_moment(tmp_path):
    woven = PICTURES[0].copy()
    woven[1::2] = PICTURES[3][1::2]
    path = write_video(tmp_path / "a.ts", [woven] * 3, params="tff=1", pixels="yuv444p")
    frames, _ = read(path)
    assert difference(frames[0].rgb, PICTURES[0]) < 3 < difference(woven, PICTURES[0])


def test_a_bare_stream_is_stamped_by_its_rate_with_a_warning(tmp_path):
    frames, (warning,) = read(write_video(tmp_path / "a.h264", [RGB] * 5))
    steps_ns = np.diff([frame.stamp_ns for frame in frames])
    assert len(frames) == 5 and frames[0].stamp_ns == 0 and np.ptp(steps_ns) <= 1
    assert "without times" in warning


def test_times_run_on_in_files_joined_end_to_end(tmp_path):
    halves = [write_video(tmp_path / f"{i}.ts", PICTURES[i : i + 50]) for i in (0, 50)]
    (tmp_path / "both.ts").write_bytes(b"".join(half.read_bytes() for half in halves))
    assert indices(read(tmp_path / "both.ts")[0])[-50:] == list(range(50, 100))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_span_is_found_by_seeking(tmp_path, suffix):
    path = write_video(
        tmp_path / f"a{suffix}", PICTURES, range(7000, 11000, 40), params="keyint=20"
    )
    for start in (1, 20, 59, 95):
        with open_recording(path, span=Span(start / 25, (start + 4) / 25)) as recording:
            assert recording.duration_s == pytest.approx(4, abs=0.1)
            assert indices(list(recording.frames())) == list(range(start, start + 4))
            assert recording._packets_read < 60 and recording.warnings == []
    with pytest.raises(InputError, match="no frame between"):
        read(path, span=Span(1e30))


@pytest.mark.parametrize(
    ("suffix", "options", "notice"),
    [
        (".mp4", {"movflags": "faststart"}, "of the 100 frames"),
        (".mkv", None, "of the 4.0 s"),
        (".ts", None, ""),
    ],
)
def test_a_cut_video_gives_its_first_frames(tmp_path, suffix, options, notice):
    path = write_video(tmp_path / f"a{suffix}", PICTURES, params="bframes=0", options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames, warnings = read(path)
    assert len(frames) > 40 and indices(frames) == list(range(len(frames)))
    assert notice in " ".join(warnings)


def test_an_mp4_without_its_index_says_so(tmp_path):
    path = write_video(tmp_path / "a.mp4", PICTURES)
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-100])
    with pytest.raises(InputError, match=r"index of the video .* is missing"):
        read(path)


def test_frames_after_damage_are_dropped_up_to_the_next_keyframe(tmp_path):
    path = write_video(tmp_path / "a.ts", PICTURES, params="keyint=20:bframes=0")
    with av.open(str(path)) as container:
        start = next(islice(container.demux(video=0), 40, None)).pos + 2 * 188
    data = path.read_bytes()
    path.write_bytes(data[:start] + data[start + 188 :])
    frames, (warning,) = read(path)
    assert {*range(39), *range(60, 100)} <= set(indices(frames)) and "Dropped 2" in warning


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_a_stream_that_starts_between_keyframes(tmp_path, encoder):
    path = write_video(tmp_path / "a.ts", PICTURES[:40], None, encoder, "keyint=20:bframes=0")
    with av.open(str(path)) as container:
        start = next(islice(container.demux(video=0), 5, None)).pos
    path.write_bytes(path.read_bytes()[start:])
    frames, _ = read(path)
    assert len(frames) == 20
    assert max(map(difference, (frame.rgb for frame in frames), PICTURES[20:])) < 3


def test_a_playlist_opens_neither_files_nor_the_network(tmp_path):
    write_video(tmp_path / "other.ts", [RGB] * 3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        for target in ("other.ts", tmp_path / "other.ts", url):
            lists = {
                "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST",
                "a.mp4": f"ffconcat version 1.0\nfile '{target}'\n",
            }
            for name, text in lists.items():
                (tmp_path / name).write_text(text)
                with pytest.raises(InputError, match="is a playlist"):
                    read(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".h264"])
def test_too_large_a_video_is_refused(tmp_path, suffix, monkeypatch):
    path = write_video(tmp_path / f"a{suffix}", [RGB] * 3)
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(limits.TooLargeError, match="64x48"):
        read(path)


def test_real_footage():
    with open_recording(shared_path("footage/reef/clip.mp4")) as recording:
        first, second = islice(recording.frames(), 2)
    assert (recording.frame_count, first.rgb.shape) == (211, (1080, 1920, 3))
    assert (first.stamp_ns, second.stamp_ns) == (0, 33_366_667)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_tag_that_is_not_utf8_is_no_fault(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", PICTURES[:5], encoder="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    frames, warnings = read(path)
    assert (len(frames), warnings) == (5, [])


def test_b_frames_in_avi_keep_their_own_times(tmp_path):
    path = tmp_path / "a.avi"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, width=96, height=64)
        stream.codec_context.options = {"x264-params": "bframes=3:b-adapt=0:keyint=20:crf=12"}
        for rgb in [*PICTURES[:50], None]:
            frame = None if rgb is None else av.VideoFrame.from_ndarray(rgb.copy(), "rgb24")
            container.mux(stream.encode(frame))
    frames, warnings = read(path)
    assert (indices(frames), warnings) == (list(range(50)), [])
    assert indices(read(path, span=Span(1, 1.4))[0]) == list(range(25, 35))


def test_a_transport_stream_in_which_a_new_stream_turns_up(tmp_path):
    """It must come after the part that FFmpeg probes, and before the end, which it also reads."""
    path = write_video(tmp_path / "a.ts", PICTURES * 3)
    other = write_video(tmp_path / "b.ts", PICTURES[:5], options={"mpegts_start_pid": "400"})
    path.write_bytes(2 * path.read_bytes() + other.read_bytes() + 8 * path.read_bytes())
    assert read(path)[0][-1].stamp_ns == 2999 * 40_000_000

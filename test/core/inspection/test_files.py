from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support.bags import noise
from support.inspections import codes, inspect

from wat3r_core.inspection import files
from wat3r_core.readers.source import Span


def film(path, ticks=range(300), codec="mpeg4", picture_at=lambda _: noise(0, 80, 64), **options):
    """At 10 Hz."""
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(codec, rate=10, width=80, height=64)
        for tick in ticks:
            frame = av.VideoFrame.from_ndarray(picture_at(tick), format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def album(folder, count):
    folder.mkdir()
    for index in range(count):
        Image.fromarray(noise(index, 80, 60)).save(folder / f"img{index}.png")
    return folder


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
@pytest.mark.parametrize("count", [2, 20, 21, 300])
def test_a_sound_video_is_counted_and_raises_no_alarm(tmp_path, suffix, count):
    report = inspect(film(tmp_path / f"dive.{suffix}", range(count)))
    footage = report.footage
    assert (codes(report), footage.frames, footage.width, footage.height) == ([], count, 80, 64)
    assert footage.rate_hz == pytest.approx(10) and footage.encoding.endswith("4 yuv420p")
    assert (footage.image_topic, report.can_be_metric) == (None, False)


def test_a_gap_and_a_black_end_and_a_span_without_them(tmp_path):
    ticks = [*range(100), *range(130, 300)]
    video = film(tmp_path / "a.mp4", ticks, picture_at=lambda t: noise(0, 80, 64) * (t < 290))
    report = inspect(video)
    assert (codes(report), report.footage.frames) == (["image_gap", "black_frames"], 270)
    assert report.problems[0].message.startswith("a.mp4 has a gap of 3.1 s at 9.9 s.")
    report = inspect(video, span=Span(13, 29))
    assert (codes(report), report.footage.frames) == ([], 160)


def test_a_video_that_was_cut_off(tmp_path):
    video = film(tmp_path / "dive.mp4", movflags="faststart")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    report = inspect(video)
    assert set(codes(report)) == {"damaged"} and len(report.problems) <= 2
    assert report.footage.frames < 200


def test_a_large_video_is_not_read_through(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAX_COUNTED_BYTES", 0)
    report = inspect(film(tmp_path / "dive.mkv"))
    assert (codes(report), report.footage.frames) == ([], 300)
    assert "stated or estimated" in report.checked[0]


def test_chapters_are_one_recording(tmp_path):
    report = inspect(*(film(tmp_path / f"{n}.mp4", range(100)) for n in (1, 2)))
    assert (codes(report), report.footage.frames, report.recording.duration_s) == ([], 200, 20)


@pytest.mark.parametrize("count", [1, 20, 21, 45, 200])
def test_a_folder_is_sampled_to_its_last_image(tmp_path, count):
    folder = album(tmp_path / "stills", count)
    (folder / "notes.txt").write_text("stray")
    report = inspect(folder)
    assert (codes(report), report.footage.frames, report.footage.rate_hz) == ([], count, None)
    assert np.array_equal(report.first_picture, noise(0, 80, 60))
    (folder / f"img{count}.png").write_bytes(b"cut")
    assert codes(inspect(folder)) == ["damaged"]


def test_the_mask_is_judged_as_in_a_run(tmp_path):
    folder, mask = album(tmp_path / "stills", 2), tmp_path / "mask.png"
    Image.fromarray(np.repeat(np.uint8([0, 255, 255, 255]), 1200).reshape(60, 80)).save(mask)
    assert inspect(folder, mask=str(mask)).footage.masked_share == 0.25
    Image.new("L", (50, 50), 255).save(mask)
    assert "Draw it over" in inspect(folder, mask=str(mask)).error

import pytest
from support.bags import dive, read, write_part
from support.image_messages import difference, encoded
from support.videos import pan, write_video

from wat3r_core.errors import InputError
from wat3r_core.readers.recording import Span

PICTURES = pan(30)


def shown(frames, period_ns):
    found = [frame.stamp_ns // period_ns for frame in frames]
    assert [frame.stamp_ns for frame in frames] == [n * period_ns for n in found]
    assert max(difference(f.rgb, PICTURES[n]) for f, n in zip(frames, found, strict=True)) < 6
    return found


def folders(tmp_path, names):
    for number, name in enumerate(names):
        (tmp_path / name).mkdir()
        for index in range(10):
            (tmp_path / name / f"{index}.png").write_bytes(encoded(PICTURES[10 * number + index]))
    return [tmp_path / name for name in names]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".h264"])
def test_videos_run_on_in_time_and_a_span_keeps_their_stamps(tmp_path, suffix):
    paths = [
        write_video(tmp_path / f"{name}{suffix}", PICTURES[10 * number : 10 * number + 10])
        for number, name in enumerate(["GOPR0012", "GP010012", "GOPR0013"])
    ]
    assert shown(read(paths)[0], 40_000_000) == list(range(30))
    for span, expected in ((Span(0.5, 0.9), range(13, 23)), (Span(0.39), range(10, 30))):
        assert shown(read(paths, span=span)[0], 40_000_000) == list(expected)


def test_folders_run_on_in_the_order_of_their_numbers(tmp_path):
    paths = sorted(folders(tmp_path, ["leg2", "leg9", "leg10"]))
    (tmp_path / "leg9/9.png").write_bytes(b"")
    frames, recording = read(paths)
    assert shown(frames, 10**9) == [*range(19), *range(20, 30)]
    assert (recording.frame_count, recording.duration_s) == (30, 30)
    assert [warning[:21] for warning in recording.warnings] == ["leg9: Dropped 1 of 10"]
    frames, recording = read(paths, span=Span(8, 12))
    assert (shown(frames, 10**9), recording.frame_count) == ([8, 9, 10, 11], 4)


def test_parts_of_different_kinds_and_a_span_past_the_end_are_refused(tmp_path):
    paths = folders(tmp_path, ["a", "b"])
    with pytest.raises(InputError, match="cannot be parts of one dive"):
        read([*paths, write_part(tmp_path / "dive", dive(1))])
    with pytest.raises(InputError, match=r"no frame between --start and --end. It lasts 20.0 s"):
        read(paths, span=Span(25))

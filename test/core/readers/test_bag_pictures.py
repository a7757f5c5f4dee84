"""Video in a bag's messages."""

import pytest
from support.bags import read, stamp, write_part, write_split
from support.image_messages import camera_info, difference
from support.videos import CARRIERS, packets, pan

from wat3r_core.errors import InputError
from wat3r_core.readers.recording import Span

PICTURES = pan(60, 64, 48)


def rows(carrier="ffmpeg", encoder="libx264", params=""):
    label = "h264" if encoder == "libx264" else "h265"
    videos = [
        (f"/cam/image/{carrier}", stamp(order), CARRIERS[carrier](data, label, stamp(index)))
        for order, (index, data) in enumerate(packets(PICTURES, encoder, params))
    ]
    return [("/cam/camera_info", stamp(0), camera_info()), *videos]


def shown(frames):
    """The index of each frame, which must be the picture taken at its stamp."""
    found = [[stamp(n) for n in range(60)].index(frame.stamp_ns) for frame in frames]
    assert max(difference(f.rgb, PICTURES[n]) for f, n in zip(frames, found, strict=True)) < 6
    return found


@pytest.mark.parametrize(
    ("container", "carrier", "encoder"),
    [
        ("mcap", "ffmpeg", "libx265"),
        ("db3", "foxglove", "libx264"),
        ("bag", "compressed", "libx264"),
    ],
)
def test_delayed_pictures_keep_their_own_stamps(tmp_path, container, carrier, encoder):
    content = rows(carrier, encoder, "bframes=2")
    frames, recording = read(write_part(tmp_path / "dive", content, container))
    assert (shown(frames), recording.warnings) == (list(range(60)), [])
    assert recording.calibration.fx == 100


def test_a_bag_that_begins_between_keyframes_starts_at_the_next(tmp_path):
    frames, recording = read(write_part(tmp_path / "dive", rows()[4:]))
    assert shown(frames) == list(range(10, 60))
    assert "7 video packets" in recording.warnings[0]


def test_a_span_is_decoded_from_the_keyframe_before_it(tmp_path):
    frames, recording = read(write_part(tmp_path / "dive", rows()), span=Span(4.5, 5.25))
    assert (shown(frames), recording.warnings) == (list(range(45, 53)), [])


def test_a_span_reaches_back_to_a_keyframe_however_far(tmp_path):
    content = rows(params="keyint=250:min-keyint=250")
    frames, recording = read(write_part(tmp_path / "dive", content), span=Span(4.5, 5.25))
    assert (shown(frames), recording.warnings) == (list(range(45, 53)), [])
    with pytest.raises(InputError, match=r"8 video packets .* for a keyframe"):
        read(write_part(tmp_path / "late", [content[0], *content[3:]]), span=Span(4.5, 5.25))


def test_video_after_a_missing_part_waits_for_a_keyframe(tmp_path):
    write_split(tmp_path, rows("foxglove"), per_part=16)[1].unlink()
    assert shown(read(tmp_path)[0]) == [*range(15), *range(40, 60)]

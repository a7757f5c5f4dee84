from functools import cache

import numpy as np
import pytest
from support.image_messages import compressed, difference, encoded, mosaic, picture
from support.videos import CARRIERS, compressed_video, ffmpeg_packet, packets, pan

from wat3r_core import limits
from wat3r_core.errors import InputError
from wat3r_core.readers.bitstream import START_CODE, split_units
from wat3r_core.readers.messages import ImageDecoder, header_of, stamp_ns

PICTURES = pan(40)
B_FRAMES = "bframes=3:open-gop=0"
STREAMS = [
    ("libx264", ""),
    ("libx264", "slices=3:cabac=0"),
    ("libx264", "cqm=jvt:interlaced=0:ref=3"),
    ("libx264", B_FRAMES),
    ("libx264", "bframes=3:open-gop=1:keyint=12"),
    ("libx265", "open-gop=0"),
    ("libx265", B_FRAMES),
    ("libx265", "bframes=3:open-gop=1:temporal-layers=3"),
]
each_stream = pytest.mark.parametrize(("encoder", "params"), STREAMS)
each_codec = pytest.mark.parametrize("encoder", ["libx264", "libx265"])


@cache
def stream(encoder, params=""):
    return packets(PICTURES, encoder, params)


def play(items, carry=compressed_video, truth=PICTURES):
    """The indices of the pictures that come out, all of which are right. Each packet is counted."""
    decoder, pictures, refused = ImageDecoder(), [], 0
    for index, data in items:
        try:
            pictures += decoder.decode(carry(data), index)
        except InputError:
            refused += 1
    pictures += decoder.flush()
    for index, rgb in pictures:
        assert np.abs(rgb.astype(int) - truth[index]).mean(axis=(1, 2)).max() < 5, index
    assert len(pictures) + refused + decoder.skipped == sum(i is not None for i, _ in items)
    return [index for index, _ in pictures]


@pytest.mark.parametrize(
    ("encoder", "carrier", "label"),
    [
        ("libx264", "ffmpeg", "libx264"),
        ("libx264", "ffmpeg", "h264_nvenc"),
        ("libx264", "ffmpeg", "h264;yuv420p;bgr8;bgr8"),
        ("libx264", "ffmpeg", "h264;yuv420p;bgr8;bayer_rggb8"),
        ("libx265", "ffmpeg", "hevc_nvenc"),
        ("libx265", "ffmpeg", "libx264"),  # DepthAI's label, whatever the codec.
        ("libx264", "foxglove", "h264"),
        ("libx265", "foxglove", "h265"),
        ("libx264", "compressed", "h264"),
        ("libx265", "compressed", "H265"),
        ("libx264", "compressed", "jpeg"),
    ],
)
def test_each_message_gives_its_own_picture_at_once(encoder, carrier, label):
    decoder = ImageDecoder()
    for index, data in stream(encoder)[:12]:
        message = CARRIERS[carrier](data, label, index + 5)
        ((stamp, rgb),) = decoder.decode(message, stamp_ns(header_of(message)))
        assert stamp == index + 5 and header_of(message).frame_id == "camera"
        assert difference(rgb, PICTURES[index]) < 3


@each_stream
def test_a_whole_stream_comes_out_in_the_order_of_capture(encoder, params):
    assert play(stream(encoder, params)) == list(range(40))


@each_stream
def test_a_late_start_is_decoded_from_the_next_keyframe(encoder, params):
    keyframe = 12 if "keyint=12" in params else 10
    assert play(stream(encoder, params)[3:]) == list(range(keyframe, 40))


@each_stream
def test_no_picture_rests_on_a_lost_packet(encoder, params):
    whole = stream(encoder, params)
    for lost in range(1, 16):
        shown = play(whole[:lost] + whole[lost + 1 :])
        assert shown == sorted(shown)
        assert {0, *range(24, 40)} <= set(shown)


@pytest.mark.parametrize("params", [params for encoder, params in STREAMS if encoder == "libx264"])
def test_no_picture_rests_on_a_cut_h264_keyframe(params):
    keyframe = 12 if "keyint=12" in params else 10
    items = [(i, data[: -200 if i == keyframe else None]) for i, data in stream("libx264", params)]
    shown = play(items)
    assert keyframe not in shown and {*range(7), *range(24, 40)} <= set(shown)


@each_stream
def test_no_picture_rests_on_a_packet_cut_in_its_header(encoder, params):
    items = list(stream(encoder, params))
    items[1] = items[1][0], items[1][1][:6]
    shown = play(items)
    assert items[1][0] not in shown and {0, *range(12, 40)} <= set(shown)


def test_a_stream_that_refreshes_by_stripes_is_shown_once_it_is_whole():
    whole = stream("libx264", "intra-refresh=1")
    assert play(whole[3:])[-20:] == list(range(20, 40))
    assert play(whole[:4] + whole[5:])[-20:] == list(range(20, 40))


def test_a_loss_that_the_stream_hides_shows_in_the_count_or_is_told():
    whole = stream("libx264", "keyint=30")
    kept = whole[:4] + whole[20:]
    counts = iter(index for index, _ in kept)
    shown = play(kept, lambda data: ffmpeg_packet(data, pts=next(counts)))
    assert shown == [*range(4), *range(30, 40)]

    decoder = ImageDecoder()
    assert decoder.decode(compressed_video(whole[0][1]), 0)
    decoder.lost()
    assert decoder.decode(compressed_video(whole[1][1]), 1) == [] and decoder.skipped == 1


def test_times_in_place_of_a_count_are_no_loss():
    times = iter(range(0, 10**6, 33))
    assert len(play(stream("libx264"), lambda data: ffmpeg_packet(data, pts=next(times)))) == 40


@pytest.mark.parametrize(("encoder", "count"), [("libx264", 2), ("libx265", 3)])
def test_parameters_sent_once_in_messages_of_their_own(encoder, count):
    whole = stream(encoder, "open-gop=0")
    parameters = split_units(whole[0][1])[:count]
    bare = [
        (index, b"".join(START_CODE + u for u in split_units(data) if u not in parameters))
        for index, data in whole
    ]
    items = [(None, START_CODE + unit) for unit in parameters] + bare[3:14] + bare[15:]
    assert play(items) == [*range(10, 14), *range(20, 40)]


def test_faulty_notes_do_not_stop_a_stream():
    items = [(i, START_CODE + b"\x06\x05\xf0abc\x80" + data) for i, data in stream("libx264")]
    assert len(play(items)) == 40


@pytest.mark.parametrize("second", ["libx264", "libx265"])
@each_codec
def test_the_size_and_the_codec_may_change(encoder, second):
    larger = pan(10, 132, 70)
    items = stream(encoder, B_FRAMES) + [(40 + i, data) for i, data in packets(larger, second)]
    assert play(items, truth=PICTURES + larger) == list(range(50))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("matrix", "pixels"), [("bt601", "yuv420p"), ("bt709", "yuv444p"), ("bt2020", "yuv420p10le")]
)
@each_codec
def test_colours_follow_the_stream(encoder, matrix, pixels, full_range):
    ((_, data),) = packets([picture()], encoder, "", pixels, matrix, full_range)
    ((_, rgb),) = ImageDecoder().decode(compressed_video(data), None)
    assert difference(rgb, picture()) < 2


def test_a_mosaic_stored_as_brightness():
    ((_, data),) = packets([mosaic(picture(), "grbg")], params="crf=1")
    message = ffmpeg_packet(data, "h264;yuv420p;bayer_grbg8;bayer_grbg8")
    assert difference(ImageDecoder().decode(message, None)[0][1], picture()) < 2


def test_jpeg_in_a_video_message():
    message = ffmpeg_packet(encoded(picture(), ".jpg"), "libx264")
    assert difference(ImageDecoder().decode(message, None)[0][1], picture()) < 2


@pytest.mark.parametrize(
    ("message", "cause"),
    [(compressed(b"\x82I\x83B", "vp9"), "'vp9' is not supported"), (compressed_video(b""), "cut")],
)
def test_refusals(message, cause):
    with pytest.raises(InputError, match=cause):
        ImageDecoder().decode(message, None)


@each_stream
def test_the_size_is_checked_in_the_parameters(encoder, params, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 96 * 64 - 1)
    with pytest.raises(limits.TooLargeError, match="96x64"):
        ImageDecoder().decode(compressed_video(stream(encoder, params)[0][1]), None)

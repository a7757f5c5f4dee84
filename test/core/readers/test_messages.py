from array import array
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.image_messages import (
    RAW_ENCODINGS,
    compressed,
    difference,
    encoded,
    header,
    image,
    mosaic,
    picture,
    raw,
)

from wat3r_core import limits
from wat3r_core.errors import InputError
from wat3r_core.readers.messages import ImageDecoder, describe_encoding, is_depth, stamp_ns

RGB = picture(66, 48)
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
JPEG = encoded(RGB, ".jpg")


def decode(message):
    ((label, rgb),) = ImageDecoder().decode(message, "label")
    assert label == "label" and rgb.dtype == np.uint8
    assert rgb.flags.c_contiguous and rgb.flags.writeable
    return rgb


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", RAW_ENCODINGS)
def test_every_raw_encoding_gives_the_same_picture(encoding, padding):
    message = raw(RGB, encoding, padding=padding)
    message = replace(message, data=array("B", message.data.tobytes()))
    rgb = decode(message)
    assert not np.shares_memory(rgb, np.frombuffer(message.data, np.uint8))
    if encoding.startswith("mono") or encoding.endswith("C1"):
        np.testing.assert_array_equal(rgb, np.dstack([GREY] * 3))
    elif encoding.startswith(("bayer", "yu", "uy", "nv")):
        assert difference(rgb, RGB) < 1
    else:
        np.testing.assert_array_equal(rgb, RGB)


def test_padded_rows_decode_exactly():
    rgb = np.random.default_rng(0).integers(256, size=(5, 642, 3), dtype=np.uint8)
    message = image(rgb, padding=58)
    assert message.step == 1984
    np.testing.assert_array_equal(decode(message), rgb)


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
def test_a_planar_step_may_be_the_size_over_the_height(encoding):
    message = raw(RGB, encoding)
    assert difference(decode(replace(message, step=len(message.data) // 48)), RGB) < 1


@pytest.mark.parametrize("order", ["<u2", ">u2"])
@pytest.mark.parametrize("shift", [2, 4, 8])
def test_16_bits_in_either_byte_order(shift, order):
    samples = np.dstack([RGB.astype(int) << shift, np.full_like(GREY, 65535, int)])
    np.testing.assert_array_equal(decode(image(samples.astype(order), "rgba16", padding=3)), RGB)


def without_huffman_tables(jpeg):
    while (start := jpeg.find(b"\xff\xc4")) > 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big") :]
    return jpeg


@pytest.mark.parametrize(
    ("label", "data"),
    [
        *((label, JPEG) for label in ("jpg", "jpeg", "JPEG", "", "image/jpeg", "png", "h264")),
        ("bgr8; jpeg compressed", JPEG),
        ("rgb8; jpeg compressed bgr8", JPEG),
        ("yuv422; jpeg compressed bgr8", JPEG),
        ("bayer_rggb8; jpeg compressed bgr8", JPEG),
        ("rgb8; jpeg compressed rgb8", encoded(RGB[..., ::-1], ".jpg")),
        ("mjpeg", without_huffman_tables(JPEG)),
        ("mjpeg", JPEG + bytes(999)),
        ("mjpeg", JPEG[:-2] + bytes(30) + JPEG[-2:]),
        ("png", encoded(RGB)),
        ("rgb16; png compressed bgr16", encoded(RGB.astype(np.uint16) << 4)),
        ("bgr8; tiff compressed ", encoded(RGB, ".tif")),
        ("rgb8; tiff compressed ", encoded(RGB[..., ::-1], ".tif")),
        ("bayer_gbrg8; png compressed ", encoded(mosaic(RGB, "gbrg"))),
        ("bayer_bggr16; png compressed ", encoded(mosaic(RGB, "bggr").astype(np.uint16) << 4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_compressed_format_gives_the_same_picture(label, data):
    assert difference(decode(compressed(data, label)), RGB) < 1.5


@pytest.mark.parametrize("label", ["mono8; png compressed ", "bayer_rggb8; jpeg compressed mono8"])
def test_grey_is_not_taken_for_a_mosaic(label):
    np.testing.assert_array_equal(decode(compressed(encoded(GREY), label)), np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (replace(image(RGB), data=RGB.ravel()[:-1]), "does not match"),
        (replace(image(RGB), step=66), "does not match"),
        (replace(image(RGB), width=0), "does not match"),
        (replace(raw(RGB, "nv12"), data=RGB.ravel()[: 66 * 48]), "does not match"),
        (image(RGB[:, :65, :2], "yuv422"), "cannot be 65x48"),
        (image(np.ones((4, 4), np.float32), "32FC1"), "'32FC1' is not supported"),
        (compressed(JPEG[:-100]), "cut short"),
        (compressed(b""), "cut short"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode(message)


def test_the_limits_hold_for_messages(monkeypatch):
    with pytest.raises(limits.TooLargeError, match="20000x9000"):
        decode(replace(image(RGB), width=20000, height=9000))
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 1000)
    with pytest.raises(limits.TooLargeError, match="MiB"):
        decode(image(RGB))


def test_sampling_ahead_keeps_a_dark_start_dark():
    dark, bright = (image(g.astype(np.uint16) * 16 + 1, "mono16") for g in (GREY // 8, GREY))
    decoder = ImageDecoder()
    decoder.sample([dark, replace(dark, step=1), bright])
    np.testing.assert_array_equal(decoder.decode(dark, None)[0][1][..., 0], GREY // 8)


def test_sampling_8_bit_images_draws_only_one():
    messages = iter([image(RGB)] * 3)
    ImageDecoder().sample(messages)
    assert len(list(messages)) == 2


@pytest.mark.parametrize(
    ("label", "topic", "expected"),
    [
        ("32FC1", "/left/image_raw", True),
        ("16UC1; compressedDepth png", "/left/image_raw", True),
        ("16UC1", "/camera/depth/image_raw", True),
        ("16UC1", "/tof/image", True),
        ("16UC1", "/camera/image_raw", False),
        ("mono16", "/sensor_0/Depth_0/image", True),
        ("mono16", "/tof/image", False),
        ("rgb8", "/depth_camera/color", False),
    ],
)
def test_depth_is_told_by_encoding_and_topic(label, topic, expected):
    assert (
        is_depth(image(GREY, label), topic) == is_depth(compressed(b"", label), topic) == expected
    )


def test_encodings_are_described_as_published():
    assert describe_encoding(compressed(b"", "mono8; png compressed ")) == "mono8; png compressed"
    assert describe_encoding(compressed(b"", "")) == "unnamed"


def test_stamps_are_exact():
    assert stamp_ns(header(1_700_000_000_123_456_789)) == 1_700_000_000_123_456_789

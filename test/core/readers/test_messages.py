from array import array
from dataclasses import replace

import numpy as np
import pytest
from support.image_messages import (
    compressed,
    difference,
    encoded,
    header,
    image,
    picture,
)

from wat3r_core.errors import InputError
from wat3r_core.readers.messages import ImageDecoder, stamp_ns

RGB = picture(66, 48)
ALPHA = np.full_like(RGB[..., :1], 255)


def decode(message):
    return ImageDecoder().decode(message, None)[0][1]


def mosaic(pattern):
    samples = np.empty(RGB.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        cell = slice(index // 2, None, 2), slice(index % 2, None, 2)
        samples[cell] = RGB[..., "rgb".index(colour)][cell]
    return samples


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize(
    ("encoding", "samples"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("8UC3", RGB[..., ::-1]),
        ("rgba8", np.dstack([RGB, ALPHA])),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA])),
        ("rgb16", (RGB.astype(int) << 8).astype("<u2")),
        ("rgb16", (RGB.astype(int) << 4).astype(">u2")),
        ("bgr16", (RGB[..., ::-1].astype(int) << 2).astype("<u2")),
    ],
)
def test_lossless_encodings_decode_exactly(encoding, samples, padding):
    message = image(samples, encoding, padding=padding)
    rgb = decode(replace(message, data=array("B", message.data.tobytes())))
    np.testing.assert_array_equal(rgb, RGB)
    assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous and rgb.flags.writeable


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    samples = mosaic(pattern)
    for message in (
        image(samples, f"bayer_{pattern}8", padding=2),
        image(samples.astype(np.uint16) << 4, f"bayer_{pattern}16"),
        compressed(encoded(samples), f"bayer_{pattern}8; png compressed "),
    ):
        assert difference(decode(message), RGB) < 1


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", -1), ("yuv422_yuy2", 1)])
def test_yuv_422(encoding, order):
    bt601 = np.array([[65.48, 128.55, 24.97], [-37.8, -74.2, 112], [112, -93.79, -18.21]])
    y, u, v = np.moveaxis(RGB / 255 @ bt601.T + (16, 128, 128), -1, 0)
    chroma = np.where(np.arange(66) % 2, v, u)
    samples = np.dstack([y, chroma][::order]).round().astype(np.uint8)
    assert difference(decode(image(samples, encoding, padding=4)), RGB) < 1.5


@pytest.mark.parametrize(
    ("label", "data"),
    [
        ("jpg", encoded(RGB, ".jpg")),
        ("rgb8; jpeg compressed bgr8", encoded(RGB, ".jpg")),
        ("rgb8; jpeg compressed rgb8", encoded(RGB[..., ::-1], ".jpg")),
        ("png", encoded(RGB)),
        ("rgb16; png compressed bgr16", encoded(RGB.astype(np.uint16) << 4)),
    ],
    ids=range(5),
)
def test_compressed_images(label, data):
    assert difference(decode(compressed(data, label)), RGB) < 1.5


def test_a_dark_16_bit_frame_stays_dark_after_a_bright_one():
    decoder, grey = ImageDecoder(), RGB[..., 0]
    for frame in (grey, grey // 8, grey):
        ((_, rgb),) = decoder.decode(image(frame.astype(np.uint16) << 4, "mono16"), None)
        np.testing.assert_array_equal(rgb, np.dstack([frame] * 3))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (replace(image(RGB), data=RGB.ravel()[:-1]), "does not match"),
        (replace(image(RGB), step=66), "does not match"),
        (replace(image(RGB), width=0), "does not match"),
        (image(RGB, "nv24"), "'nv24' is not supported"),
        (image(RGB[:, :65, :2], "yuv422"), "cannot be 65x48"),
        (image(np.ones((4, 4), np.float32), "32FC1"), "depth"),
        (compressed(encoded(RGB, ".jpg")[:-100]), "cut short"),
        (compressed(b""), "cut short"),
        (compressed(b"\0\0\0\1", "h264"), "'h264'"),
    ],
)
def test_a_bad_image_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode(message)


def test_damaged_pictures_give_an_image_or_an_input_error():
    rng, refused = np.random.default_rng(0), 0
    for suffix in (".jpg", ".png") * 100:
        data = np.frombuffer(encoded(RGB, suffix), np.uint8).copy()
        data[rng.integers(len(data), size=3)] = rng.integers(16, size=3)
        try:
            assert decode(compressed(data.tobytes())).shape[2] == 3
        except InputError:
            refused += 1
    assert refused > 50


def test_stamps_are_exact():
    assert stamp_ns(header(1_700_000_000_123_456_789)) == 1_700_000_000_123_456_789

import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from support.image_messages import difference, encoded, picture
from support.videos import pan

from wat3r_core import limits
from wat3r_core.errors import InputError
from wat3r_core.readers.images import read_image

RGB = picture()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".webp"])
def test_reads_each_format_under_an_accented_name(tmp_path, suffix):
    path = tmp_path / f"récif 海{suffix}"
    Image.fromarray(RGB).save(path, quality=95)
    assert difference(read_image(path), RGB) < 2


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA", "P"])
def test_grey_alpha_and_palettes_become_rgb(tmp_path, mode):
    stored = Image.fromarray(RGB).convert(mode)
    stored.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), stored.convert("RGB"))


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_files_are_as_bright_as_8_bit_ones(tmp_path, bits, suffix):
    (tmp_path / "a").write_bytes(encoded(RGB.astype(np.uint16) << (bits - 8), suffix))
    np.testing.assert_array_equal(read_image(tmp_path / "a"), RGB)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(">u2", {}), ("<u2", {"compression": "tiff_lzw"}), ("<u2", {"big_tiff": True})],
)
def test_16_bit_tiff_of_each_kind(tmp_path, dtype, options):
    if "big_tiff" in options and cv2.__version__.startswith("4.5."):
        pytest.skip("OpenCV 4.5 does not read BigTIFF")
    Image.fromarray((RGB[..., 0].astype(int) << 4).astype(dtype)).save(
        tmp_path / "a.tif", **options
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(
        enumerate(
            [
                *(RGB, RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1]),
                *(RGB.swapaxes(0, 1), np.rot90(RGB), np.rot90(RGB)[:, ::-1], np.rot90(RGB, -1)),
            ],
            start=1,
        )
    ),
)
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation_is_applied(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / f"a{suffix}", exif=exif)
    assert difference(read_image(tmp_path / f"a{suffix}"), RGB) < 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_cut_file_is_refused(tmp_path, suffix, share):
    data = encoded(RGB, suffix)
    (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match="cut short"):
        read_image(tmp_path / "cut")


@pytest.mark.parametrize("restarts", [0, 3])
@pytest.mark.parametrize("share", [0.4, 0.6, 0.9])
def test_a_jpeg_that_lacks_data_before_its_end_is_refused(tmp_path, share, restarts):
    data = cv2.imencode(".jpg", pan(1)[0], [cv2.IMWRITE_JPEG_RST_INTERVAL, restarts])[1].tobytes()
    for tail in (data[-2:], bytes(9999)):
        (tmp_path / "cut").write_bytes(data[: int(share * len(data))] + tail)
        with pytest.raises(InputError, match="cut short"):
            read_image(tmp_path / "cut")


def test_a_truly_grey_jpeg_is_read(tmp_path):
    (tmp_path / "grey").write_bytes(encoded(np.full_like(RGB, 128), ".jpg"))
    assert (read_image(tmp_path / "grey") == 128).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp", ".ppm"])
def test_the_size_is_checked_before_the_pixels_are_read(tmp_path, suffix, monkeypatch):
    (tmp_path / "a").write_bytes(encoded(RGB, suffix))
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 64 * 48 - 1)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(limits.TooLargeError, match="64x48"):
        read_image(tmp_path / "a")


def test_a_small_file_that_claims_to_be_huge_is_refused(tmp_path):
    data = bytearray(encoded(RGB))
    data[16:24] = struct.pack(">II", 30000, 30000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(limits.TooLargeError, match=r"30000x30000.*160 megapixels"):
        read_image(tmp_path / "a.png")


def test_a_jpeg_that_states_a_huge_size_is_refused_for_it(tmp_path):
    jpeg = bytearray(encoded(np.zeros((8, 8), np.uint8), ".jpg"))
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = 2 * (30_000).to_bytes(2, "big")
    (tmp_path / "a.jpg").write_bytes(jpeg)
    with pytest.raises(limits.TooLargeError, match="160 megapixels"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("error")
def test_a_100_megapixel_still_is_read(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(np.full((8750, 11664), 90, np.uint8), ".jpg"))
    assert read_image(tmp_path / "a.jpg").shape == (8750, 11664, 3)


def test_missing_and_floating_point_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_image(tmp_path / "a.tif")
    Image.fromarray(np.ones((8, 8), np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="float32"):
        read_image(tmp_path / "a.tif")


def test_images_and_messages_load_without_the_container_libraries():
    code = (
        "import sys, wat3r_core.readers.messages, wat3r_core.readers.recording;"
        "print(sorted({'av', 'rosbags', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

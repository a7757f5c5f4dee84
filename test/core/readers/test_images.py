import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.image_messages import difference, encoded, picture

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


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / f"a{suffix}", exif=exif)
    assert difference(read_image(tmp_path / f"a{suffix}"), RGB) < 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_cut_file_is_refused(tmp_path, suffix, share):
    data = encoded(RGB, suffix)
    (tmp_path / "cut").write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match="cut short"):
        read_image(tmp_path / "cut")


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

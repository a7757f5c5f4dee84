import pytest
from support.stored_dives import compare, read_back, unstored


@pytest.mark.parametrize(
    ("container", "encoding"),
    [
        ("mcap zstd", "bayer_grbg16"),
        ("mcap", "h265 ffmpeg"),
        ("db3", "yuv422"),
        ("db3.zstd", "jpeg"),
        ("bag lz4", "mono8"),
        ("mp4", "h264"),
        ("folder", "tiff 12-bit"),
    ],
)
def test_the_same_trajectory_and_colours(tmp_path, container, encoding):
    deviation, colour = compare(read_back(tmp_path, container, encoding))
    assert deviation <= 0.003
    expected = unstored().cloud.rgb.mean(axis=0)
    assert expected[0] > expected[2] + 15
    if encoding != "mono8":
        assert colour == pytest.approx(expected, abs=4)

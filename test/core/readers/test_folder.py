import numpy as np
import pytest
from support.image_messages import encoded, picture

from wat3r_core.errors import InputError
from wat3r_core.readers.recording import Span, open_recording


def test_natural_order_without_strays_and_with_a_bad_frame_counted(tmp_path):
    levels = {"img10.PNG": 10, "img2.png": 2, "IMG1.png": 1, "._img1.png": 99, "notes.txt": 99}
    for name, level in levels.items():
        (tmp_path / name).write_bytes(encoded(np.full((8, 8), level, np.uint8)))
    (tmp_path / "img3.jpg").write_bytes(b"")
    (tmp_path / "thumbnails.png").mkdir()
    with open_recording(tmp_path) as recording:
        frames = [(frame.stamp_ns / 1e9, frame.rgb[0, 0, 0]) for frame in recording.frames()]
    assert frames == [(0, 1), (1, 2), (3, 10)]
    assert (recording.frame_count, recording.calibration) == (4, None)
    (warning,) = recording.warnings
    assert "Dropped 1 of 4" in warning and "img3.jpg" in warning


def test_names_that_are_times_sort_as_numbers(tmp_path):
    for level, name in enumerate(["9.75", "10.0", "10.033", "10.1", "10.25"]):
        (tmp_path / f"{name}.png").write_bytes(encoded(np.full((8, 8), level, np.uint8)))
    with open_recording(tmp_path) as recording:
        assert [frame.rgb[0, 0, 0] for frame in recording.frames()] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "cause"), [("dive.mp4", "Found: dive.mp4"), ("a.jpg", "No frame")]
)
def test_a_folder_without_a_readable_image_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"?")
    with pytest.raises(InputError, match=cause), open_recording(tmp_path) as recording:
        list(recording.frames())


@pytest.mark.parametrize("suffix", [".png", ".TIFF"])
def test_a_dark_start_of_12_bit_files_is_as_dark_as_in_8_bits(tmp_path, suffix):
    pictures = [picture() // divisor for divisor in (16, 8, 5, 2, 1, 9)]
    for index, rgb in enumerate(pictures):
        samples = rgb.astype(np.uint16) * 16 + 7
        (tmp_path / f"récif [{index}]{suffix}").write_bytes(encoded(samples, suffix.lower()))
    with open_recording(tmp_path) as recording:
        np.testing.assert_array_equal([frame.rgb for frame in recording.frames()], pictures)


def test_a_span_reads_only_its_own_files(tmp_path):
    for index in range(6):
        (tmp_path / f"{index}.jpg").write_bytes(encoded(picture(), ".jpg") if index > 1 else b"")
    with open_recording(tmp_path, span=Span(2, 4)) as recording:
        assert [frame.stamp_ns / 1e9 for frame in recording.frames()] == [2, 3]
    assert (recording.frame_count, recording.duration_s, recording.warnings) == (2, 6, [])

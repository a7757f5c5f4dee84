import numpy as np
import pytest
from support import bags
from support.image_messages import compressed, encoded, image, picture
from support.videos import compressed_video, packets

from wat3r_core import limits
from wat3r_core.readers.recording import open_recording

SMALL, LARGE = picture(32, 24), picture(64, 48)


@pytest.fixture
def low_limit(monkeypatch):
    """Between the two pictures. Gives the refusals made so far."""
    refusals = []
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 2000)
    monkeypatch.setattr(
        limits.TooLargeError, "__init__", lambda _, text: refusals.append(text), raising=False
    )
    return refusals


def store(folder, kind, pictures):
    if kind == "folder":
        for index, rgb in enumerate(pictures):
            (folder / f"{index}.png").write_bytes(encoded(rgb))
        return folder
    make = {
        "raw": lambda rgb, ns: image(rgb, stamp_ns=ns),
        "jpeg": lambda rgb, ns: compressed(encoded(rgb, ".jpg"), stamp_ns=ns),
        "h264": lambda rgb, ns: compressed_video(packets([rgb])[0][1], stamp_ns=ns),
    }[kind]
    rows = [("/image", bags.stamp(i), make(rgb, bags.stamp(i))) for i, rgb in enumerate(pictures)]
    return bags.write_part(folder / "dive", rows)


@pytest.mark.parametrize("size", [(11664, 8750), (14204, 10652), (15360, 8640)])
def test_the_largest_cameras_fit(size):
    limits.check_image_size(*size)
    limits.check_message_size(6 * np.prod(size))
    with pytest.raises(limits.TooLargeError):
        limits.check_image_size(2 * size[0], size[1])


@pytest.mark.parametrize("kind", ["folder", "raw", "jpeg", "h264"])
def test_a_recording_of_oversized_images_is_refused_after_a_few(tmp_path, kind, low_limit):
    path = store(tmp_path, kind, [LARGE] * 40)
    with pytest.raises(limits.TooLargeError, match="64x48"), open_recording(path):
        pass
    assert len(low_limit) < 10


@pytest.mark.parametrize("kind", ["folder", "raw", "jpeg", "h264"])
def test_stray_oversized_images_are_dropped(tmp_path, kind, low_limit):
    frames, recording = bags.read(store(tmp_path, kind, [LARGE, SMALL, *[LARGE] * 3, SMALL]))
    assert len(frames) == 2 and "Dropped 4 of 6" in " ".join(recording.warnings)

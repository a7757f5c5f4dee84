import pytest

from wat3r_core.errors import InputError
from wat3r_core.readers.topics import Topic, choose_camera_info_topic, choose_image_topic


def topic(name, count=10):
    kinds = {"compressed": "CompressedImage", "camera_info": "CameraInfo", "ffmpeg": "FFMPEGPacket"}
    return Topic(name, f"sensor_msgs/msg/{kinds.get(name.split('/')[-1], 'Image')}", count)


def choose(topics, wanted=None):
    return choose_image_topic(topics, wanted, lambda topic: "depth" in topic.name).name


def test_raw_and_compressed_are_one_camera_and_the_fuller_one_wins():
    others = [topic("/cam/image/compressed"), topic("/depth/image", 99), topic("/off/image", 0)]
    assert choose([*others, topic("/cam/image")]) == "/cam/image"
    assert choose([*others, topic("/cam/image", 3)]) == "/cam/image/compressed"
    assert choose(others, "cam/image") == "/cam/image/compressed"


@pytest.mark.parametrize(
    ("names", "wanted", "cause"),
    [
        (["/a/image", "/b/image"], None, r"(?s)several.*--image-topic.*/a/image.*/b/image"),
        (["/a/image"], "/b/image", r"(?s)no images on /b/image.*--image-topic.*/a/image"),
        (["/a/image", "/depth"], "/depth", "holds depth"),
        (["/depth"], None, "only depth"),
        (["/a/ffmpeg"], None, r"(?s)video in messages.*FFMPEGPacket"),
    ],
)
def test_no_clear_choice_is_refused(names, wanted, cause):
    with pytest.raises(InputError, match=cause):
        choose([topic(name) for name in names], wanted)


@pytest.mark.parametrize(
    ("image", "others", "expected"),
    [
        ("/l/image/compressed", ["/l/camera_info", "/r/camera_info"], "/l/camera_info"),
        ("/cam/image", ["/cam/image/camera_info"], "/cam/image/camera_info"),
        ("/cam/image", ["/camera_info"], "/camera_info"),
        ("/a/image", ["/b/image", "/camera_info"], None),
        ("/rig/l/image", ["/rig/r/camera_info"], None),
        ("/cam/image", ["/cam/depth/image", "/cam/depth/camera_info"], None),
    ],
)
def test_camera_info_is_never_another_cameras(image, others, expected):
    chosen = choose_camera_info_topic([topic(name) for name in (image, *others)], topic(image))
    assert (chosen and chosen.name) == expected

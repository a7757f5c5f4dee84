import pytest

from wat3r_core.errors import InputError
from wat3r_core.readers.topics import Topic, choose_camera_info_topic, choose_image_topic


def topic(name, count=10):
    if name.endswith("/ffmpeg"):
        return Topic(name, "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", count)
    kinds = {"compressed": "CompressedImage", "camera_info": "CameraInfo"}
    return Topic(name, f"sensor_msgs/msg/{kinds.get(name.split('/')[-1], 'Image')}", count)


def choose(topics, wanted=None):
    return choose_image_topic(topics, wanted, lambda topic: "depth" in topic.name).name


def test_raw_and_compressed_are_one_camera_and_the_fuller_one_wins():
    others = [topic("/cam/image/compressed"), topic("/depth/image", 99), topic("/off/image", 0)]
    assert choose([*others, topic("/cam/image")]) == "/cam/image"
    assert choose([*others, topic("/cam/image", 3)]) == "/cam/image/compressed"
    assert choose(others, "cam/image") == "/cam/image/compressed"


def test_video_is_the_same_camera_and_is_read_only_if_it_is_clearly_fuller():
    video, jpeg = topic("/cam/image/ffmpeg", 100), topic("/cam/image/compressed", 98)
    assert choose([video, jpeg, topic("/cam/image", 10)]) == jpeg.name
    assert choose([video, topic("/cam/image", 10)]) == choose([video], "/cam/image") == video.name
    assert choose([video, jpeg], video.name) == video.name
    assert choose_camera_info_topic([video, info := topic("/cam/camera_info")], video) == info


@pytest.mark.parametrize(
    ("names", "wanted", "cause"),
    [
        (["/a/image", "/b/image"], None, r"(?s)several.*--image-topic.*/a/image.*/b/image"),
        (["/a/image"], "/b/image", r"(?s)no images on /b/image.*--image-topic.*/a/image"),
        (["/a/image", "/depth"], "/depth", "holds depth"),
        (["/depth"], None, "only depth"),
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

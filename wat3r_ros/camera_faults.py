"""What to tell the user when the camera's images do not reach the node."""

import shlex
import time
from pathlib import Path

from wat3r_ros.image_topic import SILENCE_S, ImageTopic
from wat3r_ros.subscriptions import CameraTopics, camera_of

_PROFILE = "config/fastdds-large-images.xml"
_MAX_LISTED = 10


def wrong_type(topics: CameraTopics) -> str:
    """Of a topic whose publisher the node cannot subscribe to, or nothing."""
    for topic in topics.images:
        if fault := topic.follower.type_fault:
            return f"{topic.name} cannot be read. {fault} {_alternatives(topics)}"
    return ""


def silence(topics: CameraTopics, seconds: float) -> str:
    published = [topic for topic in topics.images if topic.follower.published_as]
    if not published:
        cause = "Nothing publishes it."
    else:
        cause = f"{published[0].name} has a publisher, from which nothing comes."
        if published[0].may_lose_unseen and time.monotonic() - topics.info_heard_s < SILENCE_S:
            cause += (
                " Its CameraInfo does come, so if the camera sends large images, they are being "
                f"lost in transport. {_remedy(published[0])}"
            )
    return f"No image on {topics.name} for over {seconds:.0f} s. {cause} {_alternatives(topics)}"


def transport_loss(topics: CameraTopics) -> str:
    """Nothing while a copy of the topic stands in for it."""
    topic = topics.best() or max(topics.images, key=lambda each: each.lost_share)
    if not topic.lost_share:
        return ""
    return (
        f"{topic.lost_share:.0%} of the images on {topic.name} are being lost in transport. "
        f"{_remedy(topic)}"
    )


def _remedy(topic: ImageTopic) -> str:
    profile = f"FASTRTPS_DEFAULT_PROFILES_FILE={shlex.quote(str(_profile_path()))}"
    qos = "Make the publisher reliable" if topic.is_best_effort else "Deepen the publisher's queue"
    return (
        f"{qos}. Or, if it is on this computer, start the publisher with {profile} set. "
        "Over a network, send smaller or compressed images."
    )


def _alternatives(topics: CameraTopics) -> str:
    offered = topics.on_offer()
    more = f" and {len(offered) - _MAX_LISTED} more" if len(offered) > _MAX_LISTED else ""
    listing = f"Image topics on offer: {', '.join(offered[:_MAX_LISTED]) or 'none'}{more}."
    if not (cameras := [topic for topic in offered if "depth" not in topic.lower()]):
        return listing
    remap = f"image:={camera_of(cameras[0])}"
    return f"{listing} Choose one as in `{remap}`, or with `ros2 run`, `--ros-args -r {remap}`."


def _profile_path() -> Path:
    """In a checkout it is beside the package, and in an install space under share/."""
    parents = Path(__file__).absolute().parents
    places = [parents[1], *(parent / "share/wat3r_ros" for parent in parents)]
    return next((each / _PROFILE for each in places if (each / _PROFILE).is_file()), Path(_PROFILE))

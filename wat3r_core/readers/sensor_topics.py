"""Which of a bag's topics are the vehicle's sensors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wat3r_core.errors import InputError
from wat3r_core.readers.topics import DVL_TYPE, Topic, listing
from wat3r_core.results import SensorReport
from wat3r_core.sensors import watermark
from wat3r_core.sensors.readings import imu_orientation
from wat3r_core.sensors.transforms import frame_name, vector
from wat3r_core.settings import SENSOR_KINDS, Settings

_ODOMETRY = "nav_msgs/msg/Odometry"
# Of two topics that are otherwise alike, the one with the earlier type is chosen.
_TYPES = {
    "imu": ("sensor_msgs/msg/Imu",),
    "pressure": ("sensor_msgs/msg/FluidPressure",),
    "dvl": (
        DVL_TYPE,
        "geometry_msgs/msg/TwistWithCovarianceStamped",
        _ODOMETRY,
        "geometry_msgs/msg/TwistStamped",
    ),
    "range": ("sensor_msgs/msg/Range",),
    "odom": (_ODOMETRY,),
}


def _words(pattern: str) -> re.Pattern[str]:
    """Matches whole words of a name such as /mavros/setpoint_velocity/cmd_vel2."""
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


_NOT_MEASURED = _words(
    "cmd|commands?|commanded|setpoints?|targets?|desired|goal|ref|reference|joy|teleop|manual|"
    "controller|error|gt|truth|groundtruth"
)
_DVL = re.compile("dvl|doppler|a50|a125|bottom_?track|nortek|nucleus|wayfinder", re.IGNORECASE)
_ESTIMATE = _words("filtered|ekf|ukf|fused|local_position|estimated?|estimator")
_NOT_OVER_GROUND = _words("wind|current|currents|water_?(track|mass|vel|velocity)|gps|gnss")
_OTHER_SPEED = _words("mavros|fmu|odom|odometry|imu|ins|vio|slam|thrusters?|mocap|state|pose")
_NOT_A_PATH = _words("depth|pressure|baro|bar|gps|gnss|global_position|usbl")
_PREFERRED = {
    "imu": _words("ahrs|filtered|mavros"),
    "dvl": _DVL,
    "range": _words("altimeter|altitude|alt|ping|rangefinder|down|downward|bottom"),
    "odom": _ESTIMATE,
}
_SECOND_BEST = _words("raw|ned|frd|camera|cam|front|forward|global|map|beam")
_OUR_OTHER_TOPICS = ("points", "map", "depth/image")
_OF_ANOTHER_KIND = {
    "dvl": "By its name and its content, it is not a DVL's velocity.",
    "odom": "It is a DVL's, or is named for depth, GPS or USBL.",
}
# What each place in `_merit` stands for.
_EDGES = (
    "has an orientation",
    "has the more fitting name or type",
    "has no second-best word, such as raw, in its name",
    "has the better type",
    "has more messages",
)


@dataclass(frozen=True)
class SensorChoice:
    """`kinds` says what each chosen topic is read as. Each of `passed_over` had a better rival.

    `reasons` says of each topic with a type of that kind why it is chosen, or why not.
    """

    kinds: tuple[tuple[str, Topic], ...]
    passed_over: tuple[SensorReport, ...]
    reasons: dict[tuple[str, Topic], str]


def choose_sensor_topics(
    topics: Sequence[Topic], settings: Settings, first_messages: Callable[[Topic], list[Any]]
) -> SensorChoice:
    """What the settings name. Where they say `auto`: every pressure, and the best of the rest."""
    named = {
        kind: _named(kind, settings.topic(kind), topics)
        for kind in SENSOR_KINDS
        if settings.topic(kind) not in ("auto", "off")
    }
    chosen, passed_over = list(named.items()), []
    reasons = {
        (kind, topic): f"{kind}_topic is {settings.topic(kind)}."
        for kind in SENSOR_KINDS
        for topic in _of_kind(kind, topics)
    }
    for kind in (kind for kind in SENSOR_KINDS if settings.topic(kind) == "auto"):
        found = {}
        for topic in _of_kind(kind, topics):
            if topic in named.values():
                reasons[kind, topic] = "A setting names it as another sensor."
            elif _NOT_MEASURED.search(topic.name):
                reasons[kind, topic] = "It is named as a command or as simulated truth."
            elif not _is_one(kind, topic, messages := first_messages(topic)):
                reasons[kind, topic] = _OF_ANOTHER_KIND[kind]
            elif _is_ours(topic, messages, topics, settings):
                reasons[kind, topic] = "It is this node's own output."
            else:
                found[topic] = messages
        if kind == "pressure":
            chosen += [(kind, topic) for topic in found]
            reasons |= {(kind, topic): "Every pressure is read." for topic in found}
        elif found:
            merits = {topic: _merit(kind, topic, messages) for topic, messages in found.items()}
            best, *others = sorted(merits, key=merits.__getitem__, reverse=True)
            chosen.append((kind, best))
            fault = f"{best.name} is read in its place. {kind}_topic chooses."
            passed_over += [SensorReport(t.name, kind, fault) for t in found if t != best]
            edges = {topic: _edge(merits[best], merits[topic]) for topic in others}
            reasons |= {(kind, t): f"{best.name} {edge}." for t, edge in edges.items()}
            reasons[kind, best] = f"It {edges[others[0]] if others else 'is the only one'}."
    return SensorChoice(tuple(chosen), tuple(passed_over), reasons)


def _of_kind(kind: str, topics: Sequence[Topic]) -> list[Topic]:
    return [topic for topic in topics if topic.message_type in _TYPES[kind] and topic.count]


def _named(kind: str, wanted: str, topics: Sequence[Topic]) -> Topic:
    candidates = _of_kind(kind, topics)
    for topic in candidates:
        if topic.name.strip("/") == wanted.strip("/"):
            return topic
    others = f", or to one of:{listing(candidates)}" if candidates else "."
    raise InputError(
        f"The bag has no {' or '.join(_TYPES[kind])} messages on {wanted}. "
        f"Set {kind}_topic to auto or off{others}"
    )


def _is_one(kind: str, topic: Topic, messages: list[Any]) -> bool:
    """Whether a topic of the right type is that kind of sensor."""
    if kind == "dvl":
        return _is_dvl(topic, messages)
    if kind == "odom":
        return not (_is_dvl(topic, messages) or _NOT_A_PATH.search(topic.name))
    return True


def _is_dvl(topic: Topic, messages: list[Any]) -> bool:
    if topic.message_type == DVL_TYPE:
        return True
    if _ESTIMATE.search(topic.name) or _NOT_OVER_GROUND.search(topic.name):
        return False
    frames = [getattr(m, "child_frame_id", "") or m.header.frame_id for m in messages]
    is_named = any(_DVL.search(name) for name in (topic.name, *frames))
    if topic.message_type != _ODOMETRY:
        return is_named or not _OTHER_SPEED.search(topic.name)
    has_pose = any(vector(message.pose.pose.position).any() for message in messages)
    has_twist = any(vector(message.twist.twist.linear).any() for message in messages)
    return (has_twist or not has_pose) if is_named else (has_twist and not has_pose)


def _is_ours(
    topic: Topic, messages: list[Any], topics: Sequence[Topic], settings: Settings
) -> bool:
    """Whether our node published it, under any name."""
    if topic.message_type != _ODOMETRY:
        return False
    node, _, name = topic.name.rpartition("/")
    beside = sum(f"{node}/{other}" in {t.name for t in topics} for other in _OUR_OTHER_TOPICS)
    return (
        name == "odometry" and (node.endswith("wat3r") or beside == len(_OUR_OTHER_TOPICS))
    ) or any(
        frame_name(message.header.frame_id) == settings.map_frame
        or watermark.is_ours(message.pose.pose.orientation)
        for message in messages
    )


def _edge(winner: tuple[int, ...], loser: tuple[int, ...]) -> str:
    ahead = (edge for edge, won, lost in zip(_EDGES, winner, loser, strict=True) if won != lost)
    return next(ahead, "comes first by name, among equals")


def _merit(kind: str, topic: Topic, messages: list[Any]) -> tuple[int, ...]:
    return (
        kind == "imu" and any(imu_orientation(message) is not None for message in messages),
        topic.message_type == DVL_TYPE or bool(_PREFERRED[kind].search(topic.name)),
        not _SECOND_BEST.search(topic.name),
        -_TYPES[kind].index(topic.message_type),
        topic.count,
    )

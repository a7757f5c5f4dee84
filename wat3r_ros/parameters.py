"""The settings as ROS parameters."""

from itertools import combinations

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from wat3r_core.errors import InputError
from wat3r_core.sensors.transforms import frame_name
from wat3r_core.settings import DECLARATIONS, Declaration, Settings

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")
_FRAMES = ("world_frame", "odom_frame", "base_frame", "map_frame", "camera_frame")


def declare_settings(node: Node) -> Settings:
    """Check the node's overrides, and declare each setting, read-only, with the value in use.

    The node must have declared its overrides automatically: only so does a misspelt one show.
    """
    overrides = {
        name: node.get_parameter(name).value
        for name in node.get_parameters_by_prefix("")
        if not name.startswith(_ROS_OWN)
    }
    settings = Settings().updated(overrides)
    _check_frames(settings)
    for name in overrides:
        node.undeclare_parameter(name)
    for declared in DECLARATIONS:
        value = getattr(settings, declared.name)
        node.declare_parameter(declared.name, value, _descriptor(declared), ignore_override=True)
    return settings


def _descriptor(declared: Declaration) -> ParameterDescriptor:
    limits = "{} to {}".format(*declared.limits) if declared.limits else ""
    return ParameterDescriptor(
        description=declared.help,
        additional_constraints=f"{limits} {declared.unit}".strip(),
        read_only=True,
    )


def _check_frames(settings: Settings) -> None:
    frames = {name: getattr(settings, name) for name in _FRAMES}
    for name, frame in frames.items():
        if not frame or frame != frame_name(frame):
            raise InputError(
                f"The setting '{name}' must be a name with no leading slash, not {frame!r}."
            )
    for one, other in combinations(frames, 2):
        if frames[one] == frames[other]:
            raise InputError(
                f"The settings '{one}' and '{other}' must be two different names, and both are "
                f"{frames[one]!r}. Rename either."
            )

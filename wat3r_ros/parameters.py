"""The settings as ROS parameters."""

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from wat3r_core.errors import InputError
from wat3r_core.settings import DECLARATIONS, Declaration, Settings

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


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
    frames = (settings.map_frame, settings.camera_frame)
    if len(set(frames)) < 2 or any(not frame or frame.startswith("/") for frame in frames):
        raise InputError(
            "The settings 'map_frame' and 'camera_frame' must be two different names with no "
            f"leading slash, not {frames[0]!r} and {frames[1]!r}."
        )

"""A mount as people type it: `x y z roll pitch yaw`, in metres and degrees."""

import math
import re

from wat3r_core.errors import InputError

_MAX_LEVER_M = 50.0
_COMMON_RADIANS = (math.pi / 4, math.pi / 2, math.pi)


def parse_mount(name: str, text: str) -> tuple[float, ...]:
    """The six numbers of the setting `name`, or none if it is empty."""
    listed = text.strip().strip("[]()").strip()
    if not listed:
        return ()
    # One separator throughout, so that decimal commas cannot pass for more numbers.
    words = re.split("[,;]", listed) if re.search("[,;]", listed) else listed.split()
    try:
        numbers = tuple(float(word) for word in words)
    except ValueError:
        numbers = ()
    if name == "pressure_mount" and len(numbers) == 3:
        numbers += (0.0, 0.0, 0.0)
    if fault := _fault(name, numbers):
        raise InputError(f"The setting '{name}' cannot be '{text}'. {fault}")
    return numbers


def _fault(name: str, numbers: tuple[float, ...]) -> str:
    if len(numbers) != 6 or not all(map(math.isfinite, numbers)):
        return (
            "Give six numbers, x y z in metres and roll pitch yaw in degrees, "
            "such as '0.2 0 -0.1 0 90 0'."
        )
    if math.hypot(*numbers[:3]) > _MAX_LEVER_M:
        return f"That is over {_MAX_LEVER_M:.0f} m away. Give x y z first, in metres."
    roll, pitch, yaw = angles = numbers[3:]
    for angle in angles:
        if any(abs(abs(angle) - radians) < 0.002 for radians in _COMMON_RADIANS):
            return (
                f"Angles are in degrees, and {angle:g} looks like radians. "
                f"If it is degrees, write {angle + 360:g}."
            )
    if name == "camera_mount" and abs(yaw + 90) < 10 and abs(pitch) < 10 and 60 < abs(roll) <= 180:
        return (
            "Those are the angles of an optical frame. Here 0 0 0 looks ahead and 0 90 0 looks "
            f"down. If the camera does look to starboard, write a yaw of {yaw + 360:g}."
        )
    return ""

"""A segment that begins after coasting: the sensors vouch for its steps, and size them.

Its first tracks may be on the last of the silt, and its scale is a guess. A robust adjustment would
rather doubt the sensors than move so far, so both are settled before it starts.
"""

import numpy as np

from wat3r_core.geometry import Sim3, angle_rad, invert, rigid
from wat3r_core.navigation.stations import Station
from wat3r_core.navigation.suite import SensorSuite

MIN_TRAVEL_M = 0.04
MIN_ALIGNMENT = np.cos(np.radians(35))
MAX_TURN_ERROR_RAD = np.radians(5)
NO_LINK = (1.0, 1.0, 1.0)  # the `drift` of a step that says nothing


def hand_over(station: Station, suite: SensorSuite) -> None:
    """Compare the step to a station whose scale `is_guessed` with dead reckoning."""
    before = station.before
    if not before or (felt := suite.camera_step(station.part, before, station)) is None:
        return
    seen = invert(before.map_from_camera) @ station.map_from_camera
    felt_m, seen_m = np.linalg.norm([felt[:3, 3], seen[:3, 3]], axis=1)
    has_moved = felt_m > max(MIN_TRAVEL_M, MIN_TRAVEL_M * (station.time_s - before.time_s))
    strays = has_moved and felt[:3, 3] @ seen[:3, 3] <= MIN_ALIGNMENT * felt_m * seen_m
    if strays or angle_rad(invert(felt) @ seen) > MAX_TURN_ERROR_RAD:
        station.map_from_camera, station.drift = before.map_from_camera @ felt, NO_LINK
    elif has_moved:
        _resize(station, float(felt_m / seen_m))


def _resize(last: Station, scale: float) -> None:
    """The stations that vision links to `last`, about the first of them."""
    linked = [last]
    while (before := linked[-1].before) and linked[-1].drift != NO_LINK:
        linked.append(before)
    centre = linked[-1].map_from_camera[:3, 3]
    about_centre = Sim3(rigid(np.eye(3), (1 - scale) * centre), scale)
    for station in linked:
        station.map_from_camera = about_centre.apply(station.map_from_camera)
        station.depth *= scale

"""Tells this node's poses from another estimator's, also when a bag plays them back.

A message does not name its publisher, and our `odom` → `base_link` has the same frames as an EKF's.
So each quaternion that we send is a set trifle longer than 1. That changes no rotation, is far
inside what tf2 accepts, and survives recording.
"""

import math
from typing import Any

QUATERNION_LENGTH = 1 + 3e-12
_ROUNDING = 2e-15


def is_ours(quaternion: Any) -> bool:
    length = math.hypot(quaternion.x, quaternion.y, quaternion.z, quaternion.w)
    return abs(length - QUATERNION_LENGTH) < _ROUNDING

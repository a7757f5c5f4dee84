"""Dead reckoning: the vehicle's motion by its sensors alone."""

from dataclasses import dataclass

import numpy as np

from wat3r_core.geometry import invert, rigid, rotate, rotation_matrix
from wat3r_core.navigation import constraints
from wat3r_core.navigation.constraints import DELAY, HEADING_RATE
from wat3r_core.navigation.logs import Log

STEP_S = 0.1
FRESH_S = 0.2


@dataclass(frozen=True)
class Reckoner:
    """An imu log and a dvl or odom log, each with its estimated parameters."""

    attitude: Log
    attitude_parameters: np.ndarray
    travel: Log
    travel_parameters: np.ndarray

    def motion(self, times_s: np.ndarray) -> np.ndarray:
        """The base's poses (N, 4, 4) at rising times (N,), in its own frame at the first."""
        grid_s = np.union1d(times_s, np.arange(times_s[0], times_s[-1], STEP_S))
        drift = np.outer(grid_s - grid_s[0], [0, 0, -self.attitude_parameters[HEADING_RATE]])
        measured = constraints.attitude(self.attitude, grid_s, self.attitude_parameters)
        level_from_base = rotation_matrix(drift) @ measured[:, :3, :3]

        read_s = grid_s + self.travel_parameters[DELAY]
        steps_m = constraints.corrected_travel(
            constraints.reported_travel(self.travel, read_s[:-1], read_s[1:]),
            np.diff(grid_s),
            self.travel_parameters,
        )
        steps_m = rotate((level_from_base[:-1] + level_from_base[1:]) / 2, steps_m)
        sensor_m = np.cumsum(np.r_[np.zeros((1, 3)), steps_m], axis=0)
        base_m = sensor_m - rotate(level_from_base, constraints.lever_m(self.travel, grid_s))
        poses = rigid(level_from_base, base_m)[np.searchsorted(grid_s, times_s)]
        return invert(poses[0]) @ poses

    def guessed_s(self, time_s: float) -> list[float]:
        """For how long attitude and travel have been extrapolated, beyond what does no harm."""
        return [
            max(time_s - log.before(time_s) - FRESH_S, 0) for log in (self.attitude, self.travel)
        ]

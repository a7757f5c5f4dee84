"""What each sensor on its own says of the map's scale, and whether it fits the camera at all."""

from dataclasses import dataclass

import numpy as np

from wat3r_core import spreads
from wat3r_core.geometry import (
    angle_rad,
    invert,
    levelling,
    rotate,
    rotation_vector,
    scaled,
    transform,
)
from wat3r_core.navigation import constraints
from wat3r_core.navigation.constraints import DELAY
from wat3r_core.navigation.logs import Log, SensorKey
from wat3r_core.navigation.solver import States
from wat3r_core.navigation.stations import Chain

MIN_READINGS = 3
MIN_SPEED_M_S = 0.05  # any slower, a DVL's bias would be most of the scale
MAX_COURSE_ERROR_RAD = np.radians(25)
MIN_STEP = 0.03  # in scene depths
MIN_SCENE_M = 0.15
MAX_SCATTER = 0.2
MIN_TURN_RAD = np.radians(6)
MIN_SWAY_RAD = np.radians(1)
MAX_TURN_ERROR = 0.5  # as a share of the turn
STILL_M = 0.05
MIN_DEPTH_CHANGE_M = 0.2  # less only hints at the scale, by HINT_SIGMA
HINT_SIGMA = 0.08
SMOOTHING_S = np.linspace(-0.2, 0.2, 5)
MIN_CLIMB = 0.25  # in scene depths: what must change the pressure
TILT_RAD = {True: np.radians(1), False: np.radians(10)}  # by whether gravity is known
HULL_AIR = (
    "It stays near 101 kPa while the vehicle changes depth, so it measures the air in the hull."
)
CHECK_MOUNTS = "Check its mount and the camera's."


@dataclass(frozen=True)
class Testimony:
    """A `fault`, or else the logarithm of the map's unit in metres, if the sensor has one."""

    sensor: SensorKey
    fault: str = ""
    log_scale: float = np.nan
    sigma: float = np.inf

    @property
    def has_scale(self) -> bool:
        return bool(np.isfinite(self.sigma))


def of_travel(
    chain: Chain, pairs: np.ndarray, log: Log, own: np.ndarray, metric: bool
) -> Testimony | None:
    pairs = pairs[constraints.covered_steps(chain, pairs, log)]
    start_s, end_s = chain.times_s[pairs.T]
    lengths_m = np.linalg.norm(constraints.reported_travel(log, start_s, end_s), axis=-1)
    spans_s = end_s - start_s
    if _stands_still(chain, pairs, lengths_m, metric):
        return Testimony(log.key, "It stands still while the camera moves.")
    pairs = pairs[
        (lengths_m > MIN_SPEED_M_S * spans_s) & (log.missed(start_s, end_s) < spans_s / 4)
    ]
    if len(pairs) < MIN_READINGS:
        return None

    # The residual is a straight line in the scale: `seen` times the scale, less `reported`.
    travel = constraints.travel(chain, pairs, log)
    at_zero, at_one = (
        travel.at(States(scaled(chain.map_from_camera, scale), chain.log_depths), {log.key: own})
        for scale in (0.0, 1.0)
    )
    reported, seen = -at_zero, at_one - at_zero
    sizes, seen_sizes = np.linalg.norm(reported, axis=1), np.linalg.norm(seen, axis=1) + 1e-12
    clear = sizes > 4  # a turn on the spot moves a DVL, and says nothing of the scale
    if clear.sum() < MIN_READINGS:
        return None
    cosine = np.median(((reported * seen).sum(axis=1) / (sizes * seen_sizes))[clear])
    if cosine < np.cos(MAX_COURSE_ERROR_RAD):
        degrees = np.degrees(np.arccos(max(cosine, -1)))
        return Testimony(
            log.key, f"Its direction is {degrees:.0f}° off what the camera sees. {CHECK_MOUNTS}"
        )
    return _of_ratios(log, np.log(sizes / seen_sizes)[clear], 1 / sizes[clear])


def _stands_still(chain: Chain, pairs: np.ndarray, lengths_m: np.ndarray, metric: bool) -> bool:
    """Whether the newest clear steps of the camera, if `lengths_m` long, make the scene tiny."""
    poses = chain.map_from_camera @ (chain.camera_from_base if metric else np.eye(4))
    steps, depths = (
        invert(poses[pairs[:, 0]]) @ poses[pairs[:, 1]],
        np.exp(chain.log_depths[pairs[:, 0]]),
    )
    seen = np.linalg.norm(steps[:, :3, 3], axis=1) / depths
    # Without metres the base cannot be placed, and a turn on the spot moves the camera alone.
    clear = (seen > MIN_STEP) & (metric | (angle_rad(steps) < MIN_TURN_RAD))
    least_depths_m = np.maximum(MIN_SCENE_M, metric * depths / 3)
    too_short = (lengths_m < seen * least_depths_m)[clear][-MIN_READINGS:]
    return len(too_short) == MIN_READINGS and bool(too_short.all())


def of_soundings(chain: Chain, places: np.ndarray, log: Log) -> Testimony | None:
    places = places[np.isfinite(chain.soundings[places, 0])]
    if len(places) < MIN_READINGS:
        return None
    log_depths_m, sigmas = chain.soundings[places].T
    return _of_ratios(log, log_depths_m - chain.log_depths[places], sigmas)


def _of_ratios(log: Log, log_scales: np.ndarray, sigmas: np.ndarray) -> Testimony:
    middle = float(np.median(log_scales))
    scatter = spreads.scatter(log_scales)
    if scatter > MAX_SCATTER + 2 * np.median(sigmas):
        return Testimony(log.key, f"Its readings scatter by {scatter:.0%} against the camera.")
    sigma = max(scatter, float(np.median(sigmas))) / len(log_scales) ** 0.5
    return Testimony(log.key, log_scale=middle, sigma=sigma)


def of_turns(chain: Chain, pairs: np.ndarray, log: Log, own: np.ndarray) -> Testimony | None:
    start_s, end_s = chain.times_s[pairs.T]
    pairs = pairs[chain.mounted[pairs[:, 0]] & (log.missed(start_s, end_s) < 0.1)]
    if len(pairs) < MIN_READINGS:
        return None
    seen = (chain.map_from_camera @ chain.camera_from_base)[pairs.T]
    felt = constraints.attitude(log, chain.times_s[pairs.T], own)
    turns = [rotation_vector(invert(poses[0]) @ poses[1]) for poses in (seen, felt)]
    wrong = Testimony(log.key, f"It turns otherwise than the camera. {CHECK_MOUNTS}")
    # Mirrored axes show in mere sway, before the first real turn depends on them.
    swaying = np.linalg.norm(turns[0], axis=-1) > MIN_SWAY_RAD
    opposed = (turns[0] * turns[1]).sum(axis=-1)[swaying] < 0
    if opposed.sum() > MIN_READINGS and opposed.mean() > 0.5:
        return wrong
    sizes = np.linalg.norm(turns, axis=-1).max(axis=0)
    clear = sizes > MIN_TURN_RAD
    if clear.sum() < MIN_READINGS:
        return None
    if (
        np.median(np.linalg.norm(turns[0] - turns[1], axis=-1)[clear] / sizes[clear])
        < MAX_TURN_ERROR
    ):
        return Testimony(log.key)
    return wrong


def of_depths(
    chain: Chain, places: np.ndarray, log: Log, own: np.ndarray, level: bool
) -> Testimony | None:
    """Depth is a linear function of position. Its gradient points down, and is as long as the unit.

    Without gravity the vehicle is taken to be roughly level, which serves for a steep descent only.
    """
    times_s = chain.times_s[places] + own[DELAY]
    known = chain.mounted[places] & log.holds(times_s)
    places, values = places[known], log.at(times_s[known, None] + SMOOTHING_S).mean(axis=1)
    if len(places) <= MIN_READINGS:
        return None
    level_from_camera = chain.map_from_camera[places]
    if not level:
        up = (level_from_camera @ chain.camera_from_base[places])[:, :3, 2].mean(axis=0)
        level_from_camera = levelling(up) @ level_from_camera
    lever_m = rotate(level_from_camera, transform(chain.camera_from_base[places], values[:, 1:]))
    heights_m = -values[:, 0] - lever_m[:, 2]
    positions = level_from_camera[:, :3, 3] - level_from_camera[:, :3, 3].mean(axis=0)

    scene_depth = np.exp(np.median(chain.log_depths[places]))
    climb, reach = np.ptp(positions[:, 2]), np.linalg.norm(np.ptp(positions[:, :2], axis=0))
    if (
        np.ptp(values[:, 0]) < STILL_M
        and climb > MIN_CLIMB * scene_depth + 3 * TILT_RAD[level] * reach
    ):
        why = "It does not change while the vehicle changes depth."
        return Testimony(log.key, HULL_AIR if log.may_be_air else why)
    if min(climb, np.ptp(heights_m)) < 1e-3:
        return None
    return _of_gradient(log, positions, heights_m - heights_m.mean(), TILT_RAD[level])


def _of_gradient(
    log: Log, positions: np.ndarray, heights_m: np.ndarray, tilt_rad: float
) -> Testimony | None:
    guess = heights_m.std() / positions[:, 2].std()
    left_m = heights_m - positions @ np.linalg.lstsq(positions, heights_m, rcond=None)[0]
    noise_m = 0.002 + 2 * left_m.std() + 0.001 * guess * np.linalg.norm(positions.std(axis=0))
    information = (
        positions.T @ positions / noise_m**2 + np.diag([1, 1, 0]) / (tilt_rad * guess) ** 2
    )
    covariance = np.linalg.inv(information)
    gradient = covariance @ positions.T @ heights_m / noise_m**2
    scale = np.linalg.norm(gradient)
    if (
        gradient[2] < 0.8 * scale
        or (heights_m - positions @ gradient).std() > 0.5 * heights_m.std()
    ):
        return None
    sigma = np.sqrt(gradient @ covariance @ gradient) / scale**2
    if np.ptp(heights_m) < MIN_DEPTH_CHANGE_M:
        sigma = max(sigma, HINT_SIGMA)
    return Testimony(log.key, log_scale=float(np.log(scale)), sigma=float(sigma))

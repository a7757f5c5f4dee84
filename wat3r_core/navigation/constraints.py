"""What each measurement says about the stations, and how far it is believed.

The noise is that of good hardware on a small vehicle. Messages' own covariances are not used, as
drivers fill them with zeros and placeholders. Errors that last are not noise: each sensor has
parameters for those, which are estimated.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wat3r_core.geometry import invert, rigid, rotate, rotation_matrix, rotation_vector, transform
from wat3r_core.navigation.logs import Log
from wat3r_core.navigation.solver import Constraints, Kernel, Parameters, States
from wat3r_core.navigation.stations import Chain, Link, Station

# Every sensor's first parameter is what to add to a frame's stamp to read its log, in seconds.
DELAY, GAIN, BIAS, SKEW, HEADING_RATE, SURFACE = 0, 1, slice(2, 5), slice(5, 8), 1, 2
TILT = slice(2, 5)
_DEGREE = np.radians(1)
_SIGMAS = {
    "dvl": [0.15, 0.01, *[0.007] * 3, *[_DEGREE] * 3],
    "odom": [0.15, 0.02, *[0.007] * 3, *[_DEGREE] * 3],
    "imu": [0.15, 0.1 * _DEGREE, *[_DEGREE] * 3],
    "pressure": [0.15, 0.005, 0.3],
    "range": [0.15, 0.01],
}
_DELAY_STEP_S = 0.12  # over a shorter time, a log's noise hides its slope

SPEED_NOISE_M_S = 0.006  # of the mean over a second
UNKNOWN_SPEED_M_S = 0.15  # how far the speed may stray in a dropout
TURN_NOISE_RAD = 0.3 * _DEGREE
UNKNOWN_TURN_RAD_S = 10 * _DEGREE
TILT_NOISE_RAD = 0.7 * _DEGREE
DEPTH_NOISE_M = 0.05
DEPTH_CHANGE = 0.5  # of the logarithm of the scene's depth, while nothing is seen
FIRM = 1e-3


def default_parameters(kind: str, delay_s: float) -> Parameters:
    sigmas = np.array(_SIGMAS[kind])
    mean = np.r_[delay_s, np.zeros(len(sigmas) - 1)]
    return Parameters(mean, sigmas, np.r_[_DELAY_STEP_S, 1e-4 * sigmas[1:]])


def links(found: Sequence[Link], places: Mapping[Station, int], kernel: Kernel) -> Constraints:
    measured = np.array([link.a_from_b for link in found]).reshape(-1, 4, 4)
    log_ratios = np.log([link.depth_ratio for link in found])
    sigmas = np.repeat(np.reshape([link.sigmas for link in found], (-1, 3)), [3, 3, 1], axis=1)

    def residual(a: States, b: States) -> np.ndarray:
        a_from_b = invert(a.map_from_camera) @ b.map_from_camera
        turn = rotation_vector(invert(measured) @ a_from_b)
        shift = a_from_b[..., :3, 3] / np.exp(a.log_depths)[..., None] - measured[:, :3, 3]
        growth = b.log_depths - a.log_depths - log_ratios
        return np.concatenate([turn, shift, growth[..., None]], axis=-1) / sigmas

    pairs = np.array([(places[link.a], places[link.b]) for link in found], int).reshape(-1, 2)
    return Constraints(pairs, residual, kernel)


def origin(chain: Chain, metric: bool) -> Constraints:
    """Holds what no measurement can: the first position and heading, and an arbitrary unit."""
    start, log_depth = chain.map_from_camera[0], chain.log_depths[0]
    sigmas = np.array([0.1, 0.1, FIRM, FIRM, FIRM, FIRM, DEPTH_CHANGE if metric else FIRM])

    def residual(a: States) -> np.ndarray:
        turn = rotation_vector(a.map_from_camera @ invert(start))
        shift = a.map_from_camera[..., :3, 3] - start[:3, 3]
        return np.concatenate([turn, shift, (a.log_depths - log_depth)[..., None]], -1) / sigmas

    return Constraints(np.zeros((1, 1), int), residual, Kernel.NONE)


def blind_steps(chain: Chain, pairs: np.ndarray) -> Constraints:
    """Keeps stations that vision does not link near where they are, should no sensor place them."""
    b_from_a = invert(chain.map_from_camera[pairs[:, 1]]) @ chain.map_from_camera[pairs[:, 0]]
    sigmas = np.repeat([0.5, 1.0, DEPTH_CHANGE], [3, 3, 1])

    def residual(a: States, b: States) -> np.ndarray:
        left = b_from_a @ invert(a.map_from_camera) @ b.map_from_camera
        growth = (b.log_depths - a.log_depths)[..., None]
        return np.concatenate([rotation_vector(left), left[..., :3, 3], growth], axis=-1) / sigmas

    return Constraints(pairs, residual, Kernel.NONE)


def covered_steps(chain: Chain, pairs: np.ndarray, log: Log) -> np.ndarray:
    """Which of the `pairs` (N, 2) of stations a sensor can speak for."""
    return chain.mounted[pairs[:, 0]] & log.covers(*chain.times_s[pairs.T])


def reported_travel(log: Log, start_s: np.ndarray, end_s: np.ndarray) -> np.ndarray:
    """The integral (..., 3) of a DVL's or odometry's velocity, in the base's turning axes."""
    if log.kind == "dvl":
        return (log.at(end_s) - log.at(start_s))[..., :3]
    start_from_end = invert(log.world_from_base(start_s)) @ log.world_from_base(end_s)
    return _in_own_axes(start_from_end, np.zeros(3))


def lever_m(log: Log, times_s: np.ndarray) -> np.ndarray:
    """The point (N, 3) of the base whose velocity that is."""
    return log.at(times_s)[:, 3:] if log.kind == "dvl" else np.zeros((len(times_s), 3))


def corrected_travel(travel_m: np.ndarray, spans_s: np.ndarray, own: np.ndarray) -> np.ndarray:
    """What a DVL or odometry reports (..., 3), less the errors that its parameters `own` hold."""
    travel_m = (1 + own[..., GAIN, None]) * travel_m - own[..., BIAS] * spans_s[..., None]
    return travel_m + np.cross(own[..., SKEW], travel_m)


def travel(chain: Chain, pairs: np.ndarray, log: Log) -> Constraints:
    """A DVL's integral or odometry's displacement from one station to the next."""
    start_s, end_s = chain.times_s[pairs.T]
    spans_s = end_s - start_s
    mounts = chain.camera_from_base[pairs.T]

    sensor_m = lever_m(log, end_s)
    lengths_m = np.linalg.norm(reported_travel(log, start_s, end_s), axis=-1)
    start, end = chain.map_from_camera[pairs.T] @ mounts
    turns_rad = np.linalg.norm(rotation_vector(invert(start) @ end), axis=-1)
    sigmas = np.sqrt(
        SPEED_NOISE_M_S**2 * (spans_s + 0.1 * spans_s**2)
        + (lengths_m * (0.01 + 0.05 * turns_rad)) ** 2
        + (UNKNOWN_SPEED_M_S * log.missed(start_s, end_s)) ** 2
    )

    def residual(a: States, b: States, own: np.ndarray) -> np.ndarray:
        a_from_b = invert(a.map_from_camera @ mounts[0]) @ b.map_from_camera @ mounts[1]
        reported = reported_travel(log, start_s + own[..., DELAY], end_s + own[..., DELAY])
        miss_m = _in_own_axes(a_from_b, sensor_m) - corrected_travel(reported, spans_s, own)
        return miss_m / sigmas[:, None]

    return Constraints(pairs, residual, Kernel.CAUCHY, log.key)


def _in_own_axes(a_from_b: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """The integral (..., 3) of a point's velocity in the body's axes, if it turns steadily."""
    turn, chord = rotation_vector(a_from_b), transform(a_from_b, point_m) - point_m
    bend = np.cross(turn, chord)
    return chord - bend / 2 + np.cross(turn, bend) / 12


def attitude(log: Log, times_s: np.ndarray, own: np.ndarray) -> np.ndarray:
    """`level_from_base` (..., 4, 4) by an IMU or odometry, but for the drift of its heading."""
    level_from_base = log.world_from_base(times_s + own[..., DELAY])
    level_from_base[..., :3, 3] = 0
    return level_from_base @ rigid(rotation_matrix(own[..., TILT]), np.zeros(3))


def turns(chain: Chain, pairs: np.ndarray, log: Log) -> Constraints:
    """The change of attitude. Heading itself is not used: compasses err, and gyros drift."""
    start_s, end_s = chain.times_s[pairs.T]
    spans_s = end_s - start_s
    mounts = chain.camera_from_base[pairs.T]
    sigmas = np.sqrt(
        TURN_NOISE_RAD**2 * (1 + 0.02 * spans_s**2)
        + (UNKNOWN_TURN_RAD_S * log.missed(start_s, end_s)) ** 2
    )

    def residual(a: States, b: States, own: np.ndarray) -> np.ndarray:
        level_from_a, level_from_b = attitude(log, start_s, own), attitude(log, end_s, own)
        a_from_b = invert(a.map_from_camera @ mounts[0]) @ b.map_from_camera @ mounts[1]
        miss = rotation_vector(level_from_a @ a_from_b @ invert(level_from_b))
        miss[..., 2] += own[..., HEADING_RATE] * spans_s
        return miss / sigmas[:, None]

    return Constraints(pairs, residual, Kernel.CAUCHY, log.key)


def tilts(chain: Chain, places: np.ndarray, log: Log) -> Constraints:
    def residual(a: States, own: np.ndarray) -> np.ndarray:
        up = attitude(log, chain.times_s[places], own)[..., 2, :3]
        map_from_base = a.map_from_camera @ chain.camera_from_base[places]
        return (rotate(map_from_base, up) - [0, 0, 1]) / TILT_NOISE_RAD

    return Constraints(places[:, None], residual, Kernel.CAUCHY, log.key)


def depths(chain: Chain, places: np.ndarray, log: Log) -> Constraints:
    def residual(a: States, own: np.ndarray) -> np.ndarray:
        values = log.at(chain.times_s[places] + own[..., DELAY])
        map_from_base = a.map_from_camera @ chain.camera_from_base[places]
        height_m = transform(map_from_base, values[..., 1:])[..., 2]
        sunk_m = (1 + own[..., GAIN]) * (values[..., 0] - log.values[0, 0])
        return (height_m + sunk_m - own[..., SURFACE])[..., None] / DEPTH_NOISE_M

    return Constraints(places[:, None], residual, Kernel.CAUCHY, log.key)


def soundings(chain: Chain, places: np.ndarray, log: Log) -> Constraints:
    log_depths_m, sigmas = chain.soundings[places].T

    def residual(a: States, own: np.ndarray) -> np.ndarray:
        return ((a.log_depths - log_depths_m - own[..., GAIN]) / sigmas)[..., None]

    return Constraints(places[:, None], residual, Kernel.CAUCHY, log.key)

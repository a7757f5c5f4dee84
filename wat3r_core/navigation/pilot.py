"""The pose of each frame as it arrives: by vision if it can be had, and else by the sensors."""

from dataclasses import dataclass, replace

import numpy as np

from wat3r_core.frames import NS_PER_S
from wat3r_core.geometry import Sim3, adjoint, angle_rad, invert, scaled
from wat3r_core.graph.priors import ModelErrors
from wat3r_core.navigation import uncertainty
from wat3r_core.navigation.atlas import Atlas
from wat3r_core.navigation.constraints import TURN_NOISE_RAD, UNKNOWN_SPEED_M_S, UNKNOWN_TURN_RAD_S
from wat3r_core.navigation.odometer import Odometer, Step
from wat3r_core.navigation.stations import MAX_STEP_S, Part, Station
from wat3r_core.navigation.suite import SensorSuite
from wat3r_core.results import Pose
from wat3r_core.tracking.sparse_map import Sighting, SparseMap

COASTING_NOISE_M_S = 0.005
COASTING_BIAS_M_S = 0.007
UNSEEN_SPEED = 1.0  # in m/s and in rad/s, while nothing follows the vehicle
ANCHOR_KEYFRAMES = 4
DRIFT_TRAVEL = 0.12  # in scene depths: vision drifts by its jitter over so long a way


@dataclass(frozen=True)
class _Fix:
    """With no `part`, its segment has no station yet. With no `sighting`, it coasted."""

    stamp_ns: int
    map_from_camera: np.ndarray
    base_from_camera: np.ndarray | None
    part: Part | None
    sighting: Sighting | None = None

    @property
    def time_s(self) -> float:
        return self.stamp_ns / NS_PER_S


class Pilot:
    """`last` is the newest pose given out. None is ever older than the one before."""

    def __init__(
        self, sparse_map: SparseMap, atlas: Atlas, suite: SensorSuite, errors: ModelErrors
    ) -> None:
        self.last: Pose | None = None
        self._map, self._atlas, self._suite, self._errors = sparse_map, atlas, suite, errors
        # By whether they are metric. Metric odometry goes on where it was, after any break.
        self._tracks: dict[bool, tuple[Odometer, _Fix, Pose]] = {}

    @property
    def is_coasting(self) -> bool:
        return bool(self.last and self._tracks[self.last.metric][1].sighting is None)

    @property
    def part(self) -> Part | None:
        """That of the last pose, which a loop may since have joined to another."""
        if not self.last:
            return None
        fix = self._tracks[self.last.metric][1]
        station = (
            self._atlas.last_in(fix.sighting.keyframe.segment) if fix.sighting else self._atlas.last
        )
        return station.part if station else None

    def pose(
        self, stamp_ns: int, base_from_camera: np.ndarray | None, sighting: Sighting | None
    ) -> Pose | None:
        if self.last and stamp_ns <= self.last.stamp_ns:
            return None
        station = self._atlas.last_in(sighting.keyframe.segment) if sighting else None
        is_placed = sighting and station and self._has_scale(station, sighting)
        if not is_placed and (coasted := self._coasted(stamp_ns, base_from_camera)):
            return self._give(coasted, None)
        if not sighting:
            return None
        map_from_visual = station.map_from_visual if station else Sim3(np.eye(4), 1.0)
        map_from_camera = map_from_visual.apply(sighting.map_from_camera)
        part = station.part if station and is_placed else None
        if part and part.metric and base_from_camera is None:
            base_from_camera = self.last.base_from_camera if self.last else None
        return self._give(
            _Fix(stamp_ns, map_from_camera, base_from_camera, part, sighting), station
        )

    def _has_scale(self, station: Station, sighting: Sighting) -> bool:
        """A segment that has just begun has a guessed scale, which only a hover can live with."""
        if not station.is_guessed:
            return True
        moved = station.map_from_visual.apply(sighting.map_from_camera) - station.map_from_camera
        waited_s = (sighting.stamp_ns - station.stamp_ns) / NS_PER_S
        return bool(
            np.linalg.norm(moved[:3, 3]) * station.scale_sigma < COASTING_BIAS_M_S * waited_s
        )

    def _coasted(self, stamp_ns: int, base_from_camera: np.ndarray | None) -> _Fix | None:
        station = self._atlas.last
        if not (station and True in self._tracks) or base_from_camera is None:
            return None
        fix = self._tracks[True][1]
        # A station has the pressure's depth and the estimated biases in it, so it comes first.
        is_old = fix.time_s > station.time_s + MAX_STEP_S / 2 and fix.part is station.part
        start = fix if is_old else station
        times_s = np.array([start.time_s, stamp_ns / NS_PER_S])
        reckoner = self._suite.reckoner(station.part, *times_s)
        if not reckoner or start.base_from_camera is None:
            return None
        map_from_base = start.map_from_camera @ invert(start.base_from_camera)
        map_from_camera = map_from_base @ reckoner.motion(times_s)[1] @ base_from_camera
        return _Fix(stamp_ns, map_from_camera, base_from_camera, station.part)

    def _give(self, fix: _Fix, station: Station | None) -> Pose:
        metric = bool(fix.part and fix.part.metric and fix.base_from_camera is not None)
        name = fix.part.name if fix.part else fix.sighting.keyframe.segment if fix.sighting else 0
        odometer, previous, given = self._tracks.get(metric, (None, None, None))
        if not (odometer and previous and given) or (not metric and given.segment != name):
            odometer, previous = Odometer(fix.map_from_camera @ _camera_from_body(fix, metric)), fix
        step = self._step(previous, fix, station, metric)
        motion = odometer.advance(fix.time_s, step)
        mount = fix.base_from_camera if metric else None
        self.last = Pose(fix.stamp_ns, fix.map_from_camera, name, metric, mount, motion)
        self._tracks[metric] = (
            odometer,
            replace(fix, sighting=self._anchored(fix.sighting)),
            self.last,
        )
        return self.last

    def _anchored(self, sighting: Sighting | None) -> Sighting | None:
        """The same pose against an older keyframe, which adjustments hardly move any more.

        The next step then takes back the tracker's error, which would otherwise add up.
        """
        if not sighting:
            return None
        anchor = self._map.segments[sighting.keyframe.segment][-ANCHOR_KEYFRAMES:][0]
        return Sighting(
            sighting.stamp_ns, anchor, anchor.to_relative(sighting.map_from_camera), sighting.tracks
        )

    def _step(self, previous: _Fix, fix: _Fix, station: Station | None, metric: bool) -> Step:
        ends = _camera_from_body(previous, metric), _camera_from_body(fix, metric)
        a, b = previous.sighting, fix.sighting
        if a and b and a.keyframe.segment == b.keyframe.segment:
            return self._seen_step(a, b, ends, station, metric)
        span_s = fix.time_s - previous.time_s
        # A part that was absorbed since still lists its stations, and they know where they are.
        part = previous.part.stations[0].part if previous.part else None
        is_unbroken = part is fix.part and span_s < MAX_STEP_S
        if (
            part
            and is_unbroken
            and (reckoner := self._suite.reckoner(part, previous.time_s, fix.time_s))
        ):
            motion = reckoner.motion(np.array([previous.time_s, fix.time_s]))[1]
            turn_s, travel_s = reckoner.guessed_s(fix.time_s)
            bias_m_s = COASTING_BIAS_M_S + UNKNOWN_SPEED_M_S * min(travel_s, 1)
            turn_rad = TURN_NOISE_RAD + UNKNOWN_TURN_RAD_S * min(turn_s, 1)
            walk = np.diag(np.repeat([turn_rad, COASTING_NOISE_M_S], 3) ** 2) * span_s
            lasting = np.c_[
                np.r_[0, 0, 0, 0.01 * motion[:3, 3]], bias_m_s * span_s * np.eye(6)[:, 3:]
            ]
            return Step(motion, walk, lasting=lasting)
        motion = invert(previous.map_from_camera @ ends[0]) @ fix.map_from_camera @ ends[1]
        return Step(motion, (UNSEEN_SPEED * span_s) ** 2 * np.eye(6))

    def _seen_step(
        self,
        a: Sighting,
        b: Sighting,
        camera_from_body: tuple[np.ndarray, np.ndarray],
        station: Station | None,
        metric: bool,
    ) -> Step:
        scale = station.map_from_visual.scale if station else 1.0
        depth = scale * b.keyframe.scene_depth
        a_from_b = scaled(invert(a.map_from_camera) @ b.map_from_camera, scale)
        if len(b.tracks):
            jitter = uncertainty.of_sighting(self._map, b)
            travel = np.linalg.norm(a_from_b[:3, 3]) / depth + angle_rad(a_from_b) / 4
            floor = np.diag(np.repeat(uncertainty.KEYFRAME_DRIFT[:2], 3) ** 2)
            walk = (jitter + floor) * travel / DRIFT_TRAVEL
        else:
            jitter, walk = np.zeros((6, 6)), uncertainty.of_network_step(self._errors)
        to_body = adjoint(invert(camera_from_body[1])) * np.repeat([1, depth], 3)
        sigma = station.scale_sigma if station and metric else uncertainty.UNSCALED_SIGMA
        lasting = np.zeros((6, 4))
        lasting[:, 0] = to_body[:, 3:] @ (a_from_b[:3, 3] @ a_from_b[:3, :3]) * sigma / depth
        return Step(
            invert(camera_from_body[0]) @ a_from_b @ camera_from_body[1],
            to_body @ walk @ to_body.T,
            to_body @ jitter @ to_body.T,
            lasting,
        )


def _camera_from_body(fix: _Fix, metric: bool) -> np.ndarray:
    return (
        invert(fix.base_from_camera) if metric and fix.base_from_camera is not None else np.eye(4)
    )

"""The stages of a run, from rectified frames to poses, depth and a map."""

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.frames import NS_PER_S, Frame
from wat3r_core.graph.keyframe_graph import KeyframeGraph
from wat3r_core.graph.priors import ModelErrors
from wat3r_core.graph.trajectory import Trajectory
from wat3r_core.mapping.mapper import KeyframeDepth, Mapper
from wat3r_core.mapping.point_map import Placement
from wat3r_core.prediction import Predictor
from wat3r_core.results import DepthFrame, Pose, State, Update
from wat3r_core.settings import Settings
from wat3r_core.tracking.sparse_map import Keyframe, SparseMap
from wat3r_core.tracking.tracker import Tracked, Tracker
from wat3r_core.windows import NetworkDepth, Window, WindowNetwork, WindowQueue
from wat3r_core.workers import Worker

PATIENCE_NS = 2 * NS_PER_S  # live, the longest that a keyframe waits for others to fill a window
NEARBY_KEYFRAMES = 64


class Pipeline:
    """The tracker and the graph run on the caller's thread, and own the sparse map.

    The network and the mapper get copies of what they need. `live`, they run in the background and
    the network skips keyframes when it falls behind. Otherwise they run at once and skip none.
    """

    def __init__(
        self, predictor: Predictor, settings: Settings, camera: Camera, calibrated: bool, live: bool
    ) -> None:
        self.sparse_map = SparseMap(camera)
        errors = ModelErrors() if predictor.is_strong else ModelErrors.unproven()
        self.graph = KeyframeGraph(self.sparse_map, errors, calibrated=calibrated)
        self.trajectory = Trajectory(
            self.sparse_map, round(3 * settings.keyframe_interval * NS_PER_S)
        )
        self.mapper = Mapper(settings.max_map_points)
        self.queue = WindowQueue(settings.window)
        self.newest_posed: Keyframe | None = None
        self.frames = 0
        self.blank_frames = 0
        self._tracker = Tracker(self.sparse_map, settings)
        self._network = WindowNetwork(predictor, settings.window)
        self._network_worker: Worker[Window] = Worker("network", background=live)
        self._map_worker: Worker[list[DepthFrame]] = Worker("mapper", background=live)
        self._live = live
        self._unmapped: dict[Keyframe, NetworkDepth] = {}
        self._newest_mapped = -1
        self._tracked = Tracked()
        self._now_ns = 0
        self._posed_ns: int | None = None
        self._network_holds = False

    @property
    def is_moving(self) -> bool:
        """Whether any two keyframes have been tied together."""
        return len(self.sparse_map.segments) < len(self.sparse_map.keyframes)

    def add_frame(self, frame: Frame) -> Update:
        self._now_ns = frame.stamp_ns
        self._tracked = tracked = self._tracker.track(frame)
        if tracked.keyframe:
            self.graph.add_keyframe(tracked.keyframe)
            self.queue.add(tracked.keyframe, frame)
        self.trajectory.add(frame.stamp_ns, tracked)
        self.frames += 1
        self.blank_frames += tracked.blank
        self._network_holds &= not (tracked.blank or tracked.sighting)
        return self.advance()

    def advance(self, *, flush: bool = False, wait: bool = False) -> Update:
        """Start the work that is due, and take in what is done.

        With `flush`, a part-filled window is due. With `wait`, running work is waited for.
        """
        if self._window_is_due(flush):
            self._network_worker.submit(self._network.predict, self.queue.take())
        poses = []
        for window in self._network_worker.collect(wait=wait):
            self.graph.add_window(window)
            poses += self._network_poses(window)
            self._unmapped = {window.keyframes[at]: depth for at, depth in window.depths.items()}
        self._map_ready_keyframes()
        depths = [depth for batch in self._map_worker.collect(wait=wait) for depth in batch]
        poses += self._tracked_poses()
        return Update(self._state(), tuple(poses), tuple(depths))

    def close(self) -> None:
        self._network_worker.close()
        self._map_worker.close()

    def _window_is_due(self, flush: bool) -> bool:
        if not self.queue or self._network_worker.outstanding or self._map_worker.outstanding > 1:
            return False
        # A new segment's tracker is starting from guesses, and the network's depth is better.
        sighting = self._tracked.sighting
        needs_depth = len(self.sparse_map.keyframes) == 1 or (
            sighting is not None and not self.graph.has_scale(sighting.keyframe.segment)
        )
        return flush or self.queue.full or needs_depth or self._is_overdue(self.queue.oldest_ns)

    def _is_overdue(self, stamp_ns: int) -> bool:
        return self._live and self._now_ns - stamp_ns > PATIENCE_NS

    def _is_confirmed(self, keyframe: Keyframe) -> bool:
        """Whether tracks or a verified step tie the keyframe to another."""
        return len(self.sparse_map.segments[keyframe.segment]) > 1

    def _network_poses(self, window: Window) -> list[Pose]:
        """Poses for the window's keyframes, where the tracker has given nothing newer."""
        poses = [
            pose
            for keyframe in window.keyframes[window.shared :]
            if self._is_confirmed(keyframe)
            for pose in self._report(keyframe.stamp_ns, keyframe, keyframe.map_from_camera)
        ]
        newest = window.keyframes[-1]
        self._network_holds = self._posed_ns == newest.stamp_ns and not self._tracked.blank
        return poses

    def _tracked_poses(self) -> list[Pose]:
        sighting = self._tracked.sighting
        if not sighting or not self.graph.has_scale(sighting.keyframe.segment):
            return []
        return self._report(sighting.stamp_ns, sighting.keyframe, sighting.map_from_camera)

    def _report(self, stamp_ns: int, keyframe: Keyframe, map_from_camera: np.ndarray) -> list[Pose]:
        """The pose, unless it is no newer than the last one given out."""
        if self._posed_ns is not None and stamp_ns <= self._posed_ns:
            return []
        self._posed_ns, self.newest_posed = stamp_ns, keyframe
        return [Pose(stamp_ns, map_from_camera, keyframe.segment)]

    def _map_ready_keyframes(self) -> None:
        """A lone keyframe waits for company, unless the camera is known to be hovering at it."""
        ready = [
            keyframe
            for keyframe in self._unmapped
            if keyframe.index > self._newest_mapped
            and (
                self._is_confirmed(keyframe)
                or (keyframe is self.newest_posed and self._is_overdue(keyframe.stamp_ns))
            )
        ]
        # A second keyframe on its way to the network makes a better first depth than none.
        if not ready or (len(self._unmapped) == 1 and len(ready) == 1 and self.queue):
            return
        self._newest_mapped = ready[-1].index
        depths = [
            KeyframeDepth(
                keyframe.index,
                keyframe.stamp_ns,
                self._unmapped[keyframe],
                self.graph.depth_unit(keyframe),
                *self.sparse_map.measured_depths(keyframe),
            )
            for keyframe in ready
        ]
        first = max(ready[0].index - NEARBY_KEYFRAMES, 0)
        nearby = self.sparse_map.keyframes[first : ready[-1].index + 1]
        placements = {keyframe.index: Placement.of(keyframe) for keyframe in nearby}
        self._map_worker.submit(self.mapper.add, depths, self.sparse_map.camera, placements)

    def _state(self) -> State:
        if self._tracked.sighting and self._posed_ns == self._tracked.sighting.stamp_ns:
            return State.TRACKING
        if self._network_holds:
            return State.NETWORK_ONLY
        return State.INITIALISING if self._posed_ns is None else State.LOST

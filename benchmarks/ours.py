"""A recording through the Reconstructor, with what it said on the way."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.clips import Clip
from benchmarks.scoring import Track
from wat3r_core.frames import Frame, Sample
from wat3r_core.models.predictor import load_predictor
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.instruments import Instruments
from wat3r_core.results import Pose, Reconstruction, State
from wat3r_core.settings import Settings


@dataclass(frozen=True)
class Moment:
    """The answer to one frame, and how many keyframes there were then."""

    stamp_ns: int
    state: State
    poses: tuple[Pose, ...]
    keyframes: int


@dataclass(frozen=True)
class Run:
    """`seconds` runs from loading the model to the result, and includes reading the images."""

    result: Reconstruction
    moments: list[Moment]
    seconds: float

    @property
    def segments(self) -> list[Track]:
        return [Track(each.stamps_ns, each.map_from_camera) for each in self.result.segments]

    @property
    def live_poses(self) -> list[Pose]:
        """Those given while the state was not `lost`."""
        trusted = (moment for moment in self.moments if moment.state is not State.LOST)
        return [pose for moment in trusted for pose in moment.poses]

    @property
    def live_tracks(self) -> list[Track]:
        """The `live_poses`, parted by origin and unit."""
        groups: dict[tuple[int, bool], list[Pose]] = defaultdict(list)
        for pose in self.live_poses:
            groups[pose.segment, pose.metric].append(pose)
        return [
            Track(
                np.array([p.stamp_ns for p in group]), np.stack([p.map_from_camera for p in group])
            )
            for group in groups.values()
        ]


def reconstruct(
    clip: Clip, settings: Settings, instruments: Instruments | None, kinds: Sequence[str]
) -> Run:
    samples = instruments.samples(kinds) if instruments else []
    base_from_camera = instruments.base_from_camera if instruments else None
    frames = (replace(frame, base_from_camera=base_from_camera) for frame in clip.frames())
    started = time.perf_counter()
    with closing(Reconstructor(load_predictor(settings), settings, clip.calibration)) as running:
        moments = list(feed(running, frames, samples))
        running.finish()
        return Run(running.result(), moments, time.perf_counter() - started)


def feed(
    reconstructor: Reconstructor, frames: Iterable[Frame], samples: Iterable[Sample]
) -> Iterator[Moment]:
    """Each frame comes after the samples up to its stamp, and before all later ones."""
    waiting = deque(samples)
    for frame in frames:
        while waiting and waiting[0].stamp_ns <= frame.stamp_ns:
            reconstructor.add_sample(waiting.popleft())
        update = reconstructor.add_frame(frame)
        yield Moment(frame.stamp_ns, update.state, update.poses, reconstructor.keyframes)

"""Memory and time over a long run of ever-new frames, with all the sensors."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.clips import pinhole, true_track
from benchmarks.isolation import isolated
from benchmarks.ours import feed
from benchmarks.plain import CAMERA, PlainNetwork, plain_view, weaving_dive
from benchmarks.records import Check, at_most
from benchmarks.scoring import Track
from wat3r_core.cli.console import progress_bars
from wat3r_core.frames import Frame, Sample
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.instruments import Instruments
from wat3r_core.settings import Settings

FRAMES = 50_000

# The least cap that can be set, since frames this small would never reach the default.
_SETTINGS = Settings(memory_limit=0.5)


@dataclass(frozen=True)
class _Cost:
    """For each tenth of a run, its CPU time and the memory taken from the start to its end."""

    tenths_s: list[float]
    taken_gb: list[float]
    peak_gb: float
    keyframes: int
    posed: int


def endurance(seed: int, frames: int = FRAMES) -> list[Check]:
    """`frames` is a multiple of ten."""
    dive = weaving_dive(seed, frames)
    instruments = Instruments(dive, seed)
    # Memory that the renderer has given back to this process would hide the run's growth.
    cost = isolated(
        _measure, seed, true_track(dive), instruments.base_from_camera, instruments.samples()
    )
    first_s, *_, last_s = cost.tenths_s
    taken = ", ".join(f"{cost.taken_gb[tenth]:.2f}" for tenth in (0, 4, 9))
    return [
        at_most("Peak memory", cost.peak_gb, _SETTINGS.memory_limit, "{:.2f} GB"),
        Check("Memory after a tenth, half and all", f"{taken} GB"),
        at_most("CPU time of the last tenth over the first", last_s / first_s, 1.2, "{:.2f}"),
        Check("Frames in one segment", f"{cost.posed / frames:.1%}"),
        Check("Keyframes", f"{cost.keyframes:,}"),
    ]


def _measure(seed: int, truth: Track, base_from_camera: np.ndarray, samples: list[Sample]) -> _Cost:
    """The time that goes to making frames is left out."""
    making_s = 0.0

    def frames() -> Iterator[Frame]:
        nonlocal making_s
        for stamp_ns, world_from_camera in zip(truth.stamps_ns, truth.map_from_camera, strict=True):
            started = time.process_time()
            rgb = plain_view(seed, world_from_camera)
            making_s += time.process_time() - started
            yield Frame(int(stamp_ns), rgb, base_from_camera)

    before_gb, clock_s, taken_gb = _memory_gb("VmRSS"), [time.process_time()], []
    reconstructor = Reconstructor(PlainNetwork(truth, seed), _SETTINGS, pinhole(CAMERA))
    moments = feed(reconstructor, frames(), samples)
    with closing(reconstructor), progress_bars() as bars:
        for done, _ in enumerate(bars.track(moments, len(truth), description="Enduring"), start=1):
            if done % (len(truth) // 10) == 0:
                clock_s.append(time.process_time() - making_s)
                taken_gb.append(_memory_gb("VmRSS") - before_gb)
        reconstructor.finish()
        result = reconstructor.result()
    posed = len(result.segments[0].stamps_ns) if result.segments else 0
    tenths_s = [end - start for start, end in pairwise(clock_s)]
    return _Cost(tenths_s, taken_gb, _memory_gb("VmHWM") - before_gb, result.keyframes, posed)


def _memory_gb(entry: str) -> float:
    """From Linux's status file, since `getrusage` would count the parent's peak too."""
    (kilobytes,) = re.findall(rf"{entry}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9

"""A short stand-in for hours of running. The benchmark `endurance` takes 50,000 frames."""

import gc
import tracemalloc
from dataclasses import replace

from benchmarks.clips import pinhole, true_track
from benchmarks.ours import feed
from benchmarks.plain import CAMERA, PlainNetwork, plain_view, weaving_dive
from wat3r_core import spill
from wat3r_core.frames import Frame
from wat3r_core.navigation import fusion
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.instruments import Instruments
from wat3r_core.settings import Settings

STRIDE, FRAMES = 12, 330


def test_memory_levels_off_and_each_adjustment_stays_small(monkeypatch):
    monkeypatch.setattr(spill, "GROWTH_BYTES", 2**16)
    sizes, solve = [], fusion.solve
    monkeypatch.setattr(fusion, "solve", lambda *given: sizes.append(given[1]) or solve(*given))
    dive = weaving_dive(0, STRIDE * FRAMES)
    dive = replace(dive, world_from_camera=dive.world_from_camera[::STRIDE], rate_hz=15 / STRIDE)
    truth, instruments = true_track(dive), Instruments(dive)
    frames = (
        Frame(int(stamp_ns), plain_view(0, pose), instruments.base_from_camera)
        for stamp_ns, pose in zip(truth.stamps_ns, truth.map_from_camera, strict=True)
    )
    settings = Settings(max_map_points=10_000)
    reconstructor = Reconstructor(PlainNetwork(truth, 0), settings, pinhole(CAMERA))

    taken = []
    for index, moment in enumerate(feed(reconstructor, frames, instruments.samples(["dvl"]))):
        if index == FRAMES - 241:
            tracemalloc.start()
        if index in (FRAMES - 121, FRAMES - 1):  # by the first, every buffer has turned over
            gc.collect()
            taken.append((tracemalloc.get_traced_memory()[0], moment.keyframes))
    tracemalloc.stop()

    (bytes_before, keyframes_before), (bytes_after, keyframes_after) = taken
    assert keyframes_after > keyframes_before + 64
    assert (bytes_after - bytes_before) / (keyframes_after - keyframes_before) < 5000
    assert sum(size > fusion.WINDOW for size in sizes) <= 3 < len(sizes) / 30
    (segment,) = reconstructor.result().segments
    assert (len(segment.stamps_ns), segment.metric) == (FRAMES, True)
    assert len(reconstructor.current_segment(1000).cloud.xyz) <= 1000

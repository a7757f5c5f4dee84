"""Rendered dives with sensors, run without the mapper, which would take most of the time."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from unittest import mock

import numpy as np
from support.dives import CAMERA, calibration_of
from support.double import StrongNetwork
from support.scoring import against_dive, align, ate

from wat3r_core.mapping.mapper import Mapper
from wat3r_core.reconstructor import Reconstructor
from wat3r_core.render.dive import Dive
from wat3r_core.render.instruments import RAW_KINDS, Instruments
from wat3r_core.render.paths import arc, descend, plan_path, straight
from wat3r_core.render.seabed import make_seabed
from wat3r_core.results import Reconstruction
from wat3r_core.settings import Settings


class Voyage:
    def __init__(self, seed, legs, rate_hz=5, vehicle=None, habitat=None, **water):
        seabed = make_seabed(seed, habitat)
        path = plan_path(seabed, legs, rate_hz, vehicle)
        self.dive = Dive(seabed, CAMERA, path, rate_hz, **water)
        self.rate_hz, self.camera, self.world_from_camera = rate_hz, CAMERA, path
        self.instruments = Instruments(self.dive, seed)
        mount = self.instruments.base_from_camera
        views = list(self.dive)
        self.frames = [replace(view.frame, base_from_camera=mount) for view in views]
        self._depths = [view.depth for view in views]

    def depth(self, index):
        return self._depths[index]

    def index(self, stamp_ns):
        return round(stamp_ns / 1e9 * self.rate_hz)

    def run(self, kinds=RAW_KINDS, edit=list, frames=None, mapper=False, live=False, **settings):
        """`edit` takes the samples and returns those to use."""
        frames = frames or self.frames
        samples = sorted(edit(self.instruments.samples(kinds)), key=lambda each: -each.stamp_ns)
        silt = [
            index
            for index in range(len(self.frames))
            if any(a <= index / self.rate_hz <= b for a, b in self.dive.silt_outs_s)
        ]
        network = StrongNetwork(self, silt=silt)
        reconstructor = Reconstructor(
            network, Settings(**settings), calibration_of(CAMERA), live=live
        )
        updates = []
        with mock.patch.object(Mapper, "add", Mapper.add if mapper else lambda *_: []):
            for frame in frames:
                while samples and samples[-1].stamp_ns <= frame.stamp_ns:
                    reconstructor.add_sample(samples.pop())
                updates.append(reconstructor.add_frame(frame))
            updates.append(reconstructor.finish())
        reconstructor.close()
        return Run(self, reconstructor, reconstructor.result(), updates)


@dataclass
class Run:
    voyage: Voyage
    reconstructor: Reconstructor
    result: Reconstruction
    updates: list

    @property
    def segment(self):
        (segment,) = self.result.segments
        return segment

    @cached_property
    def poses(self):
        return [pose for update in self.updates for pose in update.poses]

    @property
    def ate(self):
        return ate(*against_dive(self.segment, self.voyage))

    @property
    def world_from_map(self):
        return align(*against_dive(self.segment, self.voyage))

    @property
    def scale_error(self):
        return abs(1 / self.world_from_map.scale - 1)

    @property
    def tilt_deg(self):
        """How far the map's up is from the truth, at the worst pose."""
        truth = self.voyage.world_from_camera[[*map(self.voyage.index, self.segment.stamps_ns)]]
        cosines = (truth[:, 2, :3] * self.segment.map_from_camera[:, 2, :3]).sum(axis=1)
        return np.degrees(np.arccos(cosines.min()))

    def fault(self, source):
        return next(report.fault for report in self.result.sensors if report.source == source)


def changed(kind, change, after_s=0.0):
    """An `edit` that replaces each sample of a kind by `change(sample)`, or drops it for None."""

    def edit(samples):
        edited = (
            change(each) if isinstance(each, kind) and each.stamp_ns >= after_s * 1e9 else each
            for each in samples
        )
        return [each for each in edited if each]

    return edit


@cache
def bend():
    """5 m at one depth, with a bend."""
    return Voyage(41, [straight(2), arc(2, 50), straight(1.3)])


@cache
def descent():
    return Voyage(42, [straight(2), descend(1.2), straight(1)])


@cache
def circuit():
    """11 m that end where they began."""
    return Voyage(43, [straight(1.5), arc(1.2, 180), straight(1.5), arc(1.2, 180), straight(0.7)])

"""The rig as a whole, against the renderer's instruments."""

from dataclasses import astuple

import numpy as np
from support.dives import CAMERA

from wat3r_core.frames import Frame
from wat3r_core.readers.recording import open_recording
from wat3r_core.render.bag import write_bag
from wat3r_core.render.dive import Dive
from wat3r_core.render.instruments import DEVICES, Instruments
from wat3r_core.render.paths import arc, plan_path, straight
from wat3r_core.render.seabed import make_seabed
from wat3r_core.settings import Settings


def test_a_raw_recording_gives_back_the_instruments_samples_without_its_spikes(tmp_path):
    seabed = make_seabed(seed=3)
    dive = Dive(seabed, CAMERA, plan_path(seabed, [straight(3), arc(2, 120)], 5), 5)
    instruments, blank = Instruments(dive, seed=3), np.zeros((24, 32, 3), np.uint8)
    frames = [Frame(dive.stamp_ns(index), blank) for index in range(len(dive))]
    write_bag(tmp_path / "dive", frames, CAMERA, instruments=instruments, kinds=DEVICES)
    with open_recording(tmp_path / "dive", settings=Settings()) as recording:
        items = list(recording.stream())
    truth = {(sample.source, sample.stamp_ns): sample for sample in instruments.samples(DEVICES)}
    samples = [item for item in items if not isinstance(item, Frame)]
    for sample in samples:
        true = truth[sample.source, sample.stamp_ns]
        for found, expected in zip(astuple(sample)[2:], astuple(true)[2:], strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)
    for device in DEVICES.values():
        sent = sum(source == device.topic for source, _ in truth)
        assert sum(sample.source == device.topic for sample in samples) > 0.93 * sent
    np.testing.assert_allclose(items[-1].base_from_camera, instruments.base_from_camera, atol=1e-9)
    assert (recording.sensors, recording.warnings) == ((), [])

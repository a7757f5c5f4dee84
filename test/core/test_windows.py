from dataclasses import replace

import numpy as np
import pytest
from support.dives import bend
from support.double import StrongNetwork

from wat3r_core.errors import Wat3rError
from wat3r_core.tracking.sparse_map import Keyframe
from wat3r_core.windows import WindowNetwork, WindowQueue


def members(indices):
    _, views = bend()
    return [
        (Keyframe(i, views[i].frame.stamp_ns, 0, np.eye(4), 1), views[i].frame) for i in indices
    ]


def test_each_frame_is_encoded_once_and_depth_is_decoded_for_the_new_and_one_shared():
    double = StrongNetwork(bend()[0])
    network = WindowNetwork(double, 8)
    windows = [network.predict(members(new)) for new in ([0], [1, 2, 3, 4], [5, 6, 7, 8])]
    assert double.encoded == list(range(9))
    assert double.windows[-1] == ([1, 2, 3, 4, 5, 6, 7, 8], [3, 4, 5, 6, 7])
    assert windows[0].previous_unit is None
    assert windows[-1].previous_unit == pytest.approx(1, abs=0.3)  # whatever the network's unit
    assert windows[-1].focal_px == pytest.approx(250, rel=0.15)


def test_a_queue_that_is_not_served_keeps_a_few_keyframes_well_spread():
    queue = WindowQueue(8)
    for keyframe, frame in members(range(30)):
        queue.add(keyframe, frame)
    kept = [keyframe.index for keyframe, _ in queue.take()]
    assert (len(kept), kept[0], kept[-1], len(queue)) == (4, 0, 29, 0)
    assert np.diff(kept).max() <= 18


def test_values_that_are_not_numbers_stop_the_run():
    class Broken(StrongNetwork):
        def predict(self, encoded, depth_for):
            prediction = super().predict(encoded, depth_for)
            return replace(prediction, depth=prediction.depth * np.nan)

    with pytest.raises(Wat3rError, match="not numbers"):
        WindowNetwork(Broken(bend()[0]), 8).predict(members([0]))

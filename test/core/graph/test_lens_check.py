"""What a run does about each series of findings. The trials themselves are scripted."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from support.lenses import centred

from wat3r_core.calibration import WATER_INDEX, WrongLensError
from wat3r_core.camera import Camera
from wat3r_core.graph import lens_check
from wat3r_core.graph.lens_check import MAX_KEYFRAMES, MIN_SIGHTINGS, LensCheck
from wat3r_core.graph.lens_trial import Finding, LensTrial
from wat3r_core.tracking.sparse_map import SparseMap

CAMERA, GIVEN = Camera(320, 240, 250.0), centred(320, 240, 250.0)
LONG = 2 * MAX_KEYFRAMES + 10


@pytest.fixture
def dive(monkeypatch):
    """Checks segments, each a number of keyframes and what they show. Gives the error, if any."""
    part = SimpleNamespace(keyframes=[SimpleNamespace(tracks=range(MIN_SIGHTINGS))])
    monkeypatch.setattr(lens_check, "excerpt", lambda *_: part)
    for name in ("try_calibration", "try_estimate"):
        monkeypatch.setattr(lens_check, name, lambda _: LensTrial(part.finding, CAMERA, CAMERA))

    def dive(check, *segments):
        sparse_map = SparseMap(CAMERA)
        try:
            for keyframes, part.finding in segments:
                segment = None
                for _ in range(keyframes):
                    segment = sparse_map.add_keyframe(0, segment, np.eye(4), 1.0).segment
                    check.advance(sparse_map)
            check.finish(sparse_map)
        except WrongLensError as error:
            return error
        return None

    return dive


def checking(calibration=GIVEN, refuted=None):
    return LensCheck(calibration, refuted, live=False)


@pytest.mark.parametrize("held", [Finding.CONSISTENT, Finding.CONFIRMED])
def test_a_short_segment_does_not_cost_a_long_dive_its_calibration(dive, held):
    check = checking()
    assert dive(check, (LONG, held), (8, Finding.WRONG)) is None
    assert "disagrees with the calibration" in check.warning


@pytest.mark.parametrize(("consistent", "wrong"), [(6, 8), (LONG, LONG)])
def test_a_calibration_that_was_only_allowed_yields_to_as_much_evidence(dive, consistent, wrong):
    error = dive(checking(), (consistent, Finding.CONSISTENT), (wrong, Finding.WRONG))
    assert error.instead is None


@pytest.mark.parametrize("index", [1.0, WATER_INDEX])
def test_restarts_end_whatever_the_trials_find(dive, index):
    def most_restarts(lens, refuted, depth):
        assert depth <= 5
        is_estimate = lens is None or isinstance(lens, Camera)
        errors = (
            dive(checking(None if is_estimate else lens, refuted), (7, first), (7, second))
            for first, second in product(Finding, repeat=2)
        )
        distinct = {error.instead: error for error in errors if error}
        restarts = (most_restarts(lens, error, depth + 1) for lens, error in distinct.items())
        return max(restarts, default=depth)

    assert most_restarts(replace(GIVEN, port_index=index), None, 0) >= 4

import numpy as np
import pytest
from support.scoring import ate

from benchmarks.scoring import Track, Truth, fit, is_false_loop, score, wrong_poses
from wat3r_core.errors import InputError
from wat3r_core.geometry import Sim3, nudge

STAMPS_NS = np.arange(60) * 100_000_000
ANGLES = np.linspace(0, 2 * np.pi, 60)
STEPS = np.stack(
    [0 * ANGLES, 0 * ANGLES, ANGLES, 3 * np.cos(ANGLES), 3 * np.sin(ANGLES), 0 * ANGLES]
)
CIRCLE = nudge(np.eye(4), STEPS.T)
TRUTH = Truth(Track(STAMPS_NS, CIRCLE), scene_range=2.0)


def elsewhere(poses, scale=0.3):
    similarity = Sim3(nudge(np.eye(4), np.array([0.3, -1, 2, 5, 6, 7])), scale)
    return Track(STAMPS_NS[: len(poses)], similarity.apply(poses))


@pytest.mark.parametrize("seed", range(3))
def test_evo_agrees_with_the_definition_of_ate(seed):
    track = elsewhere(nudge(CIRCLE, np.random.default_rng(seed).normal(0, 0.005, (60, 6))), 1.02)
    fitted = fit(track, TRUTH)
    assert fitted.ate == pytest.approx(ate(track.map_from_camera[:, :3, 3], CIRCLE[:, :3, 3]))
    assert fitted.scale_error == pytest.approx(0.02, abs=0.001)
    assert fitted.wrong == 0
    assert fit(track, TRUTH, keep_scale=True).ate > 3 * fitted.ate


def test_a_pose_is_wrong_by_its_place_or_by_its_direction():
    steps = np.zeros((60, 6))
    steps[10, 3], steps[20, 0], steps[30, 4], steps[40, 1] = 0.2, np.radians(8), 0.05, np.radians(2)
    assert wrong_poses(elsewhere(nudge(CIRCLE, steps)), TRUTH) == 2


def test_a_track_that_stands_still_is_wrong_once_the_camera_has_moved():
    frozen = Track(STAMPS_NS[:10], np.stack([np.eye(4)] * 10))
    assert fit(frozen, TRUTH) is None
    assert wrong_poses(frozen, TRUTH) == 9


def test_the_longest_segment_is_scored_and_none_is_no_error():
    scored = score([elsewhere(CIRCLE[:2]), elsewhere(CIRCLE[:30])], [], TRUTH, 60, None)
    assert (scored.share_posed, scored.ate) == (0.5, pytest.approx(0, abs=1e-9))
    assert score([], [], TRUTH, 60, None).ate is None


def test_a_loop_is_false_if_it_joins_far_places_or_slips_by_a_tile():
    revisit, across = (0, int(STAMPS_NS[-1])), (0, int(STAMPS_NS[30]))
    assert not is_false_loop(revisit, [elsewhere(CIRCLE)], TRUTH)
    assert is_false_loop(across, [elsewhere(CIRCLE)], TRUTH)
    slipped = CIRCLE.copy()
    slipped[:, 0, 3] += np.linspace(0, 0.5, 60)
    assert is_false_loop(revisit, [elsewhere(slipped)], TRUTH)


def test_a_damaged_reference_is_named(tmp_path):
    (tmp_path / "colmap.tum").write_text("0 1 2\n")
    with pytest.raises(InputError, match=r"colmap\.tum"):
        Track.read_tum(tmp_path / "colmap.tum")

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.bench import Bench, Trial, better_mapper
from benchmarks.clips import rendered_clip
from benchmarks.colmap import ColmapRun, Mapping, Model
from benchmarks.scenes import Scene
from benchmarks.scoring import Track, Truth
from wat3r_core.camera import Camera
from wat3r_core.geometry import nudge
from wat3r_core.render.dive import Dive
from wat3r_core.render.paths import arc

TINY = Scene("tiny", (arc(2, 45),), camera=Camera(240, 180, 190.0), rate_hz=2)


def test_both_systems_are_scored_on_a_dive(tmp_path):
    pytest.importorskip("pycolmap")
    row = Bench(0, tmp_path).run(Trial("Tiny", TINY, colmap_every=1)).row
    for score in (row.ours, row.colmap):
        assert score.posed == score.frames == 7
        assert score.ate < 0.01 and score.seconds > 0
    assert row.colmap.wrong == row.false_loops == 0


def test_the_cache_lasts_until_the_dive_changes(tmp_path):
    kept = rendered_clip(TINY, 0, tmp_path).folder / "kept"
    kept.touch()
    clip = rendered_clip(TINY, 0, tmp_path)
    last = list(clip.frames())[-1]
    assert kept.exists() and last.stamp_ns == 3 * 10**9
    assert np.array_equal(last.rgb, clip.dive.view(6).frame.rgb)
    rendered_clip(replace(TINY, water=partial(Dive, visibility_m=15)), 0, tmp_path)
    assert not kept.exists()


@pytest.mark.parametrize(
    ("noise", "frames", "better"), [(1e-4, 20, "second"), (1e-4, 10, "first"), (1.0, 20, "first")]
)
def test_the_better_mapper_is_right_more_often_and_then_closer(noise, frames, better):
    random = np.random.default_rng(0)
    truth = Track(np.arange(20) * 10**9, nudge(np.eye(4), random.normal(0, 1, (20, 6))))

    def mapping(name, noise, frames):
        poses = nudge(truth.map_from_camera, random.normal(0, noise, (20, 6)))[:frames]
        model = Model(truth.stamps_ns[:frames].tolist(), poses.reshape(-1, 16).tolist())
        return Mapping(name, [model], 1.0)

    run = ColmapRun(20, [mapping("first", 1e-3, 19), mapping("second", noise, frames)])
    assert better_mapper(run, Truth(truth, 2.0))[1] == better

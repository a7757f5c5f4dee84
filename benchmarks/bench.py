"""One recording through both systems, and their scores."""

import math
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from benchmarks.clips import Clip, real_clip, rendered_clip
from benchmarks.colmap import ColmapRun, image_name, run_colmap
from benchmarks.isolation import isolated
from benchmarks.ours import Run, reconstruct
from benchmarks.records import Row, Score, load, save
from benchmarks.scenes import Scene
from benchmarks.scoring import Track, Truth, is_false_loop, score
from wat3r_core.cli.console import console
from wat3r_core.errors import InputError
from wat3r_core.rectifier import Rectifier
from wat3r_core.render.instruments import Instruments
from wat3r_core.settings import Settings

_COLMAP_SIDE_PX = 960
_AS_MANY_RIGHT = 0.95


@dataclass(frozen=True)
class Trial:
    """`scene` is a rendered dive, or the name of a folder of real footage.

    COLMAP gets every `colmap_every`th frame, or does not run if that is 0. A trial that is to
    `refine` is a race, so COLMAP runs anew.
    """

    label: str
    scene: Scene | str
    kinds: tuple[str, ...] = ()
    colmap_every: int = 0
    refine: bool = False


@dataclass(frozen=True)
class Outcome:
    clip: Clip
    instruments: Instruments | None
    run: Run
    row: Row


@dataclass(frozen=True)
class Bench:
    seed: int
    cache: Path
    footage: Path | None = None
    colmap: bool = True
    colmap_on_footage: bool = False

    @property
    def folder(self) -> Path:
        return self.cache / f"seed-{self.seed}"

    def prepare(self, trial: Trial) -> None:
        """Do the work that can be kept: the rendering, and COLMAP unless it is to be timed."""
        clip = self._clip(trial)
        if not trial.refine:
            self._colmap(trial, clip)

    def run(self, trial: Trial) -> Outcome:
        clip = self._clip(trial)
        instruments = Instruments(clip.dive, self.seed) if clip.dive and trial.kinds else None
        settings = Settings(model="compact", device="cpu", refine=trial.refine)
        console.print(f"Reconstructing: {trial.label}")
        run = reconstruct(clip, settings, instruments, trial.kinds)
        ours = score(run.segments, run.live_tracks, clip.truth, len(run.moments), run.seconds)
        loops = run.result.loops
        false_loops = sum(is_false_loop(loop, run.segments, clip.truth) for loop in loops)
        row = Row(trial.label, ours, len(loops), false_loops, *self._colmap(trial, clip))
        return Outcome(clip, instruments, run, row)

    def _clip(self, trial: Trial) -> Clip:
        if isinstance(trial.scene, Scene):
            return rendered_clip(trial.scene, self.seed, self.folder)
        if self.footage is None:
            raise InputError(f"{trial.label} is real footage. Name its folder with --footage.")
        return real_clip(self.footage / trial.scene, self.folder)

    def _colmap(self, trial: Trial, clip: Clip) -> tuple[Score | None, str]:
        """A kept result is used again for a rendered dive, but never its time."""
        if not (self.colmap and trial.colmap_every and (clip.dive or self.colmap_on_footage)):
            return None, ""
        file = clip.folder / f"colmap-every-{trial.colmap_every}.json"
        if clip.dive and not trial.refine and file.exists():
            kept, mapper = better_mapper(load(file, ColmapRun), clip.truth)
            return replace(kept, seconds=None), mapper
        console.print(f"COLMAP: {trial.label}")
        run = _colmap_on(clip, trial.colmap_every)
        save(file, run)
        return better_mapper(run, clip.truth)


def better_mapper(run: ColmapRun, truth: Truth) -> tuple[Score, str]:
    """The one with the lower ATE, unless it has over 5% fewer poses that are right."""
    scores = []
    for mapping in run.mappings:
        tracks = [
            Track(np.array(model.stamps_ns), np.reshape(model.map_from_camera, (-1, 4, 4)))
            for model in mapping.models
        ]
        scores.append((score(tracks, tracks, truth, run.frames, mapping.seconds), mapping.mapper))
    enough = _AS_MANY_RIGHT * max(each.right for each, _ in scores)
    complete = [pair for pair in scores if pair[0].right >= enough]
    return min(complete, key=lambda pair: math.inf if pair[0].ate is None else pair[0].ate)


def _colmap_on(clip: Clip, every: int) -> ColmapRun:
    rectify = Rectifier(clip.calibration, *clip.calibration.size, _COLMAP_SIDE_PX)
    with TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        images.mkdir()
        for frame in islice(clip.frames(), 0, None, every):
            image = Image.fromarray(rectify(frame.rgb))
            image.save(images / image_name(frame.stamp_ns), compress_level=1)
        return isolated(run_colmap, images, Path(scratch), rectify.camera, torch.get_num_threads())

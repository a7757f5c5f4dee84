"""Recordings with a reference path: rendered dives, kept as images, and real footage."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.scenes import Scene
from benchmarks.scoring import Track, Truth
from wat3r_core.calibration import Calibration
from wat3r_core.camera import Camera
from wat3r_core.cli.console import progress_bars
from wat3r_core.errors import InputError
from wat3r_core.frames import Frame
from wat3r_core.readers.calibration_files import read_calibration
from wat3r_core.readers.recording import open_recording
from wat3r_core.render.dive import Dive

_RENDERED_RANGE_M = 2.0
# Real footage has no true depth, so a share of its path's length stands in for the range.
_REAL_RANGE_SHARE = 0.15
_ROUNDING_LEVELS = 0.05


@dataclass(frozen=True)
class Clip:
    """`folder` is for what may be kept while the frames stay the same."""

    source: Path
    calibration: Calibration
    truth: Truth
    folder: Path
    dive: Dive | None = None

    def frames(self) -> Iterator[Frame]:
        with open_recording(self.source) as recording:
            for index, frame in enumerate(recording.frames()):
                yield replace(frame, stamp_ns=self.dive.stamp_ns(index)) if self.dive else frame


def pinhole(camera: Camera) -> Calibration:
    return Calibration.from_matrix(camera.width, camera.height, camera.matrix)


def true_track(dive: Dive) -> Track:
    return Track(np.array([dive.stamp_ns(i) for i in range(len(dive))]), dive.world_from_camera)


def rendered_clip(scene: Scene, seed: int, cache: Path) -> Clip:
    """Renders the frames unless the cache holds them. If they have changed, all else goes too."""
    dive, folder = scene.dive(seed), cache / scene.name
    images = folder / "images"
    if not _holds(images, dive):
        shutil.rmtree(folder, ignore_errors=True)
        images.mkdir(parents=True)
        with progress_bars() as bars:
            for index in bars.track(range(len(dive)), description=f"Rendering {scene.name}"):
                image = Image.fromarray(dive.view(index).frame.rgb)
                image.save(_file(images, index), compress_level=1)
    truth = Truth(true_track(dive), _RENDERED_RANGE_M)
    return Clip(images, pinhole(dive.camera), truth, folder, dive)


def real_clip(folder: Path, cache: Path) -> Clip:
    """From `camera.yaml`, `colmap.tum`, and either `images/` or `clip.mp4`."""
    source = folder / "images" if (folder / "images").is_dir() else folder / "clip.mp4"
    for needed in (source, folder / "colmap.tum"):
        if not needed.exists():
            raise InputError(f"{needed} is missing. docs/results.md says what --footage needs.")
    reference = Track.read_tum(folder / "colmap.tum")
    truth = Truth(reference, _REAL_RANGE_SHARE * reference.to_evo().path_length)
    return Clip(source, read_calibration(folder / "camera.yaml"), truth, cache / folder.name)


def _file(images: Path, index: int) -> Path:
    return images / f"{index:05d}.png"


def _holds(images: Path, dive: Dive) -> bool:
    """Judged by rendering a few frames again, which notices a change to the renderer too."""
    if len(list(images.glob("*.png"))) != len(dive):
        return False
    for index in (0, len(dive) // 2, len(dive) - 1):
        try:
            kept = np.asarray(Image.open(_file(images, index)), dtype=float)
        except OSError:
            return False
        fresh = dive.view(index).frame.rgb
        if kept.shape != fresh.shape or np.abs(kept - fresh).mean() > _ROUNDING_LEVELS:
            return False
    return True

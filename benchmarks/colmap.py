"""COLMAP with its default options: SIFT, sequential matching, and each of its two mappers."""

import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wat3r_core.camera import Camera
from wat3r_core.geometry import invert


@dataclass(frozen=True)
class Model:
    """Poses in one origin and unit. `map_from_camera` has 16 numbers for each stamp."""

    stamps_ns: list[int]
    map_from_camera: list[list[float]]


@dataclass(frozen=True)
class Mapping:
    """`seconds` covers features, matching and this mapper."""

    mapper: str
    models: list[Model]
    seconds: float


@dataclass(frozen=True)
class ColmapRun:
    frames: int
    mappings: list[Mapping]


def image_name(stamp_ns: int) -> str:
    return f"{stamp_ns:019d}.png"


def run_colmap(images: Path, scratch: Path, camera: Camera, threads: int) -> ColmapRun:
    """`images` are named by `image_name`, and taken by the pinhole `camera`, held fixed."""
    import pycolmap

    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    pycolmap.set_random_seed(0)
    database, cpu = scratch / "matches.db", pycolmap.Device.cpu
    # COLMAP puts the corner of the image at zero, and not the centre of the first pixel.
    parameters = f"{camera.focal_px},{camera.width / 2},{camera.height / 2}"
    started = time.perf_counter()
    pycolmap.extract_features(
        database,
        images,
        camera_mode=pycolmap.CameraMode.SINGLE,
        reader_options=pycolmap.ImageReaderOptions(
            camera_model="SIMPLE_PINHOLE", camera_params=parameters
        ),
        extraction_options=pycolmap.FeatureExtractionOptions(num_threads=threads),
        device=cpu,
    )
    pycolmap.match_sequential(
        database, pycolmap.FeatureMatchingOptions(num_threads=threads), device=cpu
    )
    matching_s = time.perf_counter() - started

    incremental = pycolmap.IncrementalPipelineOptions(ba_refine_focal_length=False)
    at_once = pycolmap.GlobalPipelineOptions()
    at_once.mapper.bundle_adjustment.refine_focal_length = False
    for options in (incremental, at_once):
        options.num_threads, options.random_seed = threads, 0
    mappings = []
    for name, mapper in (
        ("incremental", partial(pycolmap.incremental_mapping, options=incremental)),
        ("global", partial(pycolmap.global_mapping, options=at_once)),
    ):
        own_database = shutil.copy(database, scratch / f"{name}.db")
        started = time.perf_counter()
        found = mapper(own_database, images, scratch / name)
        seconds = matching_s + time.perf_counter() - started
        models = [_model(each) for each in found.values() if each.num_reg_images()]
        mappings.append(Mapping(name, models, seconds))
    return ColmapRun(len(list(images.iterdir())), mappings)


def _model(reconstruction: Any) -> Model:
    images = sorted(
        (image for image in reconstruction.images.values() if image.has_pose),
        key=lambda image: image.name,
    )
    map_from_camera = invert(np.stack([image.cam_from_world().matrix() for image in images]))
    stamps_ns = [int(Path(image.name).stem) for image in images]
    return Model(stamps_ns, map_from_camera.reshape(-1, 16).tolist())

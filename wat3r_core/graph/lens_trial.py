"""How well a run's lens explains some of its tracks, beside other lenses."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from wat3r_core.calibration import WATER_INDEX
from wat3r_core.camera import Camera
from wat3r_core.graph.bundle import Bundle
from wat3r_core.graph.excerpt import sliding, through
from wat3r_core.graph.lens import FIRST_SIGMAS, LensPrior, lens_parameters
from wat3r_core.graph.priors import ModelErrors
from wat3r_core.tracking.sparse_map import SparseMap

# Another lens must cut the misfit to this share, and differ plainly. Sound calibrations of real
# cameras have been up to 7% from the best fit in focal length, and 2% in bend.
BETTER_FIT = 0.92
PLAIN_ZOOM = np.log(1.12)
PLAIN_BEND = 0.06
PLAIN_RADIAL = 0.2  # for a narrow lens, whose corners hardly move
FAR_BETTER_FIT = 0.65
PORT_SHARE = 0.7  # of the free lens's gain, which a port must give to be taken for the cause
# Only a pan or a tilt shows the focal length. In a straight descent, tracks drift as they grow, and
# that passes for any lens.
MIN_SWEEP_RAD = np.radians(5)

_FREE_SIGMA = 0.3
_FRESH_RADIALS = (-0.3, 0.35)
_ITERATIONS = 12
_STEEPEST_SINE = 0.9


class Finding(Enum):
    CONFIRMED = "The tracks pin the lens down, and it is the calibrated one."
    CONSISTENT = "The tracks allow the calibrated lens, and others."
    DOUBTFUL = "A lens near the calibrated one fits far better."
    MORE_WATER = "Rays are bent by a flat port that the calibration lacks."
    LESS_WATER = "The calibration has a flat port's bending, which the rays lack."
    WRONG = "A plainly different lens fits better."


@dataclass(frozen=True)
class LensTrial:
    """What the tracks say of the lens `given`, and the `best` one for them."""

    finding: Finding
    given: Camera
    best: Camera


@dataclass(frozen=True)
class _Fit:
    adjusted: SparseMap
    misfit: float
    lens: LensPrior | None


def try_calibration(excerpt: SparseMap) -> LensTrial:
    """The excerpt's pinhole, against one with a flat port more or less, and against any lens."""
    given = excerpt.camera
    calibrated = _best_fit(excerpt, given)
    ports = {
        Finding.MORE_WATER: _best_fit(calibrated.adjusted, behind_port(given, WATER_INDEX)),
        Finding.LESS_WATER: _best_fit(calibrated.adjusted, behind_port(given, 1 / WATER_INDEX)),
    }
    start = min(calibrated, *ports.values(), key=lambda fit: fit.misfit).adjusted
    anywhere = LensPrior(lens_parameters(given), _FREE_SIGMA**2 * np.eye(2))
    free = _fit(through(start, start.camera), anywhere)
    assert free.lens is not None
    best = free.adjusted.camera
    log_zoom = np.log(best.focal_px / given.focal_px)
    zoom_margin, radial_margin = np.sqrt(np.abs(free.lens.covariance.diagonal())) * (3, 1)
    plain_radial = min(PLAIN_BEND / given.corner_slope**2, PLAIN_RADIAL)
    port_finding, port = min(ports.items(), key=lambda item: item[1].misfit)

    is_a_port = (
        port.misfit < BETTER_FIT * calibrated.misfit
        and calibrated.misfit - port.misfit > PORT_SHARE * (calibrated.misfit - free.misfit)
        and abs(np.log(best.focal_px / port.adjusted.camera.focal_px)) < PLAIN_ZOOM + zoom_margin
    )
    shows_focal = _sweep_rad(calibrated.adjusted) > MIN_SWEEP_RAD
    is_far = (shows_focal and abs(log_zoom) - zoom_margin > PLAIN_ZOOM) or (
        (abs(best.radial) - radial_margin) * np.exp(-2 * log_zoom) > plain_radial
    )
    is_near = (
        abs(log_zoom) + zoom_margin < PLAIN_ZOOM
        and abs(best.radial) + radial_margin < plain_radial / 2
    )
    if is_a_port:
        finding = port_finding
    elif is_far and free.misfit < BETTER_FIT * calibrated.misfit:
        finding = Finding.WRONG
    elif shows_focal and free.misfit < FAR_BETTER_FIT * calibrated.misfit:
        finding = Finding.DOUBTFUL
    else:
        finding = Finding.CONFIRMED if is_near else Finding.CONSISTENT
    return LensTrial(finding, given, best)


def try_estimate(excerpt: SparseMap) -> LensTrial:
    """The excerpt's estimated lens, against fresh starts from a barrel and from a flat port."""
    given = excerpt.camera
    prior = LensPrior(
        np.array([np.log(given.focal_px), 0]), np.diag(np.square([FIRST_SIGMAS[0], _FREE_SIGMA]))
    )
    current = _fit(through(excerpt, given), prior)
    others = (_fit(sliding(excerpt, replace(given, radial=r)), prior) for r in _FRESH_RADIALS)
    other = min(others, key=lambda fit: fit.misfit)
    best = other.adjusted.camera
    is_wrong = (
        other.misfit < FAR_BETTER_FIT * current.misfit and abs(best.bend - given.bend) > PLAIN_BEND
    )
    return LensTrial(Finding.WRONG if is_wrong else Finding.CONSISTENT, given, best)


def behind_port(pinhole: Camera, index: float) -> Camera:
    """The camera that comes nearest to `pinhole` looking through a flat port."""
    if index >= 1:
        return replace(pinhole, focal_px=index * pinhole.focal_px, radial=(index**2 - 1) / 2)
    inside = np.linspace(0.05, 1, 20) * pinhole.corner_slope
    sine = np.sin(np.arctan(inside)) / index
    inside, outside = inside[sine < _STEEPEST_SINE], np.tan(np.arcsin(sine[sine < _STEEPEST_SINE]))
    terms = np.column_stack([outside, outside * inside**2])
    zoom, growth = np.linalg.lstsq(terms, inside, rcond=None)[0]
    return replace(pinhole, focal_px=float(zoom * pinhole.focal_px), radial=float(zoom * growth))


def _sweep_rad(excerpt: SparseMap) -> float:
    """The widest angle between two of its optical axes."""
    axes = np.array([keyframe.map_from_camera[:3, 2] for keyframe in excerpt.keyframes])
    return float(np.arccos(np.clip((axes @ axes.T).min(), -1, 1)))


def _best_fit(excerpt: SparseMap, camera: Camera) -> _Fit:
    fits = (_fit(start(excerpt, camera)) for start in (through, sliding))
    return min(fits, key=lambda fit: fit.misfit)


def _fit(copy: SparseMap, lens: LensPrior | None = None) -> _Fit:
    """Adjusts `copy` in place."""
    first, *free = copy.keyframes
    bundle = Bundle(copy, free, [first], [], {}, ModelErrors(), lens)
    measured = bundle.adjust(_ITERATIONS)
    return _Fit(copy, bundle.misfit, measured)

"""The one focal length and radial term of a run that has no calibration."""

from dataclasses import dataclass, replace

import numpy as np

from wat3r_core.camera import Camera

# Tracks err together, so an adjustment overrates what they say about the lens. The first prior is
# tighter than the network deserves by about as much.
FIRST_SIGMAS = (0.05, 0.05)
KNOWN_SIGMA = 2e-4
FOCAL_LIMITS = (0.25, 4.0)  # in longest sides: 127° to 14°
RADIAL_LIMITS = (-1.0, 0.6)


def guessed_camera(width: int, height: int) -> Camera:
    """A 64° lens, until the network and the tracks have spoken."""
    return Camera(width, height, 0.8 * max(width, height))


def lens_parameters(camera: Camera) -> np.ndarray:
    return np.array([np.log(camera.focal_px), camera.radial])


def with_lens(camera: Camera, parameters: np.ndarray) -> Camera:
    log_focal = np.clip(parameters[0], *np.log(np.multiply(FOCAL_LIMITS, camera.longest_side)))
    radial = np.clip(parameters[1], *RADIAL_LIMITS)
    return replace(camera, focal_px=float(np.exp(log_focal)), radial=float(radial))


@dataclass(frozen=True)
class LensPrior:
    """A Gaussian over `lens_parameters`."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def around(cls, focal_px: float, radial: float = 0.0) -> "LensPrior":
        return cls(np.array([np.log(focal_px), radial]), np.diag(np.square(FIRST_SIGMAS)))

    @property
    def whitening(self) -> np.ndarray:
        return np.linalg.cholesky(np.linalg.inv(self.covariance)).T

    @property
    def is_known(self) -> bool:
        return bool(self.covariance[0, 0] < KNOWN_SIGMA**2)

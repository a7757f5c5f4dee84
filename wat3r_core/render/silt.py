"""A cloud of silt that hides the scene: billows lit by the lamps, and grains that rush past."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wat3r_core.render import patterns
from wat3r_core.render.dice import Dice
from wat3r_core.render.raycast import Viewpoints
from wat3r_core.render.sensor import SNOW_CUBE_M, marine_snow

FADE_S = 0.2

_GLOW = (0.2, 0.26, 0.2)
_BILLOW_CONTRAST = 0.12
_BILLOW_DRIFTS = ((0.11, 0.04), (-0.06, 0.13))  # of two layers, in patterns a second
_GRAINS = 60_000
_GRAINS_SEEN_M = 0.5
_GRAIN_DRIFT_M_S = (0.3, -0.2, 0.25)
_GRAIN_SWIRL_M_S = 0.2


def silt_cover(spans_s: Sequence[tuple[float, float]], time_s: float) -> float:
    """1 within a span, falling to 0 in the `FADE_S` before and after it."""
    outside_s = min(
        (max(start - time_s, time_s - end, 0) for start, end in spans_s), default=FADE_S
    )
    return max(1 - outside_s / FADE_S, 0.0)


def silt_cloud(views: Viewpoints, time_s: float) -> Tensor:
    """The light (1, 3, H, W) that one camera sees from inside the cloud."""
    dice = Dice(0)
    x, y, _ = views.rays.unbind(1)
    pattern = patterns.wrap(patterns.fractal(dice, 128, 3, 2.5)[None])
    billows = sum(
        patterns.sample(pattern, 0.4 * x + dx * time_s, 0.4 * y + dy * time_s)
        for dx, dy in _BILLOW_DRIFTS
    )
    beam = torch.exp(-1.5 * (x.square() + (y + 0.15).square()))[:, None]
    glow = torch.tensor(_GLOW).view(3, 1, 1) * (0.3 + beam)

    drift_m_s = torch.tensor(_GRAIN_DRIFT_M_S) + dice.normal(_GRAIN_SWIRL_M_S, 1, _GRAINS, 3)
    grains_m = dice.uniform(0, SNOW_CUBE_M, 1, _GRAINS, 3) + time_s * drift_m_s
    grains = marine_snow(views, torch.full_like(x, _GRAINS_SEEN_M), grains_m)
    return glow * (1 + _BILLOW_CONTRAST * billows) + 0.5 * grains

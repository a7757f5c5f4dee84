"""The rendered dives. Each is as short as its question allows."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from wat3r_core.camera import Camera
from wat3r_core.render.dive import Dive
from wat3r_core.render.habitat import RIPPLED_SAND, TILED_FLOOR, Habitat, Twin
from wat3r_core.render.paths import Leg, Vehicle, arc, hover, plan_path, straight
from wat3r_core.render.seabed import make_seabed

_seabed = lru_cache(maxsize=1)(make_seabed)


@dataclass(frozen=True)
class Scene:
    """For one seed, scenes with the same `site` share a seabed. `water` sets a Dive's options."""

    name: str
    legs: tuple[Leg, ...]
    vehicle: Vehicle = field(default_factory=Vehicle)
    water: Callable[..., Dive] = Dive
    habitat: Habitat | None = None
    camera: Camera = field(default_factory=lambda: Camera(480, 360, 380.0))
    rate_hz: float = 10.0
    site: str = ""

    def dive(self, seed: int) -> Dive:
        seabed = _seabed(zlib.crc32(f"{seed} {self.site or self.name}".encode()), self.habitat)
        path = plan_path(seabed, self.legs, self.rate_hz, self.vehicle)
        return self.water(seabed, self.camera, path, self.rate_hz)


def _bend(length_m: float) -> tuple[Leg, ...]:
    """A third of it turns by 45°, so that no alignment is left open."""
    return straight(length_m / 3), Leg(length_m / 3, 45), straight(length_m / 3)


SILT_OUT_S = (5.0, 9.0)
# A second at each end of the hover goes to stopping and starting.
STILL_S = (4.0, 22.0)
VISIBILITIES_M = (7.0, 5.0, 4.0, 3.0, 2.5, 2.0, 1.5, 1.0)

_DOWNWARD = Vehicle(pitch_deg=90, altitude_m=2.0)
_STILLS_APART_M = (1 - 0.6) * _DOWNWARD.altitude_m * 360 / 380

LOOP = Scene("loop", (arc(3.0, 382),))
BEND = Scene("bend", _bend(6))
FORWARD = Scene(
    "forward", _bend(6), Vehicle(pitch_deg=15, altitude_m=1.0), partial(Dive, visibility_m=4)
)
SURVEY = Scene(
    "survey",
    (straight(7), arc(0.9, 180), straight(7)),
    _DOWNWARD,
    partial(Dive, sun=0.2, lamps=0.8),
    rate_hz=_DOWNWARD.speed_m_s / _STILLS_APART_M,
)
MURKY = Scene(
    "murky", _bend(4), water=partial(Dive, visibility_m=6, sun=0.1, lamps=1, snow=1, fish=1)
)
SILT = Scene("silt", _bend(7), water=partial(Dive, silt_outs_s=(SILT_OUT_S,)))
HOVER = Scene("hover", (straight(1.5), hover(20), arc(2, 43)), water=partial(Dive, snow=1))
TWINS = Scene(
    "twins",
    (arc(20, 21.5),),
    replace(_DOWNWARD, heading_deg=-10.75),
    habitat=Habitat(twin=Twin((0.9, 0), (6.4, 0), radius_m=2.2)),
)
TILES = Scene("tiles", _bend(4), habitat=TILED_FLOOR)
RIPPLES = Scene("ripples", _bend(4), habitat=RIPPLED_SAND)
CLEAR_OBLIQUE = Scene("clear-oblique", _bend(5), rate_hz=5)
CLEAR_DOWNWARD = Scene("clear-downward", _bend(5), _DOWNWARD, rate_hz=5)
MURK_SWEEP = tuple(
    Scene(f"murk-{metres:g}", _bend(3), water=partial(Dive, visibility_m=metres), site="murk")
    for metres in VISIBILITIES_M
)

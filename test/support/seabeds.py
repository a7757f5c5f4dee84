"""Seabeds that tests share, since each takes a second or two to make."""

from functools import cache

from wat3r_core.render.habitat import Habitat
from wat3r_core.render.seabed import make_seabed

CROWDED = Habitat(cliff_m=1.5, rocks=900, corals=900, blocks=80, pilings=80, pipes=6)


@cache
def seabed(habitat=None):
    return make_seabed(0, habitat)

"""The suite."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from benchmarks import scenes, verdicts
from benchmarks.bench import Trial
from benchmarks.endurance import FRAMES, endurance
from benchmarks.records import Check
from wat3r_core.render.instruments import RAW_KINDS


@dataclass(frozen=True)
class Case:
    """`judge` gets the outcome of each trial. `measure` takes a seed, and does its own work."""

    name: str
    title: str
    trials: tuple[Trial, ...] = ()
    judge: Callable[..., Iterable[Check]] | None = None
    measure: Callable[[int], Iterable[Check]] | None = None
    table: str = "Beside COLMAP"

    @property
    def needs_footage(self) -> bool:
        return any(isinstance(trial.scene, str) for trial in self.trials)


def _alone(name: str, trial: Trial, judge: Callable[..., Iterable[Check]] | None = None) -> Case:
    return Case(name, trial.label, (trial,), judge)


CASES = (
    _alone("loop", Trial("A 20 m loop with sensors", scenes.LOOP, RAW_KINDS, 5), verdicts.loop),
    Case(
        "sensors",
        "One sensor",
        (
            Trial("DVL alone", scenes.BEND, ("dvl",)),
            Trial("Altimeter alone", scenes.BEND, ("range",)),
            Trial("Odometry alone", scenes.BEND, ("odom",)),
        ),
        verdicts.single_sensors,
    ),
    _alone(
        "forward",
        Trial("Forward-looking, 4 m visibility", scenes.FORWARD, colmap_every=3),
        verdicts.forward,
    ),
    Case(
        "silt",
        "A 4 s silt-out",
        (
            Trial("Silt-out with sensors", scenes.SILT, RAW_KINDS),
            Trial("Silt-out, camera only", scenes.SILT, colmap_every=3),
        ),
        verdicts.silt,
    ),
    _alone("survey", Trial("Survey stills, 60% overlap", scenes.SURVEY, colmap_every=1)),
    _alone("murky", Trial("Murky: lamps, snow and fish", scenes.MURKY, colmap_every=3)),
    _alone("hover", Trial("A hover in marine snow", scenes.HOVER, colmap_every=5), verdicts.hover),
    Case(
        "look-alikes",
        "Look-alike places",
        (
            Trial("A patch that recurs", scenes.TWINS, colmap_every=4),
            Trial("Identical tiles", scenes.TILES, colmap_every=3),
            Trial("Sand ripples", scenes.RIPPLES, colmap_every=3),
        ),
        verdicts.look_alikes,
    ),
    _alone("pool", Trial("A real pool", "pool", colmap_every=1), verdicts.pool),
    _alone("reef", Trial("A real reef", "reef", colmap_every=3), verdicts.reef),
    Case(
        "refine",
        "`--refine` in clear water",
        (
            Trial("Refined, oblique", scenes.CLEAR_OBLIQUE, colmap_every=1, refine=True),
            Trial("Refined, downward", scenes.CLEAR_DOWNWARD, colmap_every=1, refine=True),
        ),
        verdicts.refine,
    ),
    Case(
        "murk",
        "Rising murk",
        tuple(
            Trial(f"{metres:g} m visibility", scene, colmap_every=2)
            for metres, scene in zip(scenes.VISIBILITIES_M, scenes.MURK_SWEEP, strict=True)
        ),
        verdicts.murk,
        table="Rising murk",
    ),
    Case("endurance", f"{FRAMES:,} frames", measure=endurance),
)

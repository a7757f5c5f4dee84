"""The figures of each case, against their targets."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from benchmarks.bench import Outcome
from benchmarks.navigation import (
    TrueSurface,
    coverage,
    during,
    frames_until_lost,
    seconds_until_tracking,
)
from benchmarks.records import Check, Score, at_least, at_most, exactly, shown
from benchmarks.scenes import SILT_OUT_S, STILL_S, VISIBILITIES_M
from benchmarks.scoring import Fit, Track, fit

_COUNT, _RATIO, _CM = "{:.0f}", "{:.2f}", "{:.1f} cm"
_FINE_SHARE = "{:.3%}"
_HOLDS_POSED, _HOLDS_ATE = 0.9, 0.01


def loop(outcome: Outcome) -> Iterator[Check]:
    ate, alone = outcome.row.ours.ate, _sensors_alone(outcome)
    yield at_most("ATE", ate, 0.003, _FINE_SHARE)
    yield at_most("Scale error", _scale_error(outcome), 0.02)
    yield Check("ATE of the sensors alone", shown(alone, _FINE_SHARE))
    yield at_most("Our ATE over theirs", _ratio(ate, alone), 0.5, _RATIO)
    yield at_least("True loops closed", outcome.row.loops - outcome.row.false_loops, 1, _COUNT)
    yield exactly("False loops", outcome.row.false_loops, 0)
    aligned_cm, unscaled_cm = _map_errors_cm(outcome)
    yield at_most("Map to the true surface, median", aligned_cm, 3, _CM)
    yield Check("The same, aligned without scale", shown(unscaled_cm, _CM))
    yield from _covariance(outcome)


def single_sensors(*outcomes: Outcome) -> Iterator[Check]:
    for outcome in outcomes:
        yield at_most(f"Scale error: {outcome.row.label}", _scale_error(outcome), 0.03)


def forward(outcome: Outcome) -> Iterator[Check]:
    yield at_least("Frames posed", outcome.row.ours.share_posed, 0.95)
    yield at_most("ATE", outcome.row.ours.ate, 0.005)
    yield exactly("`metric`", any(each.metric for each in outcome.run.result.segments), False)


def silt(aided: Outcome, unaided: Outcome) -> Iterator[Check]:
    yield exactly("With sensors: segments", len(aided.run.segments), 1)
    yield at_most("With sensors: ATE", aided.row.ours.ate, 0.01)
    moments = unaided.run.moments
    yield at_most("Without: frames until `lost`", frames_until_lost(moments, SILT_OUT_S), 3, _COUNT)
    waited_s = seconds_until_tracking(moments, SILT_OUT_S[1])
    yield at_most("Without: time until `tracking`", waited_s, 2, "{:.1f} s")


def hover(outcome: Outcome) -> Iterator[Check]:
    first, *_, last = during(outcome.run.moments, *STILL_S)
    figure = f"Keyframes added in {STILL_S[1] - STILL_S[0]:.0f} s of hover"
    yield Check(figure, str(last.keyframes - first.keyframes))


def look_alikes(*outcomes: Outcome) -> Iterator[Check]:
    yield exactly("False loops", sum(outcome.row.false_loops for outcome in outcomes), 0)


def pool(outcome: Outcome) -> Iterator[Check]:
    yield at_least("Frames in one segment", outcome.row.ours.share_posed, 0.95)
    yield at_most("ATE", outcome.row.ours.ate, 0.02)
    yield from look_alikes(outcome)


def reef(outcome: Outcome) -> Iterator[Check]:
    yield at_most("ATE", outcome.row.ours.ate, 0.005)


def refine(*outcomes: Outcome) -> Iterator[Check]:
    for row in (outcome.row for outcome in outcomes):
        yield at_most(f"ATE: {row.label}", row.ours.ate, 0.0003, _FINE_SHARE)
        if row.colmap:
            ratio = _ratio(row.ours.seconds, row.colmap.seconds)
            yield at_most(f"Our time over COLMAP's: {row.label}", ratio, 0.5, _RATIO)


def murk(*outcomes: Outcome) -> Iterator[Check]:
    rows, figure, style = [each.row for each in outcomes], "Least visibility held", "{:g} m"
    ours_m = least_visibility_m([row.ours for row in rows])
    if theirs := [row.colmap for row in rows if row.colmap]:
        theirs_m = least_visibility_m(theirs)
        lasts_longer = ours_m is not None and (theirs_m is None or ours_m < theirs_m)
        yield Check(figure, shown(ours_m, style), "below COLMAP's", lasts_longer)
        yield Check(f"{figure} by COLMAP", shown(theirs_m, style))
    else:
        yield Check(figure, shown(ours_m, style))
    yield exactly("Wrong poses while not `lost`", sum(row.ours.wrong for row in rows), 0)


def least_visibility_m(sweep: Sequence[Score]) -> float | None:
    """The last step before the first with under 90% of the frames posed, or over 1% ATE."""

    def holds(step: Score) -> bool:
        return step.share_posed >= _HOLDS_POSED and step.ate is not None and step.ate <= _HOLDS_ATE

    steps = len(list(takewhile(holds, sweep)))
    return VISIBILITIES_M[steps - 1] if steps else None


def _covariance(outcome: Outcome) -> Iterator[Check]:
    figure, target = "One-second errors inside the 95% bound", "90% to 99%"
    found = coverage(outcome.run.live_poses, outcome.instruments) if outcome.instruments else None
    if found is None:
        yield Check(figure, "none", target, False)
        return
    yield Check(figure, f"{found.whole:.1%} of {found.count}", target, 0.9 <= found.whole <= 0.99)
    yield Check("The same, position alone", f"{found.position:.1%}")
    yield Check("The same, rotation alone", f"{found.rotation:.1%}")


def _metric_fit(outcome: Outcome, *, keep_scale: bool = False) -> Fit | None:
    segments = outcome.run.result.segments
    if not (segments and segments[0].metric):
        return None
    return fit(outcome.run.segments[0], outcome.clip.truth, keep_scale=keep_scale)


def _scale_error(outcome: Outcome) -> float | None:
    return fitted.scale_error if (fitted := _metric_fit(outcome)) else None


def _map_errors_cm(outcome: Outcome) -> list[float | None]:
    """Aligned as the trajectory is: by a Sim(3), and by a rigid motion."""
    fits = [_metric_fit(outcome, keep_scale=keep) for keep in (False, True)]
    if not (all(fits) and outcome.clip.dive):
        return [None, None]
    surface, xyz = TrueSurface(outcome.clip.dive), outcome.run.result.segments[0].cloud.xyz
    metres = [surface.median_distance_m(xyz, each.truth_from_map) for each in fits if each]
    return [distance and 100 * distance for distance in metres]


def _sensors_alone(outcome: Outcome) -> float | None:
    if not (instruments := outcome.instruments):
        return None
    stamps_ns = outcome.clip.truth.track.stamps_ns
    reckoned = instruments.dead_reckoning(stamps_ns) @ instruments.base_from_camera
    fitted = fit(Track(stamps_ns, reckoned), outcome.clip.truth)
    return fitted.ate if fitted else None


def _ratio(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs if ours is not None and theirs else None

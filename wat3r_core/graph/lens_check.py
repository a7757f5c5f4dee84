"""Checks a run's lens against its tracks, and says what to go by if they refute it."""

import math
from dataclasses import replace

from wat3r_core.calibration import WATER_INDEX, Calibration, WrongLensError
from wat3r_core.camera import Camera
from wat3r_core.graph.excerpt import excerpt
from wat3r_core.graph.lens_trial import Finding, LensTrial, try_calibration, try_estimate
from wat3r_core.tracking.sparse_map import SparseMap
from wat3r_core.workers import Worker

MIN_KEYFRAMES = 5
MAX_KEYFRAMES = 24
MIN_SIGHTINGS = 600
MAX_SIGHTINGS = 4000
ESTIMATE_TRIALS = 2


class LensCheck:
    """Tries each segment as it grows, until its tracks confirm the calibration.

    Two trials in a row must agree. A dive may begin and end on deck, where a lens that is right
    under water is not, so only a calibration that has not proved itself gives way to a shorter
    one. One that replaces a `refuted` lens never does, which ends any to and fro. One that a full
    excerpt has allowed is not discarded for a shorter one, which may show only fish or kelp.

    With no calibration, the first few keyframes show whether the estimate set off the wrong way.
    """

    def __init__(
        self, calibration: Calibration | None, refuted: WrongLensError | None, *, live: bool
    ) -> None:
        self.warning = ""
        self._calibration, self._earlier = calibration, refuted.warning if refuted else ""
        self._may_shorten = refuted is None
        self._keyframes_to_discard: float = MIN_KEYFRAMES
        self._trials_left = math.inf if calibration else ESTIMATE_TRIALS
        if refuted and isinstance(refuted.instead, Camera):
            self._trials_left = 0
        self._worker: Worker[tuple[int, LensTrial]] = Worker("lens", background=live)
        self._segment, self._tried_at = -1, 0
        self._last: tuple[int, Finding] | None = None

    def advance(self, sparse_map: SparseMap) -> None:
        """Raises WrongLensError."""
        step = min(max(self._tried_at // 2, 1), MAX_KEYFRAMES)
        if not self._worker.outstanding:
            self._submit(sparse_map, step)
        for segment, trial in self._worker.collect():
            self._judge(segment, trial, is_last=False)

    def finish(self, sparse_map: SparseMap) -> None:
        """A run may end before a second trial is due."""
        self._submit(sparse_map, 1)
        for segment, trial in self._worker.collect(wait=True):
            self._judge(segment, trial, is_last=True)

    def close(self) -> None:
        self._worker.close()

    def _submit(self, sparse_map: SparseMap, new_keyframes: int) -> None:
        if not (sparse_map.keyframes and self._trials_left):
            return
        segment = sparse_map.keyframes[-1].segment
        if segment != self._segment:
            self._segment, self._tried_at = segment, 0
        members = sparse_map.segments[segment]
        is_due = len(members) >= max(self._tried_at + new_keyframes, MIN_KEYFRAMES)
        if not is_due or self._last == (segment, Finding.CONFIRMED):
            return
        self._tried_at = len(members)
        part = excerpt(sparse_map, members[-MAX_KEYFRAMES:], MAX_SIGHTINGS)
        if sum(len(keyframe.tracks) for keyframe in part.keyframes) >= MIN_SIGHTINGS:
            self._trials_left -= 1
            attempt = try_calibration if self._calibration else try_estimate
            self._worker.submit(lambda: (segment, attempt(part)))

    def _judge(self, segment: int, trial: LensTrial, *, is_last: bool) -> None:
        if self._calibration is None:
            if trial.finding is Finding.WRONG:
                raise WrongLensError(self._earlier, trial.best)
            return
        finding, index = trial.finding, self._calibration.port_index
        if finding is Finding.MORE_WATER and index > 1:
            finding = Finding.WRONG
        is_repeated = self._last == (segment, finding) or (is_last and not self._last)
        self._last = segment, finding
        if finding is Finding.CONFIRMED:
            self._may_shorten, self._keyframes_to_discard = False, math.inf
        elif finding is Finding.CONSISTENT and self._tried_at >= MAX_KEYFRAMES:
            self._may_shorten = False
            self._keyframes_to_discard = max(self._keyframes_to_discard, MAX_KEYFRAMES)
        if not is_repeated or finding in (Finding.CONFIRMED, Finding.CONSISTENT):
            return

        if finding is Finding.MORE_WATER:
            raise _with_port(self._calibration, WATER_INDEX if index == 1 else 1.0)
        if finding is Finding.LESS_WATER and self._may_shorten:
            raise _with_port(self._calibration, 1 / WATER_INDEX if index == 1 else 1.0)
        evidence = (
            f"a focal length {trial.best.focal_px / trial.given.focal_px:.2f} times as long, "
            f"and distortion that moves the corners by {abs(trial.best.bend):.0%}"
        )
        if finding is Finding.LESS_WATER:
            self.warning = (
                "Part of the footage looks as if it was taken in air. Its poses and shapes are "
                "less true, since the calibration is for water."
            )
        elif finding is Finding.DOUBTFUL or self._tried_at < self._keyframes_to_discard:
            self.warning = (
                f"Part of the footage disagrees with the calibration: it shows {evidence}. "
                "Calibrate again, at this zoom and focus."
            )
        else:
            raise WrongLensError(
                f"The calibration does not fit the footage, which shows {evidence}. "
                "It is not used, and the camera is estimated.",
                None,
            )


def _with_port(calibration: Calibration, index: float) -> WrongLensError:
    if index > 1:
        warning = (
            "The calibration was made in air, and the footage through a flat port, which makes "
            "the focal length 1.33 times as long. That is corrected, as flat_port=true does."
        )
    elif calibration.port_index > 1:
        warning = (
            "The footage does not show the flat port that is declared, so it is not applied. "
            "The calibration was made under water, the port is a dome, or the camera is in air."
        )
    elif index < 1:
        warning = "The calibration was made under water, and the footage in air. That is corrected."
    else:
        warning = "The footage begins in air. The calibration is used as it was given, for water."
    return WrongLensError(warning, replace(calibration, port_index=index))

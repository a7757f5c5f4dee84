"""Why the images' stamps went back: a late image, a clock that was set, or a bag that loops."""

import math
import time
from dataclasses import dataclass

import cv2
import numpy as np

from wat3r_core.frames import NS_PER_S
from wat3r_ros.arrivals import Arrival, Picture

SUSPECTS_FOR_VERDICT = 5
_REMEMBERED_IMAGES = 100_000
_LIVE_WITHIN_NS = 5 * NS_PER_S
_THUMBNAIL_PX = (128, 96)
_MIN_CORRELATION = 0.4


@dataclass(frozen=True)
class Verdict:
    """Images to go on with, in the order of arrival.

    If `looped`, they begin a new run. If `set_back`, the run goes on by a clock that was set.
    """

    pictures: tuple[Picture, ...] = ()
    looped: bool = False
    set_back: bool = False


class RewindWatch:
    """Holds back an image whose stamp is not new, until the next few show what happened."""

    def __init__(self) -> None:
        self._newest: Picture | None = None
        self._suspects: list[Picture] = []
        self._seen: set[int] = set()
        self._seen_from_ns, self._seen_to_ns = math.inf, -math.inf

    def judge(self, picture: Picture) -> Verdict:
        self._suspects.append(picture)
        looped = set_back = False
        if self._newest and self._is_suspect(picture.arrival, self._newest.arrival):
            if len(self._suspects) < SUSPECTS_FOR_VERDICT:
                return Verdict()
            looped = self._is_replay(self._newest)
            set_back = not looped
        if looped:
            self._seen.clear()
            self._seen_from_ns, self._seen_to_ns = math.inf, -math.inf
        pictures, self._suspects, self._newest = tuple(self._suspects), [], picture
        self._remember(picture.arrival)
        return Verdict(pictures, looped, set_back)

    def _is_suspect(self, arrival: Arrival, newest: Arrival) -> bool:
        if arrival.stamp_ns <= newest.stamp_ns:
            return arrival.stamp_ns < newest.stamp_ns
        return arrival.fingerprint in self._seen

    def _is_replay(self, newest: Picture) -> bool:
        """A bag brings the same images again. If it began before the node did, the view jumps."""
        if any(suspect.arrival.fingerprint in self._seen for suspect in self._suspects):
            return True
        first, last = self._suspects[0], self._suspects[-1].arrival
        if self._seen_from_ns <= last.stamp_ns <= self._seen_to_ns:
            return False
        return not (_is_live(newest.arrival) or _is_live(last) or _view_goes_on(newest, first))

    def _remember(self, arrival: Arrival) -> None:
        if len(self._seen) < _REMEMBERED_IMAGES:
            self._seen.add(arrival.fingerprint)
            self._seen_from_ns = min(self._seen_from_ns, arrival.stamp_ns)
            self._seen_to_ns = max(self._seen_to_ns, arrival.stamp_ns)


def _is_live(arrival: Arrival) -> bool:
    return abs(arrival.stamp_ns - time.time_ns()) < _LIVE_WITHIN_NS


def _view_goes_on(before: Picture, after: Picture) -> bool:
    """Whether one image is much like the other, shifted."""
    window = cv2.createHanningWindow(_THUMBNAIL_PX, cv2.CV_32F)
    _, correlation = cv2.phaseCorrelate(_thumbnail(before), _thumbnail(after), window)
    return correlation > _MIN_CORRELATION


def _thumbnail(picture: Picture) -> np.ndarray:
    grey = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, _THUMBNAIL_PX, interpolation=cv2.INTER_AREA).astype(np.float32)

"""Why the images' stamps went back: a late image, a clock that was set, or a bag that loops."""

import math
import time
import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.readers.messages import ImageDecoder
from wat3r_ros.subscriptions import Arrival

SUSPECTS_FOR_VERDICT = 5
_REMEMBERED_IMAGES = 100_000
_FINGERPRINT_BYTES = 4096
_LIVE_WITHIN_NS = 5 * NS_PER_S
_THUMBNAIL_PX = (128, 96)
_MIN_CORRELATION = 0.4


@dataclass(frozen=True)
class Verdict:
    """Images to go on with, in the order of arrival.

    If `looped`, they begin a new run. If `set_back`, the run goes on by a clock that was set.
    """

    arrivals: tuple[Arrival, ...] = ()
    looped: bool = False
    set_back: bool = False


class RewindWatch:
    """Holds back an image whose stamp is not new, until the next few show what happened."""

    def __init__(self) -> None:
        self._newest: Arrival | None = None
        self._suspects: list[Arrival] = []
        self._seen: set[int] = set()
        self._seen_from_ns, self._seen_to_ns = math.inf, -math.inf

    def judge(self, arrival: Arrival) -> Verdict:
        self._suspects.append(arrival)
        looped = set_back = False
        if self._newest and self._is_suspect(arrival, self._newest):
            if len(self._suspects) < SUSPECTS_FOR_VERDICT:
                return Verdict()
            looped = self._is_replay(self._newest)
            set_back = not looped
        if looped:
            self._seen.clear()
            self._seen_from_ns, self._seen_to_ns = math.inf, -math.inf
        arrivals, self._suspects, self._newest = tuple(self._suspects), [], arrival
        self._remember(arrival)
        return Verdict(arrivals, looped, set_back)

    def _is_suspect(self, arrival: Arrival, newest: Arrival) -> bool:
        if arrival.stamp_ns <= newest.stamp_ns:
            return arrival.stamp_ns < newest.stamp_ns
        return _fingerprint(arrival) in self._seen

    def _is_replay(self, newest: Arrival) -> bool:
        """A bag brings the same images again. If it began before the node did, the view jumps."""
        if any(_fingerprint(suspect) in self._seen for suspect in self._suspects):
            return True
        first, last = self._suspects[0], self._suspects[-1]
        if self._seen_from_ns <= last.stamp_ns <= self._seen_to_ns:
            return False
        return not (_is_live(newest) or _is_live(last) or _view_goes_on(newest, first))

    def _remember(self, arrival: Arrival) -> None:
        if len(self._seen) < _REMEMBERED_IMAGES:
            self._seen.add(_fingerprint(arrival))
            self._seen_from_ns = min(self._seen_from_ns, arrival.stamp_ns)
            self._seen_to_ns = max(self._seen_to_ns, arrival.stamp_ns)


def _fingerprint(arrival: Arrival) -> int:
    data = np.frombuffer(arrival.message.data, np.uint8)
    spread = data[:: len(data) // _FINGERPRINT_BYTES + 1]
    return hash((arrival.stamp_ns, zlib.crc32(spread.tobytes())))


def _is_live(arrival: Arrival) -> bool:
    return abs(arrival.stamp_ns - time.time_ns()) < _LIVE_WITHIN_NS


def _view_goes_on(before: Arrival, after: Arrival) -> bool:
    """Whether one image is much like the other, shifted."""
    try:
        thumbnails = [_thumbnail(before), _thumbnail(after)]
    except InputError:
        return False
    window = cv2.createHanningWindow(_THUMBNAIL_PX, cv2.CV_32F)
    _, correlation = cv2.phaseCorrelate(thumbnails[0], thumbnails[1], window)
    return correlation > _MIN_CORRELATION


def _thumbnail(arrival: Arrival) -> np.ndarray:
    grey = cv2.cvtColor(ImageDecoder().decode(arrival.message, None)[0][1], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, _THUMBNAIL_PX, interpolation=cv2.INTER_AREA).astype(np.float32)

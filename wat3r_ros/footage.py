"""What keeps a run's readable images from being tracked."""

from wat3r_core.intake import is_same_shape
from wat3r_ros.arrivals import Picture

_IN_A_ROW = 3


class FootageWatch:
    def __init__(self) -> None:
        self.newest: Picture | None = None
        self._first_size: tuple[int, int] | None = None
        self._stale = self._misshapen = 0

    @property
    def fault(self) -> str:
        """Why the last few images were all dropped, or nothing."""
        if not (self.newest and self._first_size):
            return ""
        if self._misshapen >= _IN_A_ROW:
            return (
                "They are now {}x{}, another shape than this run's {}x{}. Call ~/reset to start a "
                "run with them.".format(*self.newest.size, *self._first_size)
            )
        if self._stale >= _IN_A_ROW:
            return (
                "Their stamps do not advance. Have the driver stamp each image with its time, "
                "and with use_sim_time, publish /clock."
            )
        return ""

    def note(self, picture: Picture, *, is_late: bool) -> None:
        self.newest, self._first_size = picture, self._first_size or picture.size
        fits = is_same_shape(picture.size, self._first_size)
        self._misshapen = 0 if fits else self._misshapen + 1
        self._stale = self._stale + 1 if is_late else 0

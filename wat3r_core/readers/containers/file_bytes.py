"""A file's bytes by position."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

_WINDOW_BYTES = 1 << 20
# Longer than any pattern that is searched for.
_OVERLAP_BYTES = 256


class FileBytes:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self.size = os.fstat(self._file.fileno()).st_size

    def read(self, position: int, count: int) -> bytes:
        """Fewer than `count` where the file ends."""
        count = min(count, self.size - position)
        return os.pread(self._file.fileno(), count, position) if count > 0 else b""

    @cached_property
    def written_size(self) -> int:
        """Without the zeros at the end. A power loss leaves them in place of unwritten data."""
        for end in range(self.size, 0, -_WINDOW_BYTES):
            start = max(end - _WINDOW_BYTES, 0)
            if kept := len(self.read(start, end - start).rstrip(b"\0")):
                return start + kept
        return 0

    def find(self, pattern: re.Pattern[bytes], start: int, end: int) -> Iterator[int]:
        """The positions at which `pattern` matches."""
        for position in range(start, end, _WINDOW_BYTES):
            window, offset = self.read(position, _WINDOW_BYTES + _OVERLAP_BYTES), 0
            while match := pattern.search(window, offset):
                if match.start() >= min(_WINDOW_BYTES, end - position):
                    break
                yield position + match.start()
                offset = match.start() + 1

    def close(self) -> None:
        self._file.close()

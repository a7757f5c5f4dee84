"""Room on disk for what a long run seldom needs. The files have no name, so none outlives it.

They are in the user's cache folder, because a temporary folder is often held in memory. A full or
read-only disk must not end a dive: the data then stays in memory, and `fault` says so.
"""

import os
import tempfile
import weakref
from dataclasses import dataclass
from typing import IO

import numpy as np

from wat3r_core.folders import cache_folder

GROWTH_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Stored:
    """A one-dimensional array that any thread may load."""

    source: IO[bytes] | bytes
    offset: int
    size: int
    dtype: np.dtype

    def load(self) -> np.ndarray:
        if isinstance(self.source, bytes):
            return np.frombuffer(self.source, self.dtype)
        return np.frombuffer(os.pread(self.source.fileno(), self.size, self.offset), self.dtype)


class Spill:
    """One thread writes."""

    def __init__(self) -> None:
        self.fault = ""
        self._files: dict[str, IO[bytes]] = {}

    def store(self, array: np.ndarray) -> Stored:
        data = array.tobytes()
        try:
            file = self._file("arrays")
            offset = file.seek(0, os.SEEK_END)
            if file.write(data) < len(data):
                raise OSError("No space left on device")
        except OSError as error:
            self._note(error)
            return Stored(data, 0, len(data), array.dtype)
        return Stored(file, offset, len(data), array.dtype)

    def grown(self, name: str, table: np.ndarray, rows: int) -> np.ndarray:
        """`table`, or a longer one with its contents, that has at least `rows`.

        A long table is mapped from a file. Each new mapping lets go of the pages of the last.
        """
        if rows <= len(table):
            return table
        if 2 * rows * table.itemsize > GROWTH_BYTES and not self.fault:
            try:
                return self._mapped(name, table, rows + GROWTH_BYTES // table.itemsize)
            except OSError as error:
                self._note(error)
        return np.resize(table, 2 * rows)

    def _mapped(self, name: str, table: np.ndarray, rows: int) -> np.ndarray:
        is_new, file = name not in self._files, self._file(name)
        size, missing = rows * table.itemsize, rows * table.itemsize - file.seek(0, os.SEEK_END)
        # Written out, as a mapped page that finds the disk full would kill the process.
        if file.write(bytes(missing)) < missing:
            raise OSError("No space left on device")
        mapped = np.asarray(np.memmap(file, np.uint8, "r+", shape=size)).view(table.dtype)
        if is_new:
            mapped[: len(table)] = table
        return mapped

    def _file(self, name: str) -> IO[bytes]:
        if name not in self._files:
            cache_folder().mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(buffering=0, dir=cache_folder())  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._files[name] = file
        return self._files[name]

    def _note(self, error: OSError) -> None:
        self.fault = (
            f"Old keyframes stay in memory, as {cache_folder()} cannot be written: "
            f"{error.strerror or error}. Free some space, or set XDG_CACHE_HOME."
        )

"""Opens an SQLite file as it lies: nothing is locked, created, rolled back or checkpointed."""

from functools import cache
from pathlib import Path

import apsw

# What a recorder that never closed the file leaves beside it.
LOG, JOURNAL = "-wal", "-journal"

_VFS_NAME = "wat3r-read-only"
_UNLOCKED_VFS = "unix-none"
_WRITING = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE


def connect(path: Path, written_bytes: int) -> apsw.Connection:
    """With the rows committed to its write-ahead log, if it has one.

    Those count even if the file itself was written only up to `written_bytes`.
    """
    uri, flags = path.resolve().as_uri(), apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    if has_beside(path, LOG):
        _read_only_files()
        connection = apsw.Connection(f"{uri}?written={written_bytes}", flags, vfs=_VFS_NAME)
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        # The log's index is then kept in memory, and not in a -shm file.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    else:
        connection = apsw.Connection(f"{uri}?immutable=1", flags)
    # Otherwise SQLite reads nothing of a file that is shorter than its header says.
    connection.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)
    return connection


def has_beside(path: Path, ending: str) -> bool:
    file = Path(f"{path.resolve()}{ending}")
    return file.is_file() and file.stat().st_size > 0


class _WholePages(apsw.VFSFile):
    """SQLite would take what is cut off a file for zeros."""

    def __init__(self, name: apsw.URIFilename, flags: list[int]) -> None:
        super().__init__(_UNLOCKED_VFS, name, flags)
        self._written_bytes = name.uri_int("written", 0)

    def xRead(self, amount: int, offset: int) -> bytes:
        if offset and offset + amount > self._written_bytes:
            raise apsw.CorruptError("The page was not written.")
        return super().xRead(amount, offset)


class _ReadOnlyFiles(apsw.VFS):
    """Even a read-only connection opens the log to write, and may delete it."""

    def __init__(self) -> None:
        super().__init__(_VFS_NAME, _UNLOCKED_VFS)

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        flags[0] = flags[0] & ~_WRITING | apsw.SQLITE_OPEN_READONLY
        if flags[0] & apsw.SQLITE_OPEN_MAIN_DB and isinstance(name, apsw.URIFilename):
            return _WholePages(name, flags)
        return super().xOpen(name, flags)

    def xAccess(self, pathname: str, flags: int) -> bool:
        return not pathname.endswith(JOURNAL) and Path(pathname).exists()

    def xDelete(self, filename: str, syncdir: bool) -> None:
        pass


@cache
def _read_only_files() -> _ReadOnlyFiles:
    """SQLite knows it by name for as long as it lives."""
    return _ReadOnlyFiles()

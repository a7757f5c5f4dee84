"""Unpacks chunks, messages and whole files, in no more room than they may take."""

import bz2
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

from wat3r_core.errors import InputError
from wat3r_core.limits import MAX_MESSAGE_BYTES
from wat3r_core.readers.containers.store import CUT, DAMAGED, TOO_LARGE, DamageError

# No serialised ROS 2 message begins like this.
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# lz4 raises RuntimeError, and bz2 OSError.
_FAULTS = (zstandard.ZstdError, RuntimeError, OSError)
# Memory is taken in steps of this size, so that a wrong length costs none.
_STEP_BYTES = 8 << 20
# zstd unpacks a byte to 32 KiB at most, so one of these pieces to 128 MiB.
_PIECE_BYTES = 4096
_SPARE_DISK_BYTES = 256 << 20
# Only blank images pack tighter than this, and they may: up to the size of the largest message.
_MAX_FILE_RATIO = 2000


def unpack(codec: str, packed: bytes | memoryview, limit_bytes: int) -> bytes:
    """As much as `packed` holds, which may be cut. More than `limit_bytes` is damage."""
    unpacked, room = BytesIO(), limit_bytes + 1
    try:
        if codec == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            while room and (piece := reader.read(min(room, _STEP_BYTES))):
                room -= unpacked.write(piece)
        elif codec in ("lz4", "bz2"):
            stream: Any = (
                lz4.frame.LZ4FrameDecompressor() if codec == "lz4" else bz2.BZ2Decompressor()
            )
            while room and not stream.eof:
                if not (piece := stream.decompress(packed, min(room, _STEP_BYTES))):
                    break
                room, packed = room - unpacked.write(piece), b""
        else:
            raise DamageError(f"has a chunk in the unknown compression {codec!r}")
    except _FAULTS as error:
        raise DamageError from error
    if not room:
        raise DamageError(TOO_LARGE if limit_bytes >= MAX_MESSAGE_BYTES else DAMAGED)
    return unpacked.getvalue()


def unpack_message(packed: bytes | memoryview) -> bytes:
    """A message of a bag that compresses each one."""
    try:
        size = zstandard.frame_content_size(packed)
    except zstandard.ZstdError as error:
        raise DamageError from error
    if size > MAX_MESSAGE_BYTES:
        raise DamageError(TOO_LARGE)
    return unpack("zstd", packed, MAX_MESSAGE_BYTES if size < 0 else size)


@contextmanager
def unpacked_file(path: Path, magic: bytes) -> Iterator[tuple[Path, str | None]]:
    """A temporary copy of a .zstd file, as far as it unpacks, and the cause if that is not all."""
    with tempfile.TemporaryDirectory(prefix="wat3r-", dir=_scratch_folder()) as folder:
        copy, cause = Path(folder, path.stem), None
        room = shutil.disk_usage(folder).free - _SPARE_DISK_BYTES
        plausible_bytes = max(_MAX_FILE_RATIO * path.stat().st_size, MAX_MESSAGE_BYTES)
        with copy.open("wb") as file:
            try:
                for piece in _pieces(path):
                    if not file.tell() and not magic.startswith(piece[: len(magic)]):
                        raise DamageError
                    if file.tell() + len(piece) > plausible_bytes:
                        raise DamageError(f"unpacks to over {_MAX_FILE_RATIO} times its size")
                    if file.tell() + len(piece) > room:
                        raise InputError(
                            f"There is no room to unpack {path.name} in {Path(folder).parent}. "
                            "Set TMPDIR to a folder on a larger disk."
                        )
                    file.write(piece)
            except DamageError as error:
                cause = error.cause
        yield copy, cause


def _pieces(path: Path) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    with path.open("rb") as file:
        while packed := frame.unused_data or file.read(_PIECE_BYTES):
            if frame.eof:
                frame = decompressor.decompressobj()
            try:
                if piece := frame.decompress(packed):
                    yield piece
            except zstandard.ZstdError as error:
                raise DamageError from error
    if not frame.eof:
        raise DamageError(CUT)


def _scratch_folder() -> str | None:
    """/tmp is often memory, and /var/tmp is a disk. None leaves the choice to TMPDIR."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None

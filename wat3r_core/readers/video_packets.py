"""H.264 and H.265 packets to frames. No frame comes out that rests on a missing one."""

from itertools import count
from typing import Generic, TypeVar

import av

from wat3r_core.errors import InputError
from wat3r_core.readers.bitstream import (
    DAMAGED,
    H264,
    START_CODE,
    Role,
    Syntax,
    split_units,
    syntax_for,
)
from wat3r_core.readers.video_frames import decoder_limits

Label = TypeVar("Label")

_PICTURES = {Role.KEYFRAME, Role.ENTRY_PICTURE, Role.PICTURE}
_ENTRIES = {Role.KEYFRAME, Role.ENTRY_PICTURE, Role.ENTRY_MARK}
# Twice the most pictures that either codec holds back.
_MAX_PENDING = 32
_MAX_HELD_UNITS = 64


class PacketDecoder(Generic[Label]):
    """Takes one picture's packet at a time, and adds no delay to the stream's own.

    `skipped` counts the sound packets that gave no frame for want of an earlier one.
    """

    def __init__(self) -> None:
        self.skipped = 0
        self._syntax: Syntax | None = None
        self._context: av.VideoCodecContext | None = None
        self._is_waiting = True
        self._is_settling = False
        self._serials = count()
        self._pending: dict[int, Label] = {}
        self._ready: list[tuple[Label, av.VideoFrame]] = []
        # Units that came without a picture, or with one that was skipped.
        self._held: dict[bytes, Role] = {}

    def send(self, packet: bytes, label: Label) -> None:
        """A damaged packet raises InputError, and decoding goes on from the next keyframe."""
        try:
            self._send(split_units(packet), label)
        except InputError:
            self.restart()
            raise

    def receive(self) -> list[tuple[Label, av.VideoFrame]]:
        """The frames that are due, in the order of their capture."""
        ready, self._ready = self._ready, []
        return ready

    def restart(self) -> None:
        """Makes due what the decoder holds back, and waits for a keyframe."""
        if self._context and not self._is_waiting:
            self._decode(self._context, None)
            self._context.flush_buffers()
        self.skipped += len(self._pending)
        self._pending.clear()
        self._is_waiting = True

    def _send(self, units: list[bytes], label: Label) -> None:
        if not units:
            raise InputError(DAMAGED)
        if (syntax := syntax_for(units)) and not isinstance(self._syntax, syntax):
            self._open(syntax())
        if not (self._syntax and self._context):
            self.skipped += 1
            return
        roles = [(unit, self._syntax.role(unit)) for unit in units]
        picture = next((unit for unit, role in roles if role in _PICTURES), None)
        if picture is None:
            self._hold(roles, {Role.PARAMETERS, Role.ENTRY_MARK, Role.END})
            return
        if not self._syntax.follows_on(picture):
            self.restart()
        roles, self._held = [*self._held.items(), *roles], {}
        if not self._may_decode({role for _, role in roles}):
            self._hold(roles, {Role.PARAMETERS})
            self.skipped += 1
            return

        needed = (unit for unit, role in roles if role is not Role.UNNEEDED)
        packet = av.Packet(START_CODE.join([b"\0", *needed]))
        packet.pts = serial = next(self._serials)
        self._pending[serial] = label
        if not self._decode(self._context, packet):
            self._pending.pop(serial, None)
            raise InputError(DAMAGED)
        if len(self._pending) > _MAX_PENDING:
            del self._pending[next(iter(self._pending))]
            self.skipped += 1

    def _open(self, syntax: Syntax) -> None:
        self.restart()
        context = av.CodecContext.create(syntax.codec, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.options = {"err_detect": "explode", **decoder_limits()}
        # Threads that take a frame each add delay, and H.264's slice threads hide their errors.
        context.thread_type = "NONE" if isinstance(syntax, H264) else "SLICE"
        self._syntax, self._context, self._held = syntax, context, {}

    def _hold(self, roles: list[tuple[bytes, Role]], wanted: set[Role]) -> None:
        for unit, role in roles:
            if role in wanted:
                self._held.pop(unit, None)
                self._held[unit] = role
        self._held = dict(list(self._held.items())[-_MAX_HELD_UNITS:])

    def _may_decode(self, roles: set[Role]) -> bool:
        if Role.KEYFRAME in roles:
            self._is_waiting = self._is_settling = False
        elif self._is_waiting and roles & _ENTRIES:
            self._is_waiting, self._is_settling = False, True
        return not self._is_waiting

    def _decode(self, context: av.VideoCodecContext, packet: av.Packet | None) -> bool:
        """Whether all was sound. Just after an entry, pictures that look behind it may fail."""
        try:
            frames = context.decode(packet)
        except av.FFmpegError:
            return self._is_settling
        for frame in frames:
            if frame.pts not in self._pending:
                continue
            if frame.is_corrupt:
                self.skipped += len(self._pending) - 1
                self._pending.clear()
                return False
            self._is_settling = False
            self._ready.append((self._pending.pop(frame.pts), frame))
        return True

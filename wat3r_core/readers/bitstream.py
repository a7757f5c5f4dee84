"""What an H.264 or H.265 packet says of itself, read without decoding it.

FFmpeg paints over a lost H.264 packet without a word, and does not say where a decoder can start.
The syntax is that of ITU-T H.264 and H.265, section 7.3 and Annex B.
"""

import re
from abc import ABC, abstractmethod
from enum import Enum, auto

from wat3r_core.errors import InputError
from wat3r_core.limits import check_image_size

START_CODE = b"\0\0\1"
DAMAGED = "The video packet is cut short or damaged."

_PACKET_START = re.compile(b"\0{2,}\1")
_ESCAPE = b"\0\0\3"
_SLICE_HEADER_BYTES, _PARAMETER_BYTES = 24, 1024
# Profiles whose parameters state the chroma format.
_H264_HIGH_PROFILES = (100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135)
_H264_INTRA_SLICES = (2, 4)
_H264_RECOVERY_POINT = 6


class Role(Enum):
    """What a unit is to a decoder."""

    PARAMETERS = auto()
    # A picture that nothing after it looks behind.
    KEYFRAME = auto()
    # Decoding can start here, though the first pictures may not come out.
    ENTRY_PICTURE = auto()
    ENTRY_MARK = auto()
    PICTURE = auto()
    END = auto()
    # Notes, such as an encoder's name. Cameras write faulty ones, so a decoder is spared them.
    UNNEEDED = auto()


def is_byte_stream(data: bytes | memoryview) -> bool:
    return _PACKET_START.match(data) is not None


def split_units(data: bytes) -> list[bytes]:
    """The network abstraction layer's units, without their start codes."""
    units = (unit.rstrip(b"\0") for unit in data.split(START_CODE)[1:])
    return [unit for unit in units if unit]


def syntax_for(units: list[bytes]) -> "type[Syntax] | None":
    """The codec whose sequence parameters are among `units`. Drivers' labels can be wrong."""
    for unit in units:
        if unit[:2] in (b"\x40\x01", b"\x42\x01") and unit[2:3] < b"\x10":
            return H265
        if unit[0] in (0x27, 0x47, 0x67):
            return H264
    return None


class Syntax(ABC):
    """Follows one stream. `codec` is FFmpeg's name for it."""

    codec: str

    @abstractmethod
    def role(self, unit: bytes) -> Role:
        """Raises InputError for parameters that are damaged, or past the limit on image size."""

    def follows_on(self, picture: bytes) -> bool:
        """Whether nothing is known to be missing before this unit, the first of its picture."""
        return True


class H265(Syntax):
    """Its pictures list those that they need, so FFmpeg itself notices a loss."""

    codec = "hevc"

    def role(self, unit: bytes) -> Role:
        kind = unit[0] >> 1 & 0x3F
        if kind == 33:
            self._check_size(_Bits(unit[2:_PARAMETER_BYTES]))
        if kind < 32:
            return Role.KEYFRAME if 16 <= kind <= 21 else Role.PICTURE
        return Role.PARAMETERS if kind <= 34 else Role.END if kind in (36, 37) else Role.UNNEEDED

    @staticmethod
    def _check_size(bits: "_Bits") -> None:
        sub_layers = bits.take(8) >> 1 & 7
        bits.take(96)  # The profile, tier and level, then those of each sub-layer.
        stated = [(bits.take(1), bits.take(1)) for _ in range(8 if sub_layers else 0)]
        bits.take(sum(88 * profile + 8 * level for profile, level in stated[:sub_layers]))
        bits.number()  # The set's id.
        if bits.number() == 3:  # The chroma format.
            bits.take(1)
        check_image_size(bits.number(), bits.number())


class H264(Syntax):
    """Its pictures are numbered, and the number goes up by one after each that others need."""

    codec = "h264"

    def __init__(self) -> None:
        self._number_bits = 0
        self._has_planes = self._has_fields = self._may_skip = False
        self._last_number: int | None = None

    def role(self, unit: bytes) -> Role:
        kind = unit[0] & 0x1F
        if kind == 7:
            self._read_sequence(_Bits(unit[1:_PARAMETER_BYTES]))
        if kind == 1:
            bits = _Bits(unit[1:_SLICE_HEADER_BYTES])
            is_first, is_intra = bits.number() == 0, bits.number() % 5 in _H264_INTRA_SLICES
            return Role.ENTRY_PICTURE if is_first and is_intra else Role.PICTURE
        if kind == 6 and _has_recovery_point(unit):
            return Role.ENTRY_MARK
        return {5: Role.KEYFRAME, 7: Role.PARAMETERS, 8: Role.PARAMETERS}.get(kind, Role.UNNEEDED)

    def follows_on(self, picture: bytes) -> bool:
        if not self._number_bits:
            return True
        bits = _Bits(picture[1:_SLICE_HEADER_BYTES])
        for _ in ("first block", "slice type", "parameter set"):
            bits.number()
        bits.take(2 * self._has_planes)
        number, last, count = (
            bits.take(self._number_bits),
            self._last_number,
            1 << self._number_bits,
        )
        is_reference, is_keyframe = picture[0] & 0x60, picture[0] & 0x1F == 5
        self._last_number = number if is_reference else (number - 1) % count
        if last is None or is_keyframe or self._may_skip:
            return True
        return number == (last + 1) % count or (self._has_fields and number == last)

    def _read_sequence(self, bits: "_Bits") -> None:
        profile, chroma_format, has_planes = bits.take(24) >> 16, 1, False
        bits.number()  # The set's id.
        if profile in _H264_HIGH_PROFILES:
            chroma_format = bits.number()
            has_planes = chroma_format == 3 and bool(bits.take(1))
            bits.skip_numbers(2)  # The bit depths.
            if bits.take(2) & 1:
                _skip_scaling_lists(bits, 12 if chroma_format == 3 else 8)
        number_bits, order_type = bits.number() + 4, bits.number()
        if order_type == 0:
            bits.number()
        elif order_type == 1:
            bits.take(1)
            bits.skip_numbers(2)
            bits.skip_numbers(bits.number())
        bits.number()  # How many pictures are kept for reference.
        may_skip, width, height = bits.take(1), 16 * (bits.number() + 1), 16 * (bits.number() + 1)
        has_fields = not bits.take(1)
        if number_bits > 16:
            raise InputError(DAMAGED)
        check_image_size(width, height * (1 + has_fields))
        self._number_bits, self._may_skip = number_bits, bool(may_skip)
        self._has_planes, self._has_fields = has_planes, has_fields


def _skip_scaling_lists(bits: "_Bits", count: int) -> None:
    for index in range(count):
        scale = 8 * bits.take(1)
        for _ in range(16 if index < 6 else 64):
            if scale:
                code = bits.number()
                scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256


def _has_recovery_point(unit: bytes) -> bool:
    """Whether a unit of notes holds one, ahead of any note with a long length or kind."""
    notes, start = unit[:_PARAMETER_BYTES].replace(_ESCAPE, b"\0\0"), 1
    while start + 2 < len(notes) and 0xFF not in notes[start : start + 2]:
        if notes[start] == _H264_RECOVERY_POINT:
            return True
        start += 2 + notes[start + 1]
    return False


class _Bits:
    """Reads a unit's fields from the left."""

    def __init__(self, escaped: bytes) -> None:
        data = escaped.replace(_ESCAPE, b"\0\0")
        self._rest, self._count = int.from_bytes(data, "big"), 8 * len(data)

    def take(self, count: int) -> int:
        if count > self._count:
            raise InputError(DAMAGED)
        self._count -= count
        value, self._rest = divmod(self._rest, 1 << self._count)
        return value

    def number(self) -> int:
        """An unsigned exponential Golomb code."""
        zeros = self._count - self._rest.bit_length()
        if zeros > 32:
            raise InputError(DAMAGED)
        return self.take(2 * zeros + 1) - 1

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()

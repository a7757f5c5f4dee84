"""Messages to pictures. A still is decoded when the tracker comes to it, and a video at once."""

from collections.abc import Callable, Sequence

from wat3r_core.errors import InputError
from wat3r_core.frames import NS_PER_S
from wat3r_core.limits import check_message_size
from wat3r_core.readers.messages import ImageDecoder, describe_encoding, is_depth
from wat3r_core.readers.video_messages import is_video
from wat3r_core.workers import Feed
from wat3r_ros.arrivals import Arrival, Encoded, Picture, Unreadable

Item = Encoded | Picture | Unreadable

WAITING_PACKETS = 300
# Frames that a codec has reordered are nearer than this. A bag that starts again is not.
_MAX_REORDER_NS = NS_PER_S


def decode(decoder: ImageDecoder[Arrival], encoded: Encoded) -> Sequence[Picture | Unreadable]:
    try:
        return [Picture(*each) for each in decoder.decode(encoded.message, encoded.arrival)]
    except InputError as error:
        return [Unreadable(str(error))]


class Sorter:
    """Passes each message to `track`: as it is, as a refusal, or as the pictures of a video.

    The tracker's queue drops images when it is full, and a video can spare no packet. So packets
    are decoded ahead of that queue, on a feed of their own, and only pictures are dropped.
    """

    def __init__(self, track: Callable[[Item], None]) -> None:
        self.awaits_keyframe = False
        self._track = track
        self._decoder: ImageDecoder[Arrival] = ImageDecoder()
        self._last: Encoded | None = None
        self._packets = Feed(self._decode, lambda: None, WAITING_PACKETS, idle_s=60.0)

    @property
    def error(self) -> Exception | None:
        return self._packets.error

    @property
    def dropped(self) -> int:
        """Packets that the decoder was too slow for, or that came before a keyframe."""
        return self._packets.dropped + self._decoder.skipped

    def put(self, encoded: Encoded) -> None:
        if refusal := _refusal(encoded):
            self._track(Unreadable(refusal))
        elif is_video(encoded.message):
            self._packets.put(encoded)
        else:
            self.awaits_keyframe = False
            self._track(encoded)

    def close(self) -> None:
        self._packets.close()

    def _decode(self, packet: Encoded) -> None:
        if self._last and not _follows(packet, self._last):
            self._decoder.lost()
        self._last, skipped = packet, self._decoder.skipped
        for item in decode(self._decoder, packet):
            self._track(item)
        self.awaits_keyframe = self._decoder.skipped > skipped


def _follows(packet: Encoded, last: Encoded) -> bool:
    return (
        packet.arrival.topic == last.arrival.topic
        and packet.number == last.number + 1
        and packet.arrival.stamp_ns > last.arrival.stamp_ns - _MAX_REORDER_NS
    )


def _refusal(encoded: Encoded) -> str:
    """Why a message is not worth a place in a queue, or nothing."""
    if is_depth(encoded.message, encoded.arrival.topic):
        return (
            f"They hold depth ({describe_encoding(encoded.message)}), not pictures. "
            "Remap `image` to the camera's colour or mono topic."
        )
    try:
        check_message_size(len(encoded.message.data))
    except InputError as error:
        return str(error)
    return ""

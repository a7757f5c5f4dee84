"""The largest inputs that are read. Each is checked before the memory for it is taken."""

from wat3r_core.errors import InputError

# Above the 151 megapixels of the largest survey cameras.
MAX_IMAGE_PIXELS = 160_000_000
# OpenCV's remap addresses pixels with 16-bit integers.
MAX_IMAGE_SIDE_PX = 32_000
# Holds the largest image as 16-bit RGB. It bounds picture files too.
MAX_MESSAGE_BYTES = 1 << 30

_TOO_LARGE_TO_GO_ON = 3


class TooLargeError(InputError):
    """The input is past a limit. Unlike damage, this is likely to hold for the next image too."""


class OversizeWatch:
    """Refuses a recording whose first few images are too large, to spare reading all the others.

    A single one may be a stray panorama, or have a damaged header.
    """

    def __init__(self) -> None:
        self._too_large = 0
        self._any_fits = False

    def note_fit(self) -> None:
        self._any_fits = True

    def note_fault(self, error: InputError) -> None:
        self._too_large += isinstance(error, TooLargeError)
        if self._too_large == _TOO_LARGE_TO_GO_ON and not self._any_fits:
            raise error


def check_image_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS or max(width, height) > MAX_IMAGE_SIDE_PX:
        raise image_too_large(f"{width}x{height}")


def image_too_large(size: str) -> TooLargeError:
    return TooLargeError(
        f"The image is {size}, and the limit is {MAX_IMAGE_PIXELS // 10**6} "
        f"megapixels and {MAX_IMAGE_SIDE_PX} pixels a side. Scale the images down."
    )


def check_message_size(size_bytes: int) -> None:
    if size_bytes > MAX_MESSAGE_BYTES:
        raise TooLargeError(
            f"It holds {size_bytes / 2**20:.0f} MiB, and the limit is {MAX_MESSAGE_BYTES >> 20} "
            "MiB. Scale the images down, or compress them."
        )

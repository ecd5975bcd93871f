"""JPEG XL, which imagecodecs decodes. It tells no size or depth, so this reads those."""

import math
from typing import IO

import numpy as np
from PIL import Image

from ._color import from_samples, split_alpha
from ._limits import check_area

CODESTREAM, CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)  # Of a width to its height.


class JxlFile:
    note = None
    shrinks = (1,)

    def __init__(self, file: IO[bytes]) -> None:
        self._file, (self.size, self._depth) = file, _size_and_depth(_header(file))
        check_area(*self.size)

    def weight(self, shrink: int) -> int:
        return 4 * math.prod(self.size)  # The decoder works in floats.

    def decode(self, shrink: int) -> Image.Image:
        import imagecodecs

        self._file.seek(0)
        samples = imagecodecs.jpegxl_decode(self._file.read(), index=0)
        if self._depth and self._depth < 8:
            samples = samples.astype(np.uint16)  # Bytes would be taken to use all their bits.
        return from_samples(*split_alpha(samples), depth=self._depth)


def _header(file: IO[bytes]) -> bytes:
    """Return the bytes after the codestream's signature. In a container, that is in a box."""
    start = 0
    while not (box := file.read(40)).startswith(CODESTREAM):
        length, skip = int.from_bytes(box[:4]), 8
        if length == 1:
            length, skip = int.from_bytes(box[8:16]), 16
        if box[4:8] in (b"jxlc", b"jxlp"):
            return box[skip + 4 * (box[4:8] == b"jxlp") + len(CODESTREAM) :]
        if length < skip:
            raise EOFError("it has no codestream")
        start = file.seek(start + length)
    return box[len(CODESTREAM) :]


def _size_and_depth(header: bytes) -> tuple[tuple[int, int], int | None]:
    """Return the upright size, and the bits of whole values unless other fields come first."""
    bits = int.from_bytes(header, "little")

    def take(n_bits: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**n_bits)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    width = height * RATIOS[ratio - 1][0] // RATIOS[ratio - 1][1] if ratio else side()
    if take(1):  # All else is as by default.
        return (width, height), 8
    has_more = take(1)
    size = (height, width) if has_more and take(3) >= 4 else (width, height)
    if (has_more and take(3)) or take(1):  # It has a preview or frames, or it has floats.
        return size, None
    return size, (8, 10, 12, 0)[take(2)] or take(6) + 1

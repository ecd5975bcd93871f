"""The little that is kept of each image, to find its copies without opening every file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from ..images import ImageSource, Picture
from .version import Version

SIDE = 8  # Of the thumbnail.
LAYOUT = np.dtype(
    [("size", "<u4", 2), ("thumbnail", "u1", (SIDE, SIDE, 3)), ("bare", "u1"), ("exact", "V16")]
)
UNKNOWN = bytes(16)
BARE = 255  # Any other value of that byte proves nothing. Before 0.4.0, it was a count of tags.


@dataclass(frozen=True)
class Fingerprint:
    size: tuple[int, int]
    thumbnail: np.ndarray  # All of the picture, as a tiny RGB square.
    # These two stand in for a file that will not be there to look at.
    is_bare: bool = False  # It holds nothing but one plain picture.
    exact: bytes = UNKNOWN  # A digest of its pixels.

    @classmethod
    def of(cls, picture: Picture, n_pixels: float) -> Self:
        """``n_pixels`` is a size that the picture is decoded at anyway."""
        image = Image.fromarray(picture.reduced(n_pixels))
        thumbnail = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=8)
        return cls(picture.size, np.asarray(thumbnail))

    def standing_in_for(self, source: ImageSource) -> "Fingerprint":
        version = Version(source)
        is_bare = version.is_plain and not version.extras
        return Fingerprint(self.size, self.thumbnail, is_bare, version.digest() or UNKNOWN)

    def to_bytes(self) -> bytes:
        return np.array(
            (self.size, self.thumbnail, BARE * self.is_bare, self.exact), LAYOUT
        ).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        size, thumbnail, bare, exact = np.frombuffer(data, LAYOUT, 1)[0]
        return cls((int(size[0]), int(size[1])), thumbnail, bool(bare == BARE), exact.tobytes())

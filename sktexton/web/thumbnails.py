"""Small JPEGs of any image that the reader can open, which a browser perhaps cannot."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..duplicates import difference_map
from ..images import ImageSource, open_picture

SIDE, LARGE_SIDE = 400, 1600  # Twice the width of a card and of half a screen, for dense ones.
FULL_SIDE = 65_500  # The most that a JPEG can have.
MARK_COLOR, MARK_OPACITY = (255, 0, 170), 190


class Thumbnail(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]  # Of the image, upright and at full size.


def make_thumbnail(source: ImageSource, side: int = SIDE) -> Thumbnail:
    with open_picture(source) as picture:
        image, size = Image.fromarray(picture.reduced(min(side**2, picture.area))), picture.size
    image.thumbnail((side, side))
    file = io.BytesIO()
    image.save(
        file,
        "JPEG",
        **({"quality": 95, "subsampling": 0} if side == FULL_SIDE else {"quality": 85}),
    )
    return Thumbnail(file.getvalue(), size)


def difference_overlay(shown: ImageSource, other: ImageSource) -> bytes | None:
    """Return a PNG to lay over a picture, which is clear wherever the other is the same."""
    if (amounts := difference_map(shown, other)) is None:
        return None
    opacity = Image.fromarray((MARK_OPACITY * amounts).astype(np.uint8))
    overlay, file = Image.new("RGB", opacity.size, MARK_COLOR), io.BytesIO()
    overlay.putalpha(opacity)
    overlay.save(file, "PNG")
    return file.getvalue()

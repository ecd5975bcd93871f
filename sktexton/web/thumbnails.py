"""Small JPEGs of any image that the reader can open, which a browser perhaps cannot."""

import io
from typing import NamedTuple

from PIL import Image

from ..images import ImageSource, open_picture

SIDE, LARGE_SIDE = 400, 1600  # Twice the width of a card and of half a screen, for dense ones.


class Thumbnail(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]  # Of the image, upright and at full size.


def make_thumbnail(source: ImageSource, side: int = SIDE) -> Thumbnail:
    with open_picture(source) as picture:
        image, size = Image.fromarray(picture.reduced(side**2)), picture.size
    image.thumbnail((side, side))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return Thumbnail(file.getvalue(), size)

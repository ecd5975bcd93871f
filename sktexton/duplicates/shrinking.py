"""The ways in which programs make a picture smaller."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from PIL.Image import Resampling

Size = tuple[int, int]
Resize = Callable[[Image.Image, Size], Image.Image]
MAX_ROUNDING = 1.5  # The pixels by which a side may be off the shape of the original.


def is_shrunk_size(large: Size, small: Size) -> bool:
    """Tell whether one size is another or less, and has its shape."""
    (width, height), (new_width, new_height) = large, small
    has_its_shape = abs(width * new_height - height * new_width) <= MAX_ROUNDING * max(large)
    return has_its_shape and new_width <= width and new_height <= height


def ways_to_shrink() -> list[Resize]:
    ways: list[Resize] = [partial(Image.Image.resize, resample=each) for each in Resampling]
    ways += [partial(_unsmoothed, each) for each in (Resampling.BILINEAR, Resampling.BICUBIC)]
    return [*ways, _from_the_corner, _by_whole_factor, _by_one_factor]


def _from_the_corner(image: Image.Image, size: Size) -> Image.Image:
    """Take the first pixel of each square, as a slice of an array does."""
    columns, rows = (np.arange(new) * old // new for old, new in zip(image.size, size, strict=True))
    return Image.fromarray(np.asarray(image)[np.ix_(rows, columns)])


def _unsmoothed(method: Resampling, image: Image.Image, size: Size) -> Image.Image:
    """Interpolate with no smoothing first, as OpenCV does."""
    return image.transform(size, Image.Transform.EXTENT, (0, 0, *image.size), method)


def _by_whole_factor(image: Image.Image, size: Size) -> Image.Image:
    """Average squares of pixels, as a JPEG decoder can. The last of a row may have fewer."""
    return image.reduce(round(image.width / size[0])).resize(size)


def _by_one_factor(image: Image.Image, size: Size) -> Image.Image:
    """Scale both sides exactly alike, as libvips does, and trim what is left of a pixel."""
    factor = min(np.divide(image.size, size))
    left, top = np.maximum(image.size - factor * np.array(size), 0) / 2
    box = left, top, image.width - left, image.height - top
    return image.resize(size, Resampling.LANCZOS, box)

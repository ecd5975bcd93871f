"""Compares two aligned pictures in their pixels. Keypoints and sketches miss a changed word."""

import math

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, minimum_filter, uniform_filter

from ..images import ImageSource, open_picture

AREA = 600_000  # Enough to read a page.
BLUR, WINDOW = 1.3, 9  # Pixels.
NOISE = 14.0  # Grey levels of contrast, under which a difference may be compression's.


def greatest_difference(a: ImageSource, b: ImageSource, matrix: np.ndarray) -> float:
    """Return how unlike the least alike window is: 0 if equal, and about 1 if unrelated.

    ``matrix`` maps a's pixels to b's, both upright and at full size.
    """
    (grey_a, size_a), (grey_b, size_b) = _grey(a), _grey(b)
    matrix = matrix / matrix[2, 2]
    zoom = math.sqrt(abs(np.linalg.det(matrix[:2, :2])))
    # Both are brought to the detail of the coarser. This is b's pixels to one of those.
    pitch = max(size_b[0] / grey_b.width, zoom * size_a[0] / grey_a.width)
    (grey_a, to_a), (grey_b, to_b) = _at(grey_a, size_a, pitch / zoom), _at(grey_b, size_b, pitch)
    back = to_a @ np.linalg.inv(to_b @ matrix)
    view = Image.Transform.PERSPECTIVE, (back / back[2, 2]).ravel()[:8].tolist()
    warped = grey_a.transform(grey_b.size, *view, Image.Resampling.BICUBIC)
    is_seen = np.asarray(Image.new("L", grey_a.size, 1).transform(grey_b.size, *view))
    is_inner = minimum_filter(is_seen, 2 * WINDOW + 1, mode="constant") > 0
    x, y = (gaussian_filter(np.asarray(grey, np.float32), BLUR) for grey in (warped, grey_b))
    unlikeness = _variance(x - y) / (_variance(x) + _variance(y) + NOISE**2)
    return float(unlikeness.max(where=is_inner, initial=0))


def _grey(source: ImageSource) -> tuple[Image.Image, tuple[int, int]]:
    with open_picture(source) as picture:
        grey = Image.fromarray(picture.reduced(AREA)).convert("L")
        shrink = max(math.sqrt(grey.width * grey.height / AREA), 1)
        return _at(grey, grey.size, shrink)[0], picture.size


def _at(grey: Image.Image, size: tuple[int, int], pitch: float) -> tuple[Image.Image, np.ndarray]:
    """Resample a copy of an image of some size. Also return the matrix from that to the result."""
    width, height = (max(round(side / pitch), 1) for side in size)
    resized = grey.resize((width, height), Image.Resampling.LANCZOS)
    return resized, np.diag([width / size[0], height / size[1], 1])


def _variance(values: np.ndarray) -> np.ndarray:
    return uniform_filter(values**2, WINDOW) - uniform_filter(values, WINDOW) ** 2

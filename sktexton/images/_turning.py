"""Turns a picture by any angle, and leaves no empty corner."""

import math

import numpy as np
from PIL import Image


def turned(rgb: np.ndarray, degrees: float) -> np.ndarray:
    """Turn it anticlockwise. An oblique turn gives a square, filled out by mirror images."""
    if degrees % 90 == 0:
        return np.rot90(rgb, int(degrees // 90))
    height, width = rgb.shape[:2]
    side = min(math.isqrt(height * width), 2 * min(height, width))  # A thin strip stays small.
    reach = math.ceil(side * math.sqrt(2)) + 2
    rows, columns = (max(math.ceil((reach - length) / 2), 0) for length in (height, width))
    padded = Image.fromarray(np.pad(rgb, [(rows, rows), (columns, columns), (0, 0)], "symmetric"))
    left, top = (padded.width - side) // 2, (padded.height - side) // 2
    # The map from the square to the padded picture, about the centre of that.
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = left - padded.width / 2, top - padded.height / 2
    across = cos, -sin, cos * x - sin * y + padded.width / 2
    down = sin, cos, sin * x + cos * y + padded.height / 2
    view = Image.Transform.AFFINE, across + down, Image.Resampling.BICUBIC
    return np.asarray(padded.transform((side, side), *view))

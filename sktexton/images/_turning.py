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
    rotated = padded.rotate(degrees, Image.Resampling.BICUBIC)
    return np.asarray(rotated.crop((left, top, left + side, top + side)))

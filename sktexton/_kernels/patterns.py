"""Local binary patterns of eight neighbours at radius 1, with scikit-image's values.

Each neighbour on the circle around a pixel gives one bit, which is set if it is at least as bright.
They go anticlockwise from the right. Four of them lie between pixels, and are interpolated.
"""

import numpy as np
from numpy import float64, uint8

from . import kernel

DIAGONAL = 0.70711  # The sine of 45 degrees, as scikit-image rounds it.
N_PATTERNS = 59


def _uniform_bins() -> np.ndarray:
    """Number the patterns whose set bits are one run. All the others share the last bin."""
    bins = np.full(256, N_PATTERNS - 1)
    bins[[0, 255]] = 0, N_PATTERNS - 2
    for length, rotation in np.ndindex(7, 8):
        run = 2 ** (length + 1) - 1
        bins[(run >> rotation | run << (8 - rotation)) & 255] = 1 + 8 * length + rotation
    return bins


UNIFORM_BINS = _uniform_bins()


@kernel
def count_binary_patterns(grey: np.ndarray) -> np.ndarray:
    """Count each of the 256 patterns. What lies outside the image is black."""
    height, width = grey.shape
    # Whether a tie counts depends on the rounding of the weights, which depends on the position.
    to_left, to_right = np.empty(width), np.empty(width)
    for x in range(width):
        to_left[x], to_right[x] = (x - DIAGONAL) - (x - 1), (x + DIAGONAL) - x
    # For each of three rows: its pixels with a rim, and its values to the left and right of each.
    rows, lefts, rights = np.zeros((3, width + 2)), np.zeros((3, width)), np.zeros((3, width))
    counts, codes = np.zeros(256, np.int64), np.empty(width, uint8)
    for y in range(-1, height):
        up, level, down = (y + 2) % 3, (y + 3) % 3, (y + 1) % 3
        below, left, right = rows[down], lefts[down], rights[down]
        for x in range(width):
            below[x + 1] = grey[y + 1, x] if y + 1 < height else 0
        for x in range(width):
            left[x] = _between(below[x], below[x + 1], to_left[x])
            right[x] = _between(below[x + 1], below[x + 2], to_right[x])
        if y < 0:
            continue
        above, here = rows[up], rows[level]
        upward, downward = (y - DIAGONAL) - (y - 1), (y + DIAGONAL) - y
        for x in range(width):
            centre = here[x + 1]
            codes[x] = (
                (here[x + 2] >= centre)
                | (_between(rights[up, x], rights[level, x], upward) >= centre) << 1
                | (above[x + 1] >= centre) << 2
                | (_between(lefts[up, x], lefts[level, x], upward) >= centre) << 3
                | (here[x] >= centre) << 4
                | (_between(lefts[level, x], left[x], downward) >= centre) << 5
                | (below[x + 1] >= centre) << 6
                | (_between(rights[level, x], right[x], downward) >= centre) << 7
            )
        for x in range(width):
            counts[codes[x]] += 1
    return counts


@kernel
def _between(first: float64, second: float64, share: float64) -> float64:
    return (1 - share) * first + share * second

"""Fixed textons: which of a pixel's eight neighbours are clearly lighter, or darker."""

import numpy as np
from numpy import int16, uint8

from . import kernel
from .maps import grey_map

NEIGHBORS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2))
N_SCALES = 3
THRESHOLDS = (5, 20)  # Grey levels: faint texture, and clear edges.


def _mirror_classes() -> np.ndarray:
    """Number the 256 patterns so that each shares its number with its mirror image."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    mirrored = np.packbits(bits[:, [NEIGHBORS.index((y, 2 - x)) for y, x in NEIGHBORS]], axis=1)
    return np.unique(np.minimum(np.arange(256), mirrored[:, 0]), return_inverse=True)[1]


CLASSES = _mirror_classes()
N_CLASSES = int(CLASSES.max()) + 1
N_FIXED = N_SCALES * len(THRESHOLDS) * 2 * N_CLASSES


@kernel
def fixed_textons(rgb: np.ndarray) -> np.ndarray:
    """Return the roots of the patterns' frequencies."""
    frequencies = np.zeros((N_SCALES, len(THRESHOLDS), 2, N_CLASSES), np.float32)
    grey = grey_map(rgb)
    for scale in range(N_SCALES):
        share = 1 / ((grey.shape[0] - 2) * (grey.shape[1] - 2))
        for t, threshold in enumerate(THRESHOLDS):
            counts = count_patterns(grey, threshold)
            for sign in range(2):
                for code in range(256):
                    frequencies[scale, t, sign, CLASSES[code]] += counts[sign, code] * share
        grey = halve_grey(grey)
    return np.sqrt(frequencies).ravel()


@kernel
def count_patterns(grey: np.ndarray, threshold: int) -> np.ndarray:
    """Count the 256 patterns of neighbours lighter by over ``threshold``, and of darker ones.

    The first of NEIGHBORS is the highest bit. Pixels on the border have no pattern.
    """
    height, width = grey.shape
    above, row, below = grey.ravel(), grey.ravel()[width:], grey.ravel()[2 * width :]
    # One long loop over the flat image vectorises best. Squares that wrap round are not counted.
    codes, margin = np.empty((2, (height - 2) * width), np.uint16), int16(threshold)
    for i in range(codes.shape[1] - 2):
        lighter = darker = uint8(0)
        high, low = int16(row[i + 1] + margin), int16(row[i + 1] - margin)
        upper, lower = (
            (above[i], above[i + 1], above[i + 2]),
            (below[i], below[i + 1], below[i + 2]),
        )
        for neighbor in (*upper, row[i], row[i + 2], *lower):
            lighter = uint8(2 * lighter + (int16(neighbor) > high))
            darker = uint8(2 * darker + (int16(neighbor) < low))
        codes[0, i], codes[1, i] = lighter, darker
    counts, grid = np.zeros((2, 256), np.int32), codes.reshape(2, height - 2, width)
    for y in range(height - 2):
        for x in range(width - 2):
            counts[0, grid[0, y, x]] += 1
            counts[1, grid[1, y, x]] += 1
    return counts


@kernel
def halve_grey(grey: np.ndarray) -> np.ndarray:
    halved = np.empty((grey.shape[0] // 2, grey.shape[1] // 2), uint8)
    for y in range(len(halved)):
        upper, lower = grey[2 * y], grey[2 * y + 1]
        for x in range(halved.shape[1]):
            halved[y, x] = (
                upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2
            ) >> 2
    return halved

"""Resamples a part of an image to opponent colours, with a limit on how fine its detail may be."""

import numpy as np
from numpy import float32

from . import kernel, summing_kernel

LOBES, STEPS = 3, 256  # Of the Lanczos filter, and of its table in each lobe.
_OFFSETS = np.arange(LOBES * STEPS + 1) / STEPS
LANCZOS = (np.sinc(_OFFSETS) * np.sinc(_OFFSETS / LOBES)).astype(float32)

Taps = tuple[np.ndarray, np.ndarray]


@kernel
def lanczos_taps(start: float, stop: float, n_out: int, widening: float) -> Taps:
    """Return the first source pixel of each output pixel, and the weights from there on.

    The filter is ``widening`` times as wide as the new size needs. It reads nothing outside
    the range.
    """
    step = (stop - start) / n_out
    width, low, high = max(step * widening, 1.0), int(start), int(np.ceil(stop))
    n_taps = min(int(2 * LOBES * width) + 1, high - low)
    firsts, weights = np.empty(n_out, np.int64), np.empty((n_out, n_taps), float32)
    for i in range(n_out):
        centre = start + (i + 0.5) * step - 0.5
        firsts[i] = max(min(int(np.ceil(centre - LOBES * width)), high - n_taps), low)
        total = float32(0)
        for tap in range(n_taps):
            offset = abs(firsts[i] + tap - centre) * (STEPS / width)
            weights[i, tap] = LANCZOS[min(int(offset + 0.5), LOBES * STEPS)]
            total += weights[i, tap]
        for tap in range(n_taps):
            weights[i, tap] /= total
    return firsts, weights


@kernel
def opponent_planes(rgb: np.ndarray, down: Taps, across: Taps) -> np.ndarray:
    """Return luma (centred on 0, so that its powers stay precise), red-green and yellow-blue."""
    height, width = len(down[0]), len(across[0])
    rows = _mix_rows(rgb.reshape(len(rgb), -1), down)
    # Once it is transposed, the second pass too runs along memory.
    columns = np.empty((rgb.shape[1], 3 * height), float32)
    for x in range(rgb.shape[1]):
        for channel in range(3):
            for y in range(height):
                columns[x, np.uint64(channel * height + y)] = rows[y, np.uint64(3 * x + channel)]
    columns = _mix_rows(columns, across)
    planes = np.empty((3, height, width), float32)
    for y in range(height):
        red, green, blue = np.uint64(y), np.uint64(height + y), np.uint64(2 * height + y)
        for x in range(width):
            r, g, b = columns[x, red], columns[x, green], columns[x, blue]
            planes[0, y, x] = (r + g + g + b) * float32(0.25) - float32(128)
            planes[1, y, x] = (r - g) * float32(0.5)
            planes[2, y, x] = (r + g - b - b) * float32(0.25)
    return planes


@summing_kernel
def _mix_rows(rows: np.ndarray, taps: Taps) -> np.ndarray:
    firsts, weights = taps
    mixed = np.zeros((len(firsts), rows.shape[1]), float32)
    for i in range(len(firsts)):
        first = np.uint64(firsts[i])
        for pair in range(weights.shape[1] // 2):
            upper, lower = first + np.uint64(2 * pair), first + np.uint64(2 * pair + 1)
            a, b = weights[i, 2 * pair], weights[i, 2 * pair + 1]
            for x in range(rows.shape[1]):
                mixed[i, x] += a * float32(rows[upper, x]) + b * float32(rows[lower, x])
        if weights.shape[1] % 2:
            last, weight = first + np.uint64(weights.shape[1] - 1), weights[i, -1]
            for x in range(rows.shape[1]):
                mixed[i, x] += weight * float32(rows[last, x])
    return mixed


@kernel
def blur(plane: np.ndarray) -> None:
    """Apply (1, 0, 2, 0, 1) / 4 down and across, in place, repeating the outermost pixels."""
    height, width = plane.shape
    padded = np.empty((height, width + 4), float32)
    for y in range(height):
        above, row, below = plane[max(y - 2, 0)], plane[y], plane[min(y + 2, height - 1)]
        for x in range(width):
            padded[y, x + 2] = above[x] + row[x] + row[x] + below[x]
        padded[y, 0] = padded[y, 1] = padded[y, 2]
        padded[y, -1] = padded[y, -2] = padded[y, -3]
    for y in range(height):
        for x in range(width):
            middle = padded[y, x + 2]
            plane[y, x] = (padded[y, x] + middle + middle + padded[y, x + 4]) * float32(1 / 16)

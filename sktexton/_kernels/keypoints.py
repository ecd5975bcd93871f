"""Finds blobs across scales, as extrema of a difference of Gaussians, as SIFT does."""

import numpy as np
from numpy import float32

from . import kernel, summing_kernel

# These were set on simulated changes of Wang and Batik300 pictures.
N_LEVELS = 3  # The scales in an octave.
SIGMA = 1.4  # The blur of each octave's first level.
MIN_CONTRAST = float32(0.7)  # The weakest extremum that is a keypoint, in grey levels.
EDGE_RATIO = 12.0  # A blob that is this much more curved one way than the other is an edge.
MARGIN = 3  # Pixels at the edge, where no keypoint is sought.


@kernel
def octave(first: np.ndarray, blurred_by: float) -> np.ndarray:
    """Return the levels of one octave. Every second pixel of level N_LEVELS starts the next."""
    levels = np.empty((N_LEVELS + 3, *first.shape), float32)
    gaussian(first, np.sqrt(max(SIGMA**2 - blurred_by**2, 0.01)), levels[0])
    for level in range(N_LEVELS + 2):
        sigma = SIGMA * 2 ** (level / N_LEVELS) * np.sqrt(2 ** (2 / N_LEVELS) - 1)
        gaussian(levels[level], sigma, levels[level + 1])
    return levels


@summing_kernel
def gaussian(image: np.ndarray, sigma: float, out: np.ndarray) -> None:
    """Blur out to at least 2.5 sigmas, repeating the outermost pixels."""
    height, width = image.shape
    radius = 4 * int(np.ceil(2.5 * sigma / 4))  # Four taps a side go into each pass over a row.
    weights, total = np.empty(radius + 1, float32), -1.0
    for k in range(radius + 1):
        weights[k] = np.exp(-0.5 * (k / sigma) ** 2)
        total += 2 * weights[k]
    for k in range(radius + 1):
        weights[k] /= total
    padded, last = np.empty(width + 2 * radius, float32), height - 1
    line = padded[radius : radius + width]
    for y in range(height):
        _scale(image[y], weights[0], line)
        for k in range(1, radius, 4):
            up = (
                image[max(y - k, 0)],
                image[max(y - k - 1, 0)],
                image[max(y - k - 2, 0)],
                image[max(y - k - 3, 0)],
            )
            down = (
                image[min(y + k, last)],
                image[min(y + k + 1, last)],
                image[min(y + k + 2, last)],
                image[min(y + k + 3, last)],
            )
            a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for x in range(width):
                near = a * (up[0][x] + down[0][x]) + b * (up[1][x] + down[1][x])
                line[x] += near + c * (up[2][x] + down[2][x]) + d * (up[3][x] + down[3][x])
        for k in range(radius):
            padded[k], padded[radius + width + k] = line[0], line[-1]
        row = out[y]
        _scale(line, weights[0], row)
        for k in range(1, radius, 4):
            left, right = padded[radius - k - 3 :], padded[radius + k :]
            a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for x in range(width):
                near = a * (left[x + 3] + right[x]) + b * (left[x + 2] + right[x + 1])
                row[x] += near + c * (left[x + 1] + right[x + 2]) + d * (left[x] + right[x + 3])


@summing_kernel
def _scale(row: np.ndarray, weight: float32, out: np.ndarray) -> None:
    for x in range(len(row)):
        out[x] = weight * row[x]


@kernel
def find_blobs(levels: np.ndarray) -> np.ndarray:
    """Return rows of x, y, level and strength, each refined to a fraction of a step."""
    _, height, width = levels.shape
    # Only the last four rows of the difference of Gaussians are kept, so they stay in the cache.
    dog = np.empty((N_LEVELS + 2, 4, width), float32)
    blobs, n = np.empty((height * width // 16 + 1, 4), float32), np.int64(0)
    eights = np.zeros(width // 8 + 1, np.uint64)  # Each holds eight flags, which are mostly all 0.
    is_peak = eights.view(np.uint8)
    for y in range(MARGIN - 2, height - MARGIN):
        for level in range(N_LEVELS + 2):
            difference = dog[level, (y + 1) % 4]
            finer, coarser = levels[level, y + 1], levels[level + 1, y + 1]
            for x in range(width):
                difference[x] = coarser[x] - finer[x]
        for level in range(1, N_LEVELS + 1 if y >= MARGIN else 0):
            # Few pixels beat their six nearest neighbours, and that test vectorises.
            row, finer, coarser = dog[level, y % 4], dog[level - 1, y % 4], dog[level + 1, y % 4]
            above, below = dog[level, (y - 1) % 4], dog[level, (y + 1) % 4]
            for x in range(width - 2):
                a, b, c, d = above[x + 1], below[x + 1], row[x], row[x + 2]
                e, f = finer[x + 1], coarser[x + 1]
                high = max(max(max(a, b), max(c, d)), max(max(e, f), MIN_CONTRAST))
                low = min(min(min(a, b), min(c, d)), min(min(e, f), -MIN_CONTRAST))
                is_peak[x + 1] = (row[x + 1] >= high) | (row[x + 1] <= low)
            for eight in range(len(eights)):
                for x in range(8 * eight, 8 * eight + 8 if eights[eight] else 0):
                    if is_peak[x] and MARGIN <= x < width - MARGIN and n < len(blobs):
                        n += _refine(dog, level, y, x, blobs, n)
    return blobs[:n]


@kernel
def _refine(dog: np.ndarray, level: int, y: int, x: int, blobs: np.ndarray, n: int) -> bool:
    """Write blob n, unless a neighbour in space or scale beats this pixel, or it is an edge."""
    up, here, down = (y - 1) % 4, y % 4, (y + 1) % 4
    centre = dog[level, here, x]
    for other in (level - 1, level + 1, level):
        for row in (up, here, down):
            for column in range(x - 1, x + 2):
                if (dog[other, row, column] - centre) * centre > 0:
                    return False
    # The Hessian tells an edge from a blob, and one Newton step finds the centre.
    west, east = dog[level, here, x - 1], dog[level, here, x + 1]
    north, south = dog[level, up, x], dog[level, down, x]
    xx, yy = west + east - 2 * centre, north + south - 2 * centre
    falling = dog[level, down, x + 1] + dog[level, up, x - 1]
    xy = (falling - dog[level, down, x - 1] - dog[level, up, x + 1]) / 4
    determinant = xx * yy - xy * xy
    if (xx + yy) ** 2 * EDGE_RATIO >= (EDGE_RATIO + 1) ** 2 * determinant:
        return False
    dx, dy = (east - west) / 2, (south - north) / 2
    finer, coarser = dog[level - 1, here, x], dog[level + 1, here, x]
    curvature = finer + coarser - 2 * centre
    blobs[n, 0] = x + min(max((xy * dy - yy * dx) / determinant, -1), 1)
    blobs[n, 1] = y + min(max((xy * dx - xx * dy) / determinant, -1), 1)
    blobs[n, 2] = level + ((finer - coarser) / (2 * curvature) if curvature else 0)
    blobs[n, 3] = abs(centre)
    return True

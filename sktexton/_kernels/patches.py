"""Gives each blob the orientation of its main gradient, and a RootSIFT descriptor."""

import numpy as np
from numpy import float32

from . import kernel, summing_kernel
from .keypoints import N_LEVELS, SIGMA
from .warping import RUN, interpolate

SIDE = 18  # Of a patch, in samples. The inner 16 have gradients.
# The distance between samples, in units of the blob's sigma: for its orientation, and for its
# descriptor. They were set on simulated changes of Wang and Batik300 pictures.
ORIENTATION_STEP = 0.5
PATCH_STEP = 0.7
N_ANGLES = 32  # The bins of the histogram of orientations.
SECOND_PEAK = 0.8  # As in SIFT, a second peak of this share of the first gives another point.
N_VALUES = 4 * 4 * 8  # Cells each way, and directions in each.

_OFFSETS = np.arange(16) - 7.5
# The share of each row of samples in each row of cells, fading towards the rim.
_BILINEAR = np.maximum(1 - abs(_OFFSETS / 4 - np.arange(-1.5, 2)[:, None]), 0)
CELLS = (_BILINEAR * np.exp(-(_OFFSETS**2) / 128)).astype(float32)
FIRSTS = np.array([0, 2, 6, 8])  # Each cell has a share in only eight rows, from this one on.
WEIGHTS = np.array([CELLS[cell, first : first + 8] for cell, first in enumerate(FIRSTS)])
# Only long loops are vectorised, so gradients are taken along all of the inner 16 rows. Those in
# the two columns that wrap around are given no weight.
N_SLOPES = 16 * SIDE
# The Gaussian that weighs each sample's vote for an orientation.
_WINDOW = np.exp(-(_OFFSETS**2 + _OFFSETS[:, None] ** 2) / 2 / 3.2**2)
WINDOW = np.pad(_WINDOW, [(0, 0), (1, 1)]).astype(float32).ravel()
ROWS, COLUMNS = np.indices((SIDE, SIDE), float32).reshape(2, -1) - float32((SIDE - 1) / 2)


@kernel
def describe_blobs(
    levels: np.ndarray, blobs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the blob, the angle and the descriptor of each point. A blob may give two points."""
    owners, angles = np.empty(2 * len(blobs), np.int64), np.empty(2 * len(blobs), float32)
    values = np.zeros((2 * len(blobs), N_VALUES), float32)
    patch, work, n = np.empty(SIDE * SIDE, float32), np.empty(8 * RUN, float32), 0
    for i in range(len(blobs)):
        x, y, level = blobs[i, 0], blobs[i, 1], blobs[i, 2]
        image, sigma = levels[int(level + 0.5)], SIGMA * 2 ** (level / N_LEVELS)
        sample(image, x, y, ORIENTATION_STEP * sigma, 0.0, work, patch)
        n_peaks, best, second = orientations(patch, work)
        for peak in range(n_peaks):
            angle = second if peak else best
            sample(image, x, y, PATCH_STEP * sigma, angle, work, patch)
            gradient_histograms(patch, work, values[n])
            owners[n], angles[n] = i, angle
            n += 1
    return owners[:n], angles[:n], values[:n]


@summing_kernel
def sample(
    image: np.ndarray,
    x: float,
    y: float,
    step: float,
    angle: float,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a flat square around (x, y) whose rows run along ``angle``. ``work`` is scratch."""
    along, across = float32(step * np.cos(angle)), float32(step * np.sin(angle))
    for i in range(SIDE * SIDE):
        work[i] = float32(x) + COLUMNS[i] * along - ROWS[i] * across
        work[RUN + i] = float32(y) + COLUMNS[i] * across + ROWS[i] * along
    interpolate(image, work, out)


@kernel
def orientations(patch: np.ndarray, work: np.ndarray) -> tuple[int, float, float]:
    """Count the commonest directions of the gradients, from 0 to 2, and return two angles."""
    counts, smooth = work[2 * N_SLOPES :], work[3 * N_SLOPES :]
    for i in range(N_SLOPES):
        dx, dy = patch[SIDE + i + 1] - patch[SIDE + i - 1], patch[2 * SIDE + i] - patch[i]
        work[i] = np.sqrt(dx * dx + dy * dy) * WINDOW[i]
        # An arctangent in eighths of a turn, good to a quarter of a degree.
        ratio = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + float32(1e-9))
        turn = ratio + float32(0.3476) * ratio * (float32(1) - ratio)
        turn = float32(2) - turn if abs(dy) > abs(dx) else turn
        turn = float32(4) - turn if dx < 0 else turn
        work[N_SLOPES + i] = (float32(8) - turn if dy < 0 else turn) * float32(N_ANGLES / 8)
        counts[i] = 0
    # Neighbours often share a bin. In four histograms, they need not wait for each other.
    for i in range(N_SLOPES):
        lower, start = np.int32(work[N_SLOPES + i]), N_ANGLES * (i % 4)
        share = work[i] * (work[N_SLOPES + i] - float32(lower))
        counts[np.uint64(start + lower % N_ANGLES)] += work[i] - share
        counts[np.uint64(start + (lower + 1) % N_ANGLES)] += share
    for i in range(N_ANGLES):
        counts[i] += counts[N_ANGLES + i] + counts[2 * N_ANGLES + i] + counts[3 * N_ANGLES + i]
    for i in range(N_ANGLES):
        near = counts[(i - 1) % N_ANGLES] + counts[(i + 1) % N_ANGLES]
        far = counts[(i - 2) % N_ANGLES] + counts[(i + 2) % N_ANGLES]
        smooth[i] = float32(6) * counts[i] + float32(4) * near + far
    best, second = (0.0, 0.0), (0.0, 0.0)  # The height and the angle of a peak.
    for i in range(N_ANGLES):
        before, after = smooth[(i - 1) % N_ANGLES], smooth[(i + 1) % N_ANGLES]
        here = np.float64(smooth[i])
        if here > before and here >= after and here > second[0]:
            place = i + (before - after) / (2 * (before + after - 2 * here))
            peak = here, place * (2 * np.pi / N_ANGLES)
            best, second = (peak, best) if here > best[0] else (best, peak)
    return (1 + (second[0] >= SECOND_PEAK * best[0])) * (best[0] > 0), best[1], second[1]


@summing_kernel
def gradient_histograms(patch: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Write the roots of the gradients' shares, by row of cells, direction and column of cells."""
    zero, root_2, n = float32(0), float32(2**0.5), N_SLOPES
    for i in range(n):
        dx, dy = patch[SIDE + i + 1] - patch[SIDE + i - 1], patch[2 * SIDE + i] - patch[i]
        work[8 * i], work[8 * i + 1] = max(dx - abs(dy), zero), max(min(dx, dy), zero) * root_2
        work[8 * i + 2], work[8 * i + 3] = max(dy - abs(dx), zero), max(min(-dx, dy), zero) * root_2
        work[8 * i + 4], work[8 * i + 5] = (
            max(-dx - abs(dy), zero),
            max(min(-dx, -dy), zero) * root_2,
        )
        work[8 * i + 6], work[8 * i + 7] = (
            max(-dy - abs(dx), zero),
            max(min(dx, -dy), zero) * root_2,
        )
    line, total = work[8 * n :], float32(1e-9)
    for row in range(4):
        for i in range(8 * 16):
            value = zero
            for y in range(8):
                value += WEIGHTS[row, y] * work[np.uint64(8 * SIDE * (FIRSTS[row] + y) + 8 + i)]
            line[i] = value
        for column in range(4):
            for direction in range(8):
                value = zero
                for x in range(8):
                    value += (
                        WEIGHTS[column, x] * line[np.uint64(8 * (FIRSTS[column] + x) + direction)]
                    )
                out[32 * row + 4 * direction + column] = value
                total += value
    for i in range(N_VALUES):
        out[i] = np.sqrt(out[i] / total)

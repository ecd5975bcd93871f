"""Describes each window of 2x2 cells, and sums the windows by their nearest learned texton."""

import numpy as np
from numpy import float32

from . import kernel, summing_kernel
from .responses import (
    LUMA,
    LUMA_2,
    LUMA_3,
    N_CHANGES,
    N_RESPONSES,
    QUARTER,
    RED_GREEN,
    ROOT_SLOPE,
    SQUARED_SLOPE,
    ZERO,
)

# A window has a feature for each response, then these.
CONTRAST, HEIGHT, OFF_CENTRE = range(N_RESPONSES, N_RESPONSES + 3)
N_FEATURES = N_RESPONSES + 3
ROW = N_FEATURES + 1  # The features, then a 1.
N_TEXTONS = 96
TILE = 256  # Windows at a time, so that their scores stay in a fast cache.
NOISE = float32(6)  # A gradient, in grey levels, below which a window counts as nearly flat.
FEW_WINDOWS = float32(4)  # A texton with this many windows counts half.
MIRRORED_GRADIENTS = ((0, 4), (1, 3), (7, 5))  # Each rightward direction, and its mirror image.


@kernel
def window_features(cells: np.ndarray) -> np.ndarray:
    """Return the features of each window, of shape (rows - 1, columns - 1, N_FEATURES)."""
    _, n_rows, n_columns = cells.shape
    features = np.empty(((n_rows - 1) * n_columns, N_FEATURES), float32)
    tile = np.zeros((N_FEATURES, TILE), float32)
    for start in range(0, len(features) - 1, TILE):
        for i in range(_describe_tile(cells, start, tile.ravel())):
            for f in range(N_FEATURES):
                features[start + i, f] = tile[f, i]
    return features.reshape(n_rows - 1, n_columns, N_FEATURES)[:, :-1]


@kernel
def sum_by_texton(cells: np.ndarray, scoring: np.ndarray) -> np.ndarray:
    """Give each window to the row of ``scoring`` that scores it highest, and sum its features.

    Features are followed by a 1, so the last column of ``scoring`` is an offset, and the last
    column of the result is a count.
    """
    _, n_rows, n_columns = cells.shape
    sums = np.zeros((N_TEXTONS + 1, ROW), float32)
    tile, scores = _aligned(ROW * TILE), _aligned(N_TEXTONS * TILE)
    tile[:] = 1
    nearest = np.empty(TILE, np.uint32)
    for start in range(0, (n_rows - 1) * n_columns - 1, TILE):
        n = _describe_tile(cells, start, tile)
        np.dot(scoring, tile.reshape(ROW, TILE), scores.reshape(N_TEXTONS, TILE))
        _argmax(scores, nearest)
        # Windows that wrap round from the last column go to a spare row.
        nearest[n_columns - 1 - start % n_columns :: n_columns] = N_TEXTONS
        for i in range(n):
            texton = nearest[i]
            for f in range(ROW):
                sums[texton, f] += tile[f * TILE + i]
    return sums[:-1]


@kernel
def _aligned(n: int) -> np.ndarray:
    """Start an array on a cache line. BLAS takes half as long again on one that straddles them."""
    buffer = np.empty(n + 16, float32)
    skip = 16 - np.int64(buffer.ctypes.data) % 64 // 4
    return buffer[skip : skip + n]


@kernel
def _argmax(scores: np.ndarray, nearest: np.ndarray) -> None:
    """Find each window's best texton. Eight at a time keep the running best in registers."""
    best = np.full(TILE, -np.inf, float32)
    nearest[:] = 0
    for group in range(N_TEXTONS // 8):
        for i in range(TILE):
            top, winner = best[i], nearest[i]
            for member in range(8):
                score = scores[(8 * group + member) * TILE + i]
                winner = np.uint32(8 * group + member) if score > top else winner
                top = max(top, score)
            best[i], nearest[i] = top, winner


@kernel
def _describe_tile(cells: np.ndarray, start: int, out: np.ndarray) -> int:
    """Write up to TILE windows in reading order, a feature after a feature; return how many."""
    _, n_rows, n_columns = cells.shape
    n = min(TILE, (n_rows - 1) * n_columns - 1 - start)
    upper = cells.ravel()[start:]
    lower = upper[n_columns:]
    for plane in range(N_RESPONSES):
        for i in range(n):
            left = np.uint64(plane * n_rows * n_columns + i)
            right = left + np.uint64(1)
            total = upper[left] + lower[left] + (upper[right] + lower[right])
            out[plane * TILE + i] = total * QUARTER
    _face_right(out)
    _normalize(out, n)
    row, column = divmod(start, n_columns)
    for i in range(n):
        out[HEIGHT * TILE + i] = (row + 1) * (0.5 / n_rows)
        out[OFF_CENTRE * TILE + i] = abs(column + 1 - n_columns / 2) * (0.5 / n_columns)
        row, column = (row + 1, 0) if column + 1 == n_columns else (row, column + 1)
    return n


@kernel
def _face_right(out: np.ndarray) -> None:
    """Mirror the windows that get darker to the right, so that left and right look alike."""
    for i in range(TILE):
        rightward = ZERO
        for right, left in MIRRORED_GRADIENTS:
            rightward += out[right * TILE + i] - out[left * TILE + i]
        for right, left in MIRRORED_GRADIENTS:
            a, b = out[right * TILE + i], out[left * TILE + i]
            out[right * TILE + i], out[left * TILE + i] = (b, a) if rightward < 0 else (a, b)


@kernel
def _normalize(out: np.ndarray, n: int) -> None:
    """Turn mean responses into features of about unit range that depend little on contrast."""
    for i in range(n):
        gradient = NOISE
        for direction in range(8):
            gradient += out[direction * TILE + i]
        gain = float32(1) / gradient
        for plane in range(N_CHANGES):
            out[plane * TILE + i] = np.sqrt(out[plane * TILE + i] * gain)
        root_gain = np.sqrt(gain)
        out[CONTRAST * TILE + i] = float32(2) * np.sqrt(root_gain)
        # Together these two tell one strong edge from many weak ones.
        out[ROOT_SLOPE * TILE + i] *= float32(2) * root_gain
        out[SQUARED_SLOPE * TILE + i] = np.sqrt(out[SQUARED_SLOPE * TILE + i]) * gain

        mean = out[LUMA * TILE + i]
        variance = max(out[LUMA_2 * TILE + i] - mean * mean, ZERO)
        skew = out[LUMA_3 * TILE + i] - mean * (float32(3) * variance + mean * mean)
        spread = np.sqrt(variance + float32(16))
        out[LUMA * TILE + i] = mean * float32(1 / 128)
        out[LUMA_2 * TILE + i] = np.sqrt(np.sqrt(variance) * gain)
        out[LUMA_3 * TILE + i] = skew / (float32(2) * (abs(skew) + spread * spread * spread))
        for plane in range(RED_GREEN, RED_GREEN + 2):
            out[plane * TILE + i] /= abs(out[plane * TILE + i]) + float32(20)


@summing_kernel
def residuals(sums: np.ndarray, whitening: np.ndarray, textons: np.ndarray) -> np.ndarray:
    """Return the direction in which each texton's windows differ from it, once whitened."""
    directions = np.dot(np.ascontiguousarray(sums[:, :N_FEATURES]), whitening)
    for texton in range(len(textons)):
        direction, count, squares = directions[texton], sums[texton, N_FEATURES], float32(1e-6)
        for f in range(N_FEATURES):
            difference = direction[f] - count * textons[texton, f]
            # A power of 3/4, and then unit length, keep a large plain area from drowning the rest.
            direction[f] = difference / np.sqrt(np.sqrt(abs(difference) + float32(1e-6)))
            squares += direction[f] * direction[f]
        trust = count / (count + FEW_WINDOWS)
        for f in range(N_FEATURES):
            direction[f] *= trust / np.sqrt(squares)
    return directions.ravel()

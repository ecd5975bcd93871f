"""Statistics of the co-occurrence matrices of an 8-bit map."""

import numpy as np
from numpy import uint16, uint32, uint64

from . import kernel

OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))
LEVELS = 256
RUN = 16  # Most of a matrix is empty, and is passed over this many cells at a time.

# Nearly all cells hold a small count, and a look-up is several times cheaper than a logarithm.
_N_LOG_N = np.arange(1024) * np.log2(np.maximum(np.arange(1024), 1))


@kernel
def _n_log_n(count: int) -> float:
    return _N_LOG_N[uint64(count)] if count < len(_N_LOG_N) else count * np.log2(count)


@kernel
def _entropy(counts: np.ndarray) -> float:
    """Return the entropy of a histogram, in bits."""
    total = counts.sum()
    n_log_n = 0.0
    for count in counts:
        n_log_n += _n_log_n(count)
    return (_n_log_n(total) - n_log_n) / total


@kernel
def _count_pairs(levels: np.ndarray, offsets: tuple[tuple[int, int], ...]) -> np.ndarray:
    """Return a flat matrix of (pixel, neighbour) counts for each offset.

    In a plain area each addition waits for the last, and several matrices at once hide that wait.
    In a busy one, a single matrix fits the cache better.
    """
    height, width = levels.shape
    # Pairs that leave the image go to a spare cell. More keep the matrices from lying a power of
    # two apart and competing for one place in the cache.
    matrices = np.zeros((len(offsets), LEVELS * LEVELS + 80), uint32)
    cells = np.full((len(offsets), width), LEVELS * LEVELS, uint32)
    for y in range(height):
        for offset, (down, right) in enumerate(offsets):
            if y + down == height:
                cells[offset] = LEVELS * LEVELS
                continue
            row, neighbors = levels[y, max(-right, 0) :], levels[y + down, max(right, 0) :]
            for x in range(width - abs(right)):
                cells[offset, x] = LEVELS * row[x] + neighbors[x]
        for x in range(width):
            for offset in range(len(offsets)):
                matrices[offset, cells[offset, x]] += 1
    return matrices


@kernel
def _occupied_cells(matrix: np.ndarray) -> np.ndarray:
    cells = np.empty(len(matrix) + 1, uint16)
    n_occupied = uint64(0)
    for run in range(LEVELS * LEVELS // RUN):
        bits = uint32(0)
        for j in range(RUN):
            bits = uint32(bits | matrix[RUN * run + j])
        if bits:
            for j in range(RUN):
                cells[n_occupied] = RUN * run + j
                n_occupied += uint64(matrix[RUN * run + j] != 0)
    return cells[:n_occupied]


@kernel
def glcm_features(grey: np.ndarray) -> np.ndarray:
    """Return energy, contrast, correlation and entropy, each at the four offsets."""
    features = np.empty((4, len(OFFSETS)))
    for column, offset in enumerate(OFFSETS):
        matrix = _count_pairs(grey, (offset,))[0]
        n = squares = sum_i = sum_j = sum_ii = sum_jj = sum_ij = 0
        n_log_n = 0.0
        for cell in _occupied_cells(matrix):
            # Levels are taken from the first pixel's, so that a flat image has no variance at all.
            i, j = np.int64(cell >> 8) - grey[0, 0], np.int64(cell & 255) - grey[0, 0]
            count = np.int64(matrix[cell])
            n += count
            squares += count * count
            n_log_n += _n_log_n(count)
            sum_i += count * i
            sum_j += count * j
            sum_ii += count * i * i
            sum_jj += count * j * j
            sum_ij += count * i * j
        mean_i, mean_j = sum_i / n, sum_j / n
        variances = (sum_ii / n - mean_i**2) * (sum_jj / n - mean_j**2)
        covariance = sum_ij / n - mean_i * mean_j
        features[0, column] = np.sqrt(squares) / n
        features[1, column] = (sum_ii + sum_jj - 2 * sum_ij) / n
        features[2, column] = covariance / np.sqrt(variances) if variances > 0 else 1.0
        features[3, column] = (_n_log_n(n) - n_log_n) / n
    return features.ravel()


@kernel
def haralick_features(levels: np.ndarray) -> np.ndarray:
    """Return Haralick's 13 features of the symmetric matrix, averaged over the four offsets."""
    features = np.zeros(13)
    for matrix in _count_pairs(levels, OFFSETS):
        features += _symmetric_features(matrix)
    return features / len(OFFSETS)


@kernel
def _moments(counts: np.ndarray) -> tuple[float, float]:
    """Return the mean and the variance of the values that a histogram counts."""
    values, total = np.arange(len(counts)), counts.sum()
    mean = (values * counts).sum() / total
    return mean, ((values - mean) ** 2 * counts).sum() / total


@kernel
def _symmetric_features(matrix: np.ndarray) -> np.ndarray:
    """Return Haralick's features of a flat matrix plus its transpose."""
    margin, differences = np.zeros(LEVELS, np.int64), np.zeros(LEVELS, np.int64)
    sums = np.zeros(2 * LEVELS, np.int64)
    squares = n_log_n = 0.0
    for cell in _occupied_cells(matrix):
        i, j = np.int64(cell >> 8), np.int64(cell & 255)
        count, opposite = np.int64(matrix[cell]), np.int64(matrix[LEVELS * j + i])
        margin[i] += count
        margin[j] += count
        sums[i + j] += 2 * count
        differences[abs(i - j)] += 2 * count
        n_cells = 1 if opposite else 2  # An empty opposite cell gets no turn of its own.
        squares += n_cells * float(count + opposite) ** 2
        n_log_n += n_cells * _n_log_n(count + opposite)

    n, n_levels = margin.sum(), np.flatnonzero(margin)[-1] + 1
    gaps, p_gap = np.arange(n_levels), differences[:n_levels] / n
    contrast = (gaps**2 * p_gap).sum()
    variance = _moments(margin)[1]
    sum_average, sum_variance = _moments(sums)
    entropy, margin_entropy = (_n_log_n(n) - n_log_n) / n, _entropy(margin)
    information = max(2 * margin_entropy - entropy, 0.0)
    return np.array(
        [
            squares / n**2,
            contrast,
            1 - contrast / (2 * variance) if variance > 0 else 1.0,
            variance,
            (p_gap / (1 + gaps**2)).sum(),
            sum_average,
            sum_variance,
            _entropy(sums),
            entropy,
            p_gap.var(),  # Of the probabilities, not of the gaps: mahotas's convention.
            _entropy(differences),
            -information / margin_entropy if margin_entropy > 0 else 0.0,
            np.sqrt(1 - np.exp(-2 * information)),
        ]
    )

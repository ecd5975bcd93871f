"""The embedding's learned textons: k-means centres of small windows, at several sizes."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from .._kernels.responses import cell_responses, halve
from .._kernels.windows import N_FEATURES, N_TEXTONS, residuals, sum_by_texton, window_features

N_SIZES = 2  # Windows of 4x4 and 8x8 pixels, each overlapping the next by half.
N_LEARNED = N_TEXTONS * N_FEATURES  # For each size.


def _cells(rgb: np.ndarray) -> Iterator[np.ndarray]:
    yield (cells := cell_responses(rgb))
    for _ in range(N_SIZES - 1):
        yield (cells := halve(cells))


def sample_windows(rgb: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the features, for each size, at (y, x) places that run from 0 to 1."""
    grids = map(window_features, _cells(rgb))
    return np.stack([grid[tuple((places * grid.shape[:2]).astype(int).T)] for grid in grids])


def learn_textons(windows: np.ndarray, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Return a whitening matrix, and the centres of the whitened windows."""
    # A little noise keeps the covariance and the centres distinct, even for flat images.
    windows = windows + rng.normal(0, 0.01, windows.shape)
    variances, axes = np.linalg.eigh(np.cov(windows.T))
    whitening = axes / np.sqrt(variances + 0.005 * variances.max())
    k_means = KMeans(N_TEXTONS, n_init=1, max_iter=15, random_state=rng)
    with threadpool_limits(1, "openmp"):  # Its threads would add up in any order.
        k_means.fit((windows @ whitening).astype(np.float32))
    return np.ascontiguousarray(whitening, np.float32), k_means.cluster_centers_


def nearest_texton_scoring(whitening: np.ndarray, textons: np.ndarray) -> np.ndarray:
    """Fold whitening and distance into one matrix for each size: the nearest scores highest."""
    offsets = -0.5 * np.square(textons).sum(axis=2, keepdims=True)
    return np.concatenate([textons @ whitening.swapaxes(1, 2), offsets], axis=2)


def learned_textons(
    rgb: np.ndarray, scoring: np.ndarray, whitening: np.ndarray, textons: np.ndarray
) -> list[np.ndarray]:
    """Return N_LEARNED values for each size."""
    return [
        residuals(sum_by_texton(cells, scoring[size]), whitening[size], textons[size])
        for size, cells in enumerate(_cells(rgb))
    ]

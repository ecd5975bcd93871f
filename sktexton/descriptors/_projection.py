"""A projection, learned without labels, under which alike vectors fall together."""

import numpy as np
from scipy import linalg
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .._kernels.projection import project

N_AXES = 1024  # Principal axes to choose the projection within.
POWER = 0.25  # Of each axis's variance, to divide it by. Full whitening, 0.5, boosts noise.
SEARCH_AXES = 256  # The leading axes, in which neighbours are found.
SHRINKAGE = 0.1  # Of the scatter between alike rows, towards a sphere.
N_NEIGHBORS = 4
ROWS_A_NEIGHBOR = 50  # In a smaller collection, a row's neighbours need not be like it at all.
COPY_WEIGHT = 0.15  # Against the neighbours. More would trade precision for tolerance of blur.


def fit_projection(
    X: np.ndarray,
    originals: np.ndarray,
    n_components: int,
    n_neighbors: int,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mean and a matrix that play down the ways in which alike rows differ.

    The last ``len(originals)`` rows of X are altered copies of the rows at ``originals``. X is
    centred in place.
    """
    n_rows = len(X) - len(originals)
    # Counting the origin as one more row leaves a direction to a lone or repeated image.
    mean = X[:n_rows].sum(axis=0) / (n_rows + 1)
    X -= mean
    n_axes = min(max(N_AXES, n_components), *X.shape)
    _, lengths, axes = randomized_svd(X, n_axes, n_iter=2, transpose=False, random_state=rng)
    basis = axes.T / (lengths + 1e-3 * lengths[0] + 1e-12) ** (2 * POWER)
    rows = normalize(X @ basis).astype(np.float64)
    rows, copies = rows[:n_rows], rows[n_rows:]

    scatter = np.zeros((n_axes, n_axes))
    if n_neighbors := min(n_neighbors, n_rows // ROWS_A_NEIGHBOR):
        search = NearestNeighbors(n_neighbors=n_neighbors, algorithm="brute")
        for others in (
            search.fit(normalize(rows[:, :SEARCH_AXES])).kneighbors(return_distance=False).T
        ):
            scatter += _scatter(rows - rows[others]) / N_NEIGHBORS
    if len(originals):
        scatter += COPY_WEIGHT * _scatter(copies - rows[originals])
    floor = SHRINKAGE * np.trace(scatter) / n_axes + 1e-9
    scatter = (1 - SHRINKAGE) * scatter + floor * np.eye(n_axes)
    directions = linalg.eigh(_scatter(rows), scatter)[1][:, ::-1]
    matrix = basis @ directions[:, : min(n_components, n_rows)].astype(np.float32)
    return mean, np.ascontiguousarray(matrix / np.abs(matrix).max(), np.float32)


def _scatter(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / len(rows)


def unit_projection(X: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    vectors = project(X - mean, matrix)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)

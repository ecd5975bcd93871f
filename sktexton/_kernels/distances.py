"""Distances between two vectors, in double precision whatever the vectors' type."""

import numpy as np
from numpy import float64

from . import kernel, summing_kernel

# Numba does not cache a kernel that takes a function, so a metric is passed by number.
WEIGHTED_L1, MODIFIED_CANBERRA, COSINE, OTHER = range(4)


@summing_kernel
def weighted_l1(a: np.ndarray, b: np.ndarray, k: float) -> float:
    total = 0.0
    for i in range(len(a)):
        t, q = float64(a[i]), float64(b[i])
        total += abs(t - q) / (k + (abs(t) + abs(q)))
    return total


@summing_kernel
def _mean(a: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i]
    return total / len(a)


@summing_kernel
def modified_canberra(a: np.ndarray, b: np.ndarray) -> float:
    mean_a, mean_b, total = _mean(a), _mean(b), 0.0
    for i in range(len(a)):
        t, q = float64(a[i]), float64(b[i])
        total += 0.0 if t == q else abs(t - q) / (abs(t + mean_a) + abs(q + mean_b))
    return total


@summing_kernel
def cosine(a: np.ndarray, b: np.ndarray) -> float:
    """Return one minus the cosine. A zero vector is at 1 from everything."""
    ab = aa = bb = 0.0
    for i in range(len(a)):
        t, q = float64(a[i]), float64(b[i])
        ab, aa, bb = ab + t * q, aa + t * t, bb + q * q
    return max(1 - ab / np.sqrt(aa * bb), 0.0) if aa * bb > 0 else 1.0


@kernel
def distance(metric: int, a: np.ndarray, b: np.ndarray, k: float) -> float:
    if metric == WEIGHTED_L1:
        return weighted_l1(a, b, k)
    return modified_canberra(a, b) if metric == MODIFIED_CANBERRA else cosine(a, b)


@kernel
def pairwise(metric: int, queries: np.ndarray, stored: np.ndarray, k: float) -> np.ndarray:
    distances = np.empty((len(queries), len(stored)))
    for i in range(len(queries)):
        for j in range(len(stored)):
            distances[i, j] = distance(metric, queries[i], stored[j], k)
    return distances

"""A matrix product that does not depend on how images are batched."""

import numpy as np
from numpy import float32

from . import summing_kernel


@summing_kernel
def project(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return ``rows @ matrix``. Unlike BLAS, it rounds a row the same way in any batch."""
    product = np.zeros((len(rows), matrix.shape[1]), float32)
    n_groups = len(matrix) // 8
    for group in range(n_groups):
        m = matrix[8 * group :]
        for i in range(len(rows)):
            a, b, c, d, e, f, g, h = rows[i, 8 * group : 8 * group + 8]
            for j in range(matrix.shape[1]):
                first = a * m[0, j] + b * m[1, j] + c * m[2, j] + d * m[3, j]
                product[i, j] += first + e * m[4, j] + f * m[5, j] + g * m[6, j] + h * m[7, j]
    for rest in range(8 * n_groups, len(matrix)):
        for i in range(len(rows)):
            for j in range(matrix.shape[1]):
                product[i, j] += rows[i, rest] * matrix[rest, j]
    return product

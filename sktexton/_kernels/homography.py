"""Refines an affine map between two sets of keypoints to a homography, which follows perspective.

The method is iteratively reweighted least squares. Each round fits a correction by the direct
linear transform, and then weighs the pairs again by how well that explains them.
"""

import numpy as np

from . import kernel

# These were tuned on half of the Grocery Store cartons.
TOLERANCES = 7.0, 5.0, 3.5  # The pixels that an inlier may be off, in each round of refinement.
MAX_AXIS_ERROR = 0.3  # How far its first axis may be off, as a share of its squared length.
# Ridge penalties hold the homography to the affine map, so that few pairs cannot bend it to fit
# chance. Lengths are in units of PENALTY_PIXELS.
STRETCH_PENALTY = 0.01
PERSPECTIVE_PENALTY = 0.02
PENALTY_PIXELS = 100


@kernel
def refine(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, support: np.ndarray, affine: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the homography from frames a to frames b, and each pair's weight as its inlier.

    ``weights`` say how alike each pair's codes are, and ``support`` is its weight under ``affine``.
    """
    n_pairs = len(a)
    starts, sizes, full_weights = np.empty((n_pairs, 2)), np.empty(n_pairs), np.empty(n_pairs)
    for k in range(n_pairs):
        sizes[k], axis_error = b[k, 0, 0] ** 2 + b[k, 1, 0] ** 2, 0.0
        for i in range(2):
            starts[k, i] = affine[i, 0] * a[k, 0, 2] + affine[i, 1] * a[k, 1, 2] + affine[i, 2]
            axis_error += (affine[i, 0] * a[k, 0, 0] + affine[i, 1] * a[k, 1, 0] - b[k, i, 0]) ** 2
        full_weights[k] = weights[k] if axis_error < MAX_AXIS_ERROR * sizes[k] else 0.0

    current, m = support.copy(), np.zeros((3, 3))
    m[0, 0] = m[1, 1] = m[2, 2] = 1
    for tolerance in TOLERANCES:
        _fit_correction(starts, b, current, m)
        for k in range(n_pairs):
            x, y = starts[k, 0], starts[k, 1]
            depth, error = max(m[2, 0] * x + m[2, 1] * y + m[2, 2], 1e-3), 0.0
            for i in range(2):
                error += ((m[i, 0] * x + m[i, 1] * y + m[i, 2]) / depth - b[k, i, 2]) ** 2
            error /= tolerance**2 + sizes[k] / 4  # A large blob's centre is less exact.
            current[k] = full_weights[k] * max(1 - error, 0.0) ** 2  # Tukey's.
    return np.dot(m, affine), current


@kernel
def _fit_correction(starts: np.ndarray, b: np.ndarray, weights: np.ndarray, m: np.ndarray) -> None:
    """Fit ``m``, a homography near the identity, to take the starts to b, if any pair counts."""
    total = x0 = y0 = 0.0
    for k in range(len(b)):
        total += weights[k]
        x0, y0 = x0 + weights[k] * b[k, 0, 2], y0 + weights[k] * b[k, 1, 2]
    if total == 0:
        return
    x0, y0 = x0 / total, y0 / total

    # The normal equations for the eight entries' changes, with their right side as a ninth column.
    normal = np.zeros((8, 9))
    normal[0, 0] = normal[1, 1] = normal[3, 3] = normal[4, 4] = STRETCH_PENALTY
    normal[6, 6] = normal[7, 7] = PERSPECTIVE_PENALTY
    for k in range(len(b)):
        if weights[k] > 0:
            x, y = (starts[k, 0] - x0) / PENALTY_PIXELS, (starts[k, 1] - y0) / PENALTY_PIXELS
            u, v = (b[k, 0, 2] - x0) / PENALTY_PIXELS, (b[k, 1, 2] - y0) / PENALTY_PIXELS
            for_u = x, y, 1.0, 0.0, 0.0, 0.0, -x * u, -y * u, u - x
            for_v = 0.0, 0.0, 0.0, x, y, 1.0, -x * v, -y * v, v - y
            for i in range(8):
                for j in range(9):
                    normal[i, j] += weights[k] * (for_u[i] * for_u[j] + for_v[i] * for_v[j])
    # Gauss-Jordan elimination needs no pivoting here, and compiles far sooner than LAPACK's call.
    for pivot in range(8):
        for i in range(8):
            factor = 0.0 if i == pivot else normal[i, pivot] / normal[pivot, pivot]
            for j in range(9):
                normal[i, j] -= factor * normal[pivot, j]
    for i in range(9):
        m[i // 3, i % 3] = (i % 4 == 0) + (normal[i, 8] / normal[i, i] if i < 8 else 0.0)

    # Go back from lengths about the centre to pixels: first on the way in, then on the way out.
    for i in range(3):
        m[i, 0], m[i, 1] = m[i, 0] / PENALTY_PIXELS, m[i, 1] / PENALTY_PIXELS
        m[i, 2] -= m[i, 0] * x0 + m[i, 1] * y0
    for j in range(3):
        m[0, j] = PENALTY_PIXELS * m[0, j] + x0 * m[2, j]
        m[1, j] = PENALTY_PIXELS * m[1, j] + y0 * m[2, j]

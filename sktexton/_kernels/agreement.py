"""Sums of two pictures' gradients by cell, from which their correlations follow."""

import numpy as np
from numpy import float32

from . import kernel, summing_kernel

CELL = 6  # The side of a cell, in pixels of a sketch.


@kernel
def seen_gradients(grey: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return the gradients down and across, with a rim of zeros. They are 0 beside the unseen."""
    height, width = grey.shape
    gradients = np.zeros((2, height + 2, width + 2), float32)
    for y in range(1, height - 1):
        out, above, below = gradients[0, y + 1, 1:], grey[y - 1], grey[y + 1]
        seen_above, seen_here, seen_below = seen[y - 1], seen[y], seen[y + 1]
        for x in range(width):
            out[x] = (below[x] - above[x]) * seen_above[x] * seen_here[x] * seen_below[x]
    for y in range(height):
        out, row, seen_here = gradients[1, y + 1, 2:], grey[y], seen[y]
        for x in range(width - 2):
            out[x] = (row[x + 2] - row[x]) * seen_here[x] * seen_here[x + 1] * seen_here[x + 2]
    return gradients


@summing_kernel
def cell_products(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the means of ours squared, and of ours times theirs, as ours shifts by a pixel.

    Both have a rim. The second axis has 3 shifts down, by 3 across, by 2 directions.
    """
    height, width = ours.shape[1] - 2, ours.shape[2] - 2
    n_rows, n_columns = (height + CELL - 1) // CELL, (width + CELL - 1) // CELL
    means = np.empty((2, 18, n_rows, n_columns), float32)
    squares, products = np.empty(CELL * n_columns, float32), np.empty(CELL * n_columns, float32)
    for case in range(18):
        down, across, direction = case // 6, case // 2 % 3, case % 2
        for row in range(n_rows):
            for x in range(CELL * n_columns):
                squares[x] = products[x] = 0
            for y in range(CELL * row, min(CELL * row + CELL, height)):
                a, b = ours[direction, y + down, across:], theirs[direction, y + 1, 1:]
                for x in range(width):
                    squares[x] += a[x] * a[x]
                    products[x] += a[x] * b[x]
            for column in range(n_columns):
                square = product = float32(0)
                for x in range(CELL):
                    square += squares[CELL * column + x]
                    product += products[CELL * column + x]
                means[0, case, row, column] = square / float32(CELL * CELL)
                means[1, case, row, column] = product / float32(CELL * CELL)
    return means

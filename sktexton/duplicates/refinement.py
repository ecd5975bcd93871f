"""Lines two pictures up to a fraction of a pixel."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from ..matching import corners_of, scaling, transform

# These were set by hand, and trade time for exactness.
REFINING_SIDES = 400, 1600  # The pictures are shrunk to each of these in turn.
N_STEPS = 4  # At each size.
N_EDGE_PIXELS = 20_000  # That a step looks at.


def refined(a: Image.Image, b: Image.Image, matrix: np.ndarray) -> np.ndarray:
    """Improve a matrix from keypoints on the pixels, coarse to fine (Lucas-Kanade)."""
    grey_a, grey_b = a.convert("L"), b.convert("L")
    zoom = np.sqrt(abs(np.linalg.det(matrix)))
    finest = min(zoom, 1) / zoom  # Neither picture is ever enlarged.
    for scale in sorted({min(side / max(b.size), finest) for side in REFINING_SIDES}):
        small_a, to_small_a = _scaled(grey_a, scale * zoom)
        small_b, to_small_b = _scaled(grey_b, scale)
        b_to_a = _gauss_newton(small_a, small_b, to_small_a @ np.linalg.inv(to_small_b @ matrix))
        matrix = np.linalg.inv(to_small_b) @ np.linalg.inv(b_to_a) @ to_small_a

    # A crop or a margin moves a picture by whole pixels, and is then exact.
    corners = corners_of(a.size)
    mapped, rounded = transform(matrix, corners), np.rint(matrix)
    rounded[:2, 2] = np.rint(np.mean(mapped - corners @ rounded[:2, :2].T, axis=0))
    is_exact = abs(transform(rounded, corners) - mapped).max() < 0.3
    return rounded if is_exact else matrix


def _scaled(image: Image.Image, zoom: float) -> tuple[Image.Image, np.ndarray]:
    size = max(round(image.width * zoom), 2), max(round(image.height * zoom), 2)
    return image.resize(size), scaling(image.size, size)


def _gauss_newton(a: Image.Image, b: Image.Image, b_to_a: np.ndarray) -> np.ndarray:
    """Improve the affine matrix from b to a, by weighted least squares on a sample of b's edges."""
    ours, theirs = (gaussian_filter(np.asarray(image, np.float32), 1) for image in (a, b))
    down, across = (each.ravel() for each in np.gradient(theirs))
    edges = np.flatnonzero(abs(down) + abs(across) > 1)
    edges = edges[:: len(edges) // N_EDGE_PIXELS + 1]
    y, x = np.divmod(edges, b.width)
    positions = np.column_stack([x + 0.5, y + 0.5, np.ones(len(x))])
    jacobian = np.hstack([across[edges, None] * positions, down[edges, None] * positions])
    for _ in range(N_STEPS):
        in_a = positions @ b_to_a[:2].T
        is_inside = (abs(in_a - np.divide(a.size, 2)) < np.divide(a.size, 2) - 4).all(axis=1)
        if is_inside.sum() < 50:
            break
        errors = theirs.ravel()[edges] - map_coordinates(ours, in_a.T[::-1] - 0.5, order=1)
        # Cauchy weights, so that a part which really differs does not pull the fit.
        weights = is_inside / (1 + (errors / (3 * np.median(abs(errors[is_inside])) + 1)) ** 2)
        step = np.linalg.lstsq(jacobian * weights[:, None], errors * weights, rcond=1e-6)[0]
        b_to_a = b_to_a @ (np.eye(3) + np.append(step, [0, 0, 0]).reshape(3, 3))
    return b_to_a

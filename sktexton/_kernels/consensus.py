"""Finds the pairs of keypoints that one affine map explains: RANSAC with local optimisation.

A keypoint's frame is a 2x3 matrix. Its columns are the point's two axes and position, so that one
pair of frames fixes a whole affine map.
"""

import numpy as np

from . import summing_kernel

# These were tuned on half of the Grocery Store cartons. An inlier may lie off the map by three
# lengths, added as squares:
TOLERANCE = 3.0  # so many pixels;
SIZE_SHARE = 0.55  # this share of its own size;
# and this share of its distance from the map's centre, since perspective and folds stray from an
# affine map. The share is larger while the map rests on its one seed pair.
SEED_SHARE, FITTED_SHARE = 0.25, 0.08
AXIS_SHARE = 0.45  # How far an inlier's first axis may be off, as a share of its length.
AXES_WEIGHT = 4.0  # In a fit, where its position weighs 1. It lets two or three pairs fix a map.


@summing_kernel
def largest_consensus(
    a: np.ndarray, b: np.ndarray, spots: np.ndarray, weights: np.ndarray, n_seeds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best map from frames a to frames b, and how much each pair supports it.

    Each of the first ``n_seeds`` pairs proposes a map. Of the pairs with one number in ``spots``,
    only the best counts.
    """
    n_pairs, n_spots = len(a), 0
    places = np.empty((5, n_pairs))  # Side by side, so that the distances from a map vectorise.
    best_map, best_support, best_total = np.zeros((2, 3)), np.zeros(n_pairs), 0.0
    for k in range(n_pairs):
        places[0, k], places[1, k] = a[k, 0, 2], a[k, 1, 2]
        places[2, k], places[3, k] = b[k, 0, 2], b[k, 1, 2]
        places[4, k] = TOLERANCE**2 + SIZE_SHARE**2 * (b[k, 0, 0] ** 2 + b[k, 1, 0] ** 2)
        n_spots = max(n_spots, spots[k] + 1)
    affine, errors, support = np.zeros((2, 3)), np.empty(n_pairs), np.empty(n_pairs)
    inliers, place_of_spot = np.empty(n_pairs, np.int64), np.zeros(n_spots, np.int64)
    for seed in range(min(n_seeds, n_pairs)):
        if best_support[seed] > 0 and seed % 4:  # It would mostly lead to the same map again.
            continue
        inliers[0], support[0], n, total = seed, 1.0, 1, 0.0
        for step in range(3):
            x, y = fit_affine(a, b, inliers[:n], support, affine)
            position_errors(places, affine, x, y, FITTED_SHARE if step else SEED_SHARE, errors)
            n = find_inliers(a, b, spots, weights, affine, errors, place_of_spot, inliers, support)
            total = 0.0
            for i in range(n):
                total += support[i]
            if total <= 0.5 * best_total:  # It will not catch up.
                break
        if total > best_total:
            best_total, best_support = total, np.zeros(n_pairs)
            best_map, affine = affine, best_map
            for i in range(n):
                best_support[inliers[i]] = support[i]
    return best_map, best_support


@summing_kernel
def fit_affine(
    a: np.ndarray, b: np.ndarray, inliers: np.ndarray, weights: np.ndarray, affine: np.ndarray
) -> tuple[float, float]:
    """Fit ``affine`` to positions and axes by weighted least squares. Return the centre in b."""
    total = ax = ay = bx = by = 0.0
    for i, k in enumerate(inliers):
        total += weights[i]
        ax, ay = ax + weights[i] * a[k, 0, 2], ay + weights[i] * a[k, 1, 2]
        bx, by = bx + weights[i] * b[k, 0, 2], by + weights[i] * b[k, 1, 2]
    ax, ay, bx, by = ax / total, ay / total, bx / total, by / total
    xx = xy = yy = ux = uy = vx = vy = 0.0
    for i, k in enumerate(inliers):
        for column in range(3):
            x, y, u, v = a[k, 0, column], a[k, 1, column], b[k, 0, column], b[k, 1, column]
            weight = weights[i] * AXES_WEIGHT
            if column == 2:
                x, y, u, v, weight = x - ax, y - ay, u - bx, v - by, weights[i]
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            ux, uy = ux + weight * u * x, uy + weight * u * y
            vx, vy = vx + weight * v * x, vy + weight * v * y
    determinant = xx * yy - xy * xy
    for row, (with_x, with_y, centre) in enumerate(((ux, uy, bx), (vx, vy, by))):
        affine[row, 0] = (with_x * yy - with_y * xy) / determinant
        affine[row, 1] = (with_y * xx - with_x * xy) / determinant
        affine[row, 2] = centre - affine[row, 0] * ax - affine[row, 1] * ay
    return bx, by


@summing_kernel
def position_errors(
    places: np.ndarray,
    affine: np.ndarray,
    centre_x: float,
    centre_y: float,
    share: float,
    errors: np.ndarray,
) -> None:
    """Write how far each pair is off, squared, where 1 is the most that an inlier may be.

    ``places`` has rows of x and y in a, the same in b, and the squared tolerance at the centre.
    """
    p, q, r = affine[0, 0], affine[0, 1], affine[0, 2]
    s, t, u = affine[1, 0], affine[1, 1], affine[1, 2]
    for k in range(len(errors)):
        x, y = p * places[0, k] + q * places[1, k] + r, s * places[0, k] + t * places[1, k] + u
        allowed = places[4, k] + share**2 * ((x - centre_x) ** 2 + (y - centre_y) ** 2)
        errors[k] = ((x - places[2, k]) ** 2 + (y - places[3, k]) ** 2) / allowed


@summing_kernel
def find_inliers(
    a: np.ndarray,
    b: np.ndarray,
    spots: np.ndarray,
    weights: np.ndarray,
    affine: np.ndarray,
    errors: np.ndarray,
    place_of_spot: np.ndarray,
    inliers: np.ndarray,
    support: np.ndarray,
) -> int:
    """List the inliers, each with its weight, less the further it is off. Return their number.

    ``place_of_spot`` is scratch, and may hold any numbers that are not negative.
    """
    n_near = n = 0
    for k in range(len(errors)):  # With no branch, which would be mispredicted.
        inliers[np.uint64(n_near)] = k
        n_near += errors[k] < 1
    p, q, r, s = affine[0, 0], affine[0, 1], affine[1, 0], affine[1, 1]
    for k in inliers[:n_near]:
        x, y = p * a[k, 0, 0] + q * a[k, 1, 0], r * a[k, 0, 0] + s * a[k, 1, 0]
        allowed = AXIS_SHARE**2 * (b[k, 0, 0] ** 2 + b[k, 1, 0] ** 2)
        axis_error = ((x - b[k, 0, 0]) ** 2 + (y - b[k, 1, 0]) ** 2) / allowed
        if axis_error < 1:
            value = weights[k] * (1 - errors[k] / 2) * (1 - axis_error / 2)
            place = place_of_spot[spots[k]]
            if place >= n or spots[inliers[place]] != spots[k]:
                place_of_spot[spots[k]], inliers[n], support[n] = n, k, value
                n += 1
            elif value > support[place]:
                inliers[place], support[place] = k, value
    return n

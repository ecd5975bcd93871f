"""The loops of instance matching, in the order in which a query passes through them.

The binary codes of keypoints are compared by Hamming distance, first with an inverted file to find
candidates, and then with each candidate to find tentative correspondences. RANSAC with local
optimisation finds the inliers, which are the correspondences that one affine map explains. Last,
the gradients of the two aligned images are correlated cell by cell.

A keypoint's frame is a 2x3 matrix. Its columns are the point's two axes and position, so that one
pair of frames fixes a whole affine map.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import complex64, float32, uint32, uint64

from . import kernel, summing_kernel

# Hamming distances between binary codes
# --------------------------------------

BITS = 1 << np.arange(32, dtype=uint32)
KEY_SHIFT = uint32(24)
# A posting is one 64-bit number. From the lowest bit, it holds a signature, an angle and an image.
SIGNATURE_BITS, ANGLE_BITS, IMAGE_BITS = 44, 5, 15
SIGNATURE = uint64(2**SIGNATURE_BITS - 1)
ANGLE = uint64(2**ANGLE_BITS - 1)
IMAGE_SHIFT = uint64(SIGNATURE_BITS + ANGLE_BITS)


@intrinsic
def _count_bits(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def close_postings(
    words: np.ndarray,
    signatures: np.ndarray,
    starts: np.ndarray,
    postings: np.ndarray,
    rows: np.ndarray,
    limit: int,
) -> np.ndarray:
    """Return (point, row, angle, distance) for each point's closest posting in each image.

    Point i looks under the visual words ``words[i]``, of which -1 is none. Word w has the postings
    from ``starts[w]`` to ``starts[w + 1]``. Signatures may differ in ``limit`` bits. ``rows`` has
    an entry for every number that an image can have, and those of -1 are left out.
    """
    room = 0
    for word in words.ravel():
        room += starts[word + 1] - starts[word] if word >= 0 else 0
    found, n = np.empty((room, 4), np.int32), 0
    places = np.zeros(len(rows), np.int32)  # Where each image was last found, plus 1.
    near = np.empty(room + 1, np.int64)
    for i in range(len(words)):
        first_place, n_near, signature = n, uint64(0), signatures[i]
        for word in words[i]:
            for entry in range(starts[word], starts[word + 1] if word >= 0 else 0):
                near[n_near] = entry  # A branch here would be mispredicted.
                distance = _count_bits((postings[uint64(entry)] ^ signature) & SIGNATURE)
                n_near += uint64(distance <= uint64(limit))
        for entry in near[:n_near]:
            posting = postings[entry]
            distance, image = _count_bits((posting ^ signature) & SIGNATURE), posting >> IMAGE_SHIFT
            if rows[image] < 0:
                continue
            if places[image] <= first_place:
                places[image] = n = n + 1
            elif distance >= found[places[image] - 1, 3]:
                continue
            place, angle = places[image] - 1, posting >> uint64(SIGNATURE_BITS) & ANGLE
            found[place, 0], found[place, 1] = i, rows[image]
            found[place, 2], found[place, 3] = angle, distance
    return found[:n]


@kernel
def closest_pairs(a: np.ndarray, b: np.ndarray, limit: int) -> np.ndarray:
    """Return rows of (i, j, distance): for each code j of b, its three closest within the limit.

    A code is the first three 32-bit numbers of a row. A repeating pattern has several equally good
    partners for a point.
    """
    n_codes = len(b)
    x, y, z = np.empty(n_codes, uint32), np.empty(n_codes, uint32), np.empty(n_codes, uint32)
    # A key is a distance and then an i, so that minima alone keep the best, with no branch.
    keys = np.empty((3, n_codes), uint32)
    for j in range(n_codes):
        x[j], y[j], z[j] = b[j, 0], b[j, 1], b[j, 2]
        keys[0, j] = keys[1, j] = keys[2, j] = 2**32 - 1
    first, second, third = keys[0], keys[1], keys[2]
    for i in range(len(a)):
        p, q, r, number = a[i, 0], a[i, 1], a[i, 2], uint32(i)
        for j in range(n_codes):
            bits = uint32(_count_bits(uint32(x[j] ^ p)) + _count_bits(uint32(y[j] ^ q)))
            key = uint32(uint32(bits + _count_bits(uint32(z[j] ^ r))) << KEY_SHIFT | number)
            best, next_best = first[j], second[j]
            first[j], second[j] = min(best, key), min(next_best, max(best, key))
            third[j] = min(third[j], max(next_best, key))
    pairs, n = np.empty((3 * n_codes, 3), np.int64), 0
    for j in range(n_codes):
        for place in range(3):
            key = keys[place, j]
            pairs[n, 0], pairs[n, 1], pairs[n, 2] = key & 0xFFFFFF, j, key >> KEY_SHIFT
            n += pairs[n, 2] <= limit
    return pairs[:n]


@summing_kernel
def asymmetric_distances(
    a: np.ndarray, bit_weights: np.ndarray, b: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Add up, for each pair (i, j), ``bit_weights[i]`` over the bits in which the codes differ."""
    distances = np.empty(len(pairs), np.float32)
    n_bits = min(bit_weights.shape[1], 32)  # LLVM would unroll a constant, and not vectorise it.
    for k in range(len(pairs)):
        i, j, total = pairs[k, 0], pairs[k, 1], np.float32(0)
        x, y, z = uint32(a[i, 0] ^ b[j, 0]), uint32(a[i, 1] ^ b[j, 1]), uint32(a[i, 2] ^ b[j, 2])
        for bit in range(n_bits):
            total += bit_weights[i, bit] * np.float32(x & BITS[bit] != 0)
            total += bit_weights[i, 32 + bit] * np.float32(y & BITS[bit] != 0)
            total += bit_weights[i, 64 + bit] * np.float32(z & BITS[bit] != 0)
        distances[k] = total
    return distances


# Geometric verification by RANSAC
# --------------------------------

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
    """Return the best affine map from frames a to frames b, and each pair's weight as an inlier.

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
    for k in range(len(errors)):  # A branch here would be mispredicted.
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


@summing_kernel
def rough_consensus(
    a: np.ndarray, b: np.ndarray, pairs: np.ndarray, steps: tuple[int, int, int], is_mirrored: bool
) -> int:
    """Return the most pairs that agree with the rotation, scale and shift that one of them fixes.

    ``a`` and ``b`` are records of keypoints as they are stored, which have so many ``steps`` to a
    pixel, to a doubling of the size, and to 360 degrees. Points are complex numbers here.
    """
    n = len(pairs)
    starts, ends, turns = np.empty(n, complex64), np.empty(n, complex64), np.empty(n, complex64)
    sign = -1 if is_mirrored else 1
    for k in range(n):
        p, q = a[pairs[k, 0]], b[pairs[k, 1]]
        starts[k] = complex(p.position[0], sign * float(p.position[1])) / steps[0]
        ends[k] = complex(q.position[0], q.position[1]) / steps[0]
        angle = (float(q.angle) - sign * float(p.angle)) * (2 * np.pi / steps[2])
        turns[k] = np.exp(complex(np.log(2) * (float(q.size) - float(p.size)) / steps[1], angle))
    most = 0
    for seed in range(n):
        count, turn = 0, turns[seed]
        for k in range(n):
            offset = turn * (starts[k] - starts[seed])
            allowed = float32(TOLERANCE**2) + float32(SEED_SHARE**2) * _square(offset)
            is_near = _square(ends[k] - ends[seed] - offset) < allowed
            count += is_near & (_square(turns[k] - turn) < float32(AXIS_SHARE**2) * _square(turn))
        most = max(most, count)
    return most


@kernel
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


# Sums of gradients by cell, from which correlations follow
# ---------------------------------------------------------

CELL = 6  # The side of a cell, in pixels of a thumbnail.


@kernel
def seen_gradients(grey: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return the gradients down and across, with a rim of zeros.

    ``seen`` is 1 where the image has a pixel and 0 elsewhere. A gradient beside such a gap is 0.
    """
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


HULL_MARGIN = 0.1  # Each cell is a square of twice this side, so that a line of them has a hull.


@kernel
def enclosed_cells(is_set: np.ndarray) -> np.ndarray:
    """Tell which cells lie in the convex hull of the set ones. With no hull, all of them do.

    A set cell counts only if one of its four neighbours is set, since it may be so by chance.
    """
    height, width = is_set.shape
    # The least x in each row, and the least -x: one rule then serves the left and the right side.
    ends = np.full((2, height), np.inf)
    for y in range(height):
        for x in range(width):
            across = (x > 0 and is_set[y, x - 1]) or (x + 1 < width and is_set[y, x + 1])
            down = (y > 0 and is_set[y - 1, x]) or (y + 1 < height and is_set[y + 1, x])
            if is_set[y, x] and (across or down):
                ends[0, y], ends[1, y] = min(ends[0, y], x), -x
    # A side of the hull is the outermost of the lines between any two rows' ends.
    limits, has_hull = np.full((2, height), np.inf), False
    for side in range(2):
        for top in range(height):
            for bottom in range(top, height):
                if max(ends[side, top], ends[side, bottom]) < np.inf:
                    has_hull = True
                    slope = (ends[side, bottom] - ends[side, top]) / max(bottom - top, 1)
                    for y in range(top, bottom + 1):
                        outermost = min(max(y - HULL_MARGIN * np.sign(slope), top), bottom)
                        limit = ends[side, top] + slope * (outermost - top) - HULL_MARGIN
                        limits[side, y] = min(limits[side, y], limit - 1e-9)
    inside = np.empty((height, width), np.bool_)
    for y in range(height):
        for x in range(width):
            inside[y, x] = not has_hull or limits[0, y] <= x <= -limits[1, y]
    return inside

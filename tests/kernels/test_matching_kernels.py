"""The matcher's compiled loops, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from scipy.spatial import ConvexHull

from sktexton._kernels import homography, keypoints, matching, resampling
from sktexton.matching import transform
from sktexton.matching.keypoints import POINT, STEPS, as_frames, ascending

WORK = np.full(8 * resampling.RUN, np.nan, "f4")  # Scratch, whose contents must not matter.


@pytest.fixture
def image(rng):
    return ndimage.gaussian_filter(rng.uniform(0, 255, (50, 61)), 1.5).astype("f4")


def bits_apart(a, b):
    return np.unpackbits((a[:, None] ^ b).view("u1").reshape(len(a), len(b), -1), axis=2).sum(
        2, int
    )


@pytest.mark.parametrize(("sigma", "radius"), [(1.1, 4), (2.7, 8)])
def test_gaussian(image, sigma, radius):
    keypoints.gaussian(image, sigma, out := np.empty_like(image))
    assert_allclose(out, ndimage.gaussian_filter(image, sigma, mode="nearest", radius=radius), 1e-5)


def test_blobs_are_the_peaks_that_are_no_edges(image):
    levels = keypoints.octave(image, 0.5)
    steps = np.diff(levels, axis=0)
    is_peak = (steps == ndimage.maximum_filter(steps, 3)) & (steps >= 0.7)
    is_peak |= (steps == ndimage.minimum_filter(steps, 3)) & (steps <= -0.7)
    xx, yy = (ndimage.correlate1d(steps, [1, -2, 1], axis) for axis in (2, 1))
    xy = np.gradient(np.gradient(steps, axis=1), axis=2)
    is_peak &= 12 * (xx + yy) ** 2 < 13**2 * (xx * yy - xy**2)
    inner = np.s_[1:-1, 3:-3, 3:-3]
    blobs = keypoints.find_blobs(levels)
    assert len(blobs) > 10
    assert_allclose(np.sort(blobs[:, 3]), np.sort(abs(steps[inner][is_peak[inner]])))


def test_a_blob_by_hand():
    y, x = np.indices((40, 40))
    spot = 100 * np.exp(-((x - 20.3) ** 2 + (y - 17.6) ** 2) / 2 / 2.5**2)
    blobs = keypoints.find_blobs(keypoints.octave(spot.astype("f4"), 0.0))
    assert_allclose(
        blobs[blobs[:, 3].argmax(), :3], [20.3, 17.6, 2], atol=0.1
    )  # 2.5 = 1.4 * 2^(2.5/3)


def test_sampling_and_histograms(image):
    keypoints.sample(image, 5.5, 30.2, 1.3, 0.7, WORK, (patch := np.empty((18, 18), "f4")).ravel())
    v, u = np.indices((18, 18)) - 8.5
    places = 5.5 + 30.2j + 1.3 * np.exp(0.7j) * (u + 1j * v)
    expected = ndimage.map_coordinates(image, [places.imag, places.real], order=1, mode="nearest")
    assert_allclose(patch, expected, atol=0.02)

    slopes = patch[1:-1, 2:] - patch[1:-1, :-2] + 1j * (patch[2:, 1:-1] - patch[:-2, 1:-1])
    turned = slopes * np.exp(-0.25j * np.pi * np.arange(8))[:, None, None]
    shares = np.maximum(turned.real - abs(turned.imag), 0)
    sums = np.einsum("ry,dyx,cx->rdc", keypoints.CELLS, shares, keypoints.CELLS).ravel()
    keypoints.gradient_histograms(patch.ravel(), WORK, values := np.empty(128, "f4"))
    assert_allclose(values**2, sums / sums.sum(), atol=1e-5)


def orientations(patch):
    n_peaks, *angles = keypoints.orientations(patch.ravel(), WORK)
    return angles[:n_peaks]


@pytest.mark.parametrize("angle", [0.3, 1.4, 2.5, 4.0, 5.9])
def test_a_ramp_faces_uphill_and_a_ridge_both_ways(angle):
    y, x = np.indices((18, 18)) - 8.5
    ramp = (x * np.cos(angle) + y * np.sin(angle)).astype("f4")
    assert_allclose(orientations(ramp), [angle], atol=0.03)
    assert len(orientations(ramp)) == 1
    assert not len(orientations(0 * ramp))
    assert_allclose(np.mod(orientations(abs(ramp)), np.pi), [angle % np.pi] * 2, atol=0.05)


def test_closest_pairs_and_their_asymmetric_distances(rng):
    a, b = rng.integers(2**32, size=(2, 90, 4), dtype="u4")
    distances = bits_apart(a[:, :3], b[:, :3])
    i, j, found = matching.closest_pairs(a, b, 38).T
    closest = np.sort(distances, axis=0)[:3].T
    assert_array_equal(found, closest[closest <= 38])
    assert_array_equal(distances[i, j], found)
    weights = rng.random((90, 96), "f4")
    unlike = np.unpackbits((a[i] ^ b[j]).view("u1"), axis=1, bitorder="little")[:, :96]
    summed = matching.asymmetric_distances(a, weights, b, np.column_stack([i, j]))
    assert_allclose(summed, (unlike * weights[i]).sum(axis=1), 1e-5)


def test_pairs_by_hand():
    a, b = (
        np.array([[0b111, 0, 0, 0], [0b1, 0, 0, 0], [0, 0, 0b11, 0]], "u4"),
        np.zeros((1, 4), "u4"),
    )
    pairs = matching.closest_pairs(a, b, 2)
    assert pairs.tolist() == [[1, 0, 1], [2, 0, 2]]
    weights = np.tile(np.arange(96, dtype="f4"), (3, 1))
    assert matching.asymmetric_distances(a, weights, b, pairs).tolist() == [0, 64 + 65]


def test_close_postings(rng):
    signatures, filed = (rng.integers(2**10, size=n, dtype="u8") for n in (6, 50))
    images, starts = rng.integers(5, size=50, dtype="u8"), np.arange(0, 51, 10)
    words = np.array([rng.choice(np.arange(-1, 5), 2, replace=False) for _ in range(6)])
    postings = filed | np.uint64(7 << 44) | images << matching.IMAGE_SHIFT
    rows = np.array([10, 11, -1, 13, 14], "i4")
    found = matching.close_postings(words, signatures, starts, postings, rows, 4)
    is_asked = (words[..., None] == np.arange(50) // 10).any(axis=1)
    apart = np.where(is_asked, bits_apart(signatures, filed), 99)
    least = [[i, rows[k], 7, apart[i, images == k].min()] for i, k in np.ndindex(6, 5) if k != 2]
    assert sorted(found.tolist()) == [each for each in least if each[3] <= 4]


def test_ascending_is_a_stable_argsort(rng):
    values = rng.integers(50, size=300) / 7
    assert_array_equal(ascending(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("shape", [(50, 61), (1, 61), (50, 1)])
def test_warping_is_pillows(image, shape):
    plane = np.ascontiguousarray(image[: shape[0], : shape[1]])
    matrix = np.array([[0.9, 0.2, -6], [-0.1, 1.1, -4], [0.001, -0.002, 1]], "f4")
    resampling.warp_plane(plane, matrix, out := np.empty((40, 70), "f4"), -1.0)
    view = Image.Transform.PERSPECTIVE, matrix.ravel()[:8].tolist(), Image.Resampling.BILINEAR
    expected = np.floor(Image.fromarray(plane).transform((70, 40), *view, fillcolor=-1))
    assert (out >= 0).any()
    assert np.mean(out == expected) > 0.995


def test_warping_by_hand():
    to_source = np.array([[1, 0, 0.25], [0, 1, 0], [0, 0, 1]], "f4")
    resampling.warp_plane(np.array([[0, 10]], "f4"), to_source, out := np.empty((1, 3), "f4"), 7.0)
    assert out.tolist() == [[2, 10, 7]]


def test_gradients_and_their_products_by_cell(image, rng):
    seen = (rng.random(image.shape) < 0.9).astype("f4")
    ours, theirs = (matching.seen_gradients(each.copy(), seen) for each in (image, image[::-1]))
    for axis in (0, 1):
        expected = ndimage.correlate1d(image, [-1, 0, 1], axis)
        expected *= ndimage.minimum_filter1d(seen, 3, axis, mode="constant")
        assert_allclose(ours[axis], np.pad(expected, 1), atol=1e-4)
    found = matching.cell_products(ours, theirs).reshape(2, 3, 3, 2, 9, 11)
    for down, across in np.ndindex(3, 3):
        shifted = ours[:, down : down + 50, across : across + 61]
        both = np.array([shifted**2, shifted * theirs[:, 1:-1, 1:-1]])
        cells = np.pad(both, [(0, 0), (0, 0), (0, 4), (0, 5)]).reshape(2, 2, 9, 6, 11, 6)
        assert_allclose(found[:, down, across], cells.mean(axis=(3, 5)), atol=1e-3)


def test_gradients_by_hand():
    ramp = np.tile(np.arange(6, dtype="f4"), (6, 1))
    gradients = matching.seen_gradients(ramp, np.ones_like(ramp))
    means = matching.cell_products(gradients, gradients)[:, 8:10].ravel()
    assert_allclose(means, [0, 4 * 4 / 6] * 2)  # Four of the six columns have a slope of 2.


def frames(rng, n):
    return as_frames(300 * rng.random((n, 2)), rng.uniform(2, 5, n), rng.uniform(0, 7, n))


def test_the_affine_fit_is_weighted_least_squares(rng):
    a, b, weights = frames(rng, 9), frames(rng, 9), rng.random(9)
    centre = matching.fit_affine(a, b, np.arange(9), weights, affine := np.zeros((2, 3)))
    roots = np.sqrt(weights[:, None] * [4, 4, 1]).reshape(-1, 1)
    whole = np.concatenate([a, np.tile([0, 0, 1], (9, 1, 1))], axis=1)
    X, Y = (each.swapaxes(1, 2).reshape(27, -1) * roots for each in (whole, b))
    assert_allclose(affine, np.linalg.lstsq(X, Y, rcond=None)[0].T)
    assert_allclose(centre, np.average(b[:, :, 2], axis=0, weights=weights))


def test_support(rng):
    a, weights, spots = frames(rng, 60), rng.random(60), np.arange(60) // 2
    b = a + rng.normal(0, (0.7, 0.7, 8), a.shape)
    allowed = 9 + 0.55**2 * np.square(b[:, :, 0]).sum(1)
    places, inliers, found = (
        np.vstack([a[:, :, 2].T, b[:, :, 2].T, allowed]),
        np.empty(60, int),
        np.empty(60),
    )
    matching.position_errors(places, np.eye(2, 3), 150.0, 150.0, 0.08, errors := np.empty(60))
    scratch = rng.integers(9, size=30)
    n = matching.find_inliers(a, b, spots, weights, np.eye(2, 3), errors, scratch, inliers, found)
    support = np.bincount(inliers[:n], found[:n], 60)
    sizes, gaps = np.square(b[:, :, 0]).sum(1), np.square(a - b).sum(1)
    off = gaps[:, 2] / (9 + 0.55**2 * sizes + 0.08**2 * np.square(a[:, :, 2] - 150).sum(1))
    turned = gaps[:, 0] / (0.45**2 * sizes)
    values = (weights * (1 - off / 2) * (1 - turned / 2) * (off < 1) * (turned < 1)).reshape(30, 2)
    assert_allclose(support, (values * (values == values.max(1, keepdims=True))).ravel())
    assert n > 5


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_consensus_is_the_planted_one(rng, mirror):
    a, b, planted = frames(rng, 30), frames(rng, 30), np.array([[0, -1.5, 40], [mirror, 0, 9]])
    b[::3] = planted[:, :2] @ a[::3] + planted * (0, 0, 1)
    affine, support = matching.largest_consensus(a, b, np.arange(30), np.ones(30), 9)
    assert_allclose(support, np.arange(30) % 3 == 0, atol=1e-9)
    assert_allclose(affine, planted, atol=1e-9)


@pytest.mark.parametrize("density", [0, 0.05, 0.15, 0.4])
def test_enclosed_cells_are_the_convex_hull_of_those_with_a_neighbour(rng, density):
    for _ in range(50):
        is_set = rng.random(rng.integers(1, 20, 2)) < density
        parts = ndimage.label(is_set)[0]
        cells = np.argwhere(is_set & (np.bincount(parts.ravel())[parts] > 1))
        expected = np.ones_like(is_set)
        if len(cells):
            corners = cells[:, None] + 0.1 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
            edges = ConvexHull(corners.reshape(-1, 2)).equations
            beyond = np.indices(is_set.shape).T @ edges[:, :2].T + edges[:, 2]
            expected = (beyond <= 1e-9).all(axis=2).T
        assert_array_equal(matching.enclosed_cells(is_set), expected)


def plain_correction(start, end, weights):
    x0, y0 = centre = weights @ end / weights.sum()
    (x, y), (u, v) = ((start - centre) / 100).T, ((end - centre) / 100).T
    one, zero = np.ones(len(x)), np.zeros(len(x))
    for_u = [x, y, one, zero, zero, zero, -x * u, -y * u]
    design = np.hstack([for_u, [zero, zero, zero, x, y, one, -x * v, -y * v]])
    weighted, penalties = design * np.tile(weights, 2), np.diag([0.01, 0.01, 0] * 2 + [0.02] * 2)
    change = np.linalg.solve(weighted @ design.T + penalties, weighted @ np.r_[u - x, v - y])
    to_pixels = np.array([[100, 0, x0], [0, 100, y0], [0, 0, 1]])
    return to_pixels @ (np.eye(3) + np.append(change, 0).reshape(3, 3)) @ np.linalg.inv(to_pixels)


def test_a_homography_is_refined_by_reweighted_least_squares(rng):
    truth = np.array([[1.1, 0.1, 5], [-0.1, 0.9, 9], [2e-4, -1e-4, 1]])
    positions, sizes, angles = rng.uniform(0, 300, (80, 2)), rng.uniform(2, 5, 80), rng.random(80)
    ends = transform(truth, positions) + rng.normal(0, 0.5, (80, 2))
    ends[60:] += 40  # These are outliers by their place, and the next by their orientation.
    a, b = as_frames(positions, sizes, angles), as_frames(ends, sizes, angles + (np.r_[:80] < 5))
    weights, affine = rng.uniform(0.3, 1, 80), np.vstack([truth[:2], (0, 0, 1)])
    expected = support = weights * (np.r_[:80] < 30)
    start = transform(affine, positions)
    for tolerance in homography.TOLERANCES:
        correction = plain_correction(start, ends, expected)
        errors = np.square(transform(correction, start) - ends).sum(axis=1)
        closeness = np.maximum(1 - errors / (tolerance**2 + sizes**2 / 4), 0)
        expected = weights * (np.r_[:80] >= 5) * closeness**2
    matrix, found = homography.refine(a, b, weights, support, affine)
    assert_allclose(matrix, correction @ affine, atol=1e-8)
    assert_allclose(found, expected, atol=1e-8)
    assert np.flatnonzero(found).tolist() == list(range(5, 60))


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_the_rough_consensus_is_the_best_similarity_transform_of_any_pair(rng, is_mirrored):
    a, b = (np.frombuffer(rng.bytes(60 * POINT.itemsize), POINT).copy() for _ in range(2))
    a["position"] %= 2000
    sign = -1 if is_mirrored else 1
    # Twenty points are doubled in size and rotated by a quarter turn.
    x, y = a["position"][:20].T.astype(int)
    b["position"][:20] = np.column_stack([9000 - 2 * sign * y, 2 * x])
    a["size"] %= 200
    b["size"][:20], b["angle"][:20] = a["size"][:20] + 32, sign * a["angle"][:20].astype(int) + 64
    starts, ends = a["position"] @ [1, sign * 1j] / 16, b["position"] @ [1, 1j] / 16
    angles = (b["angle"] - sign * a["angle"].astype(float)) / 256
    turns = 2 ** ((b["size"] - a["size"].astype(float)) / 32) * np.exp(2j * np.pi * angles)
    offsets = turns[:, None] * (starts - starts[:, None])
    is_near = abs(ends - ends[:, None] - offsets) ** 2 < 9 + abs(offsets / 4) ** 2
    counts = np.sum(is_near & (abs(turns / turns[:, None] - 1) < 0.45), axis=1)
    a.flags.writeable = b.flags.writeable = False
    pairs = np.tile(np.arange(60), (3, 1)).T.copy()
    assert matching.rough_consensus(a, b, pairs, STEPS, is_mirrored) == counts.max() == 20

"""The matcher's compiled loops, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sktexton._kernels import keypoints, pairing, patches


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
    patches.sample(image, 5.5, 30.2, 1.3, 0.7, patch := np.empty((18, 18), "f4"))
    v, u = np.indices((18, 18)) - 8.5
    places = 5.5 + 30.2j + 1.3 * np.exp(0.7j) * (u + 1j * v)
    expected = ndimage.map_coordinates(image, [places.imag, places.real], order=1, mode="nearest")
    assert_allclose(patch, expected, atol=0.02)

    slopes = patch[1:-1, 2:] - patch[1:-1, :-2] + 1j * (patch[2:, 1:-1] - patch[:-2, 1:-1])
    turned = slopes * np.exp(-0.25j * np.pi * np.arange(8))[:, None, None]
    shares = np.maximum(turned.real - abs(turned.imag), 0)
    sums = np.einsum("ry,dyx,cx->rdc", patches.CELLS, shares, patches.CELLS).ravel()
    patches.gradient_histograms(patch, values := np.empty(128, "f4"))
    assert_allclose(values**2, sums / sums.sum(), atol=1e-5)


@pytest.mark.parametrize("angle", [0.3, 1.4, 2.5, 4.0, 5.9])
def test_a_ramp_faces_uphill_and_a_ridge_both_ways(angle):
    y, x = np.indices((18, 18)) - 8.5
    ramp = (x * np.cos(angle) + y * np.sin(angle)).astype("f4")
    assert_allclose(patches.facings(ramp), [angle, np.nan], atol=0.03)
    assert_allclose(np.mod(patches.facings(abs(ramp)), np.pi), angle % np.pi, atol=0.05)


def test_closest_and_guided_pairs(rng):
    a, b = rng.integers(2**32, size=(2, 40, 3), dtype="u4")
    distances = bits_apart(a, b)
    pairs = pairing.closest_pairs(a, b, 96)
    assert_array_equal(pairs[..., 2], np.sort(distances)[:, :3])
    assert_array_equal(distances[pairs[..., 0], pairs[..., 1]], pairs[..., 2])

    here, there = rng.normal((0, 2), (5, 0.5), (2, 40, 2)) + 1j * rng.normal(
        0, (5, 0.5), (2, 40, 2)
    )
    gaps, size = abs(here[:, None] - there) ** 2, abs(here[:, [1]]) ** 2
    is_allowed = (gaps[..., 0] < 9 + size / 4) & (gaps[..., 1] < size / 4)
    expected = np.where(is_allowed, distances, 51).min(axis=1, initial=51)
    assert_array_equal(pairing.guided_pairs(here, a, there, b, 3.0, 50)[:, 2], expected)


def test_the_consensus_is_the_planted_one(rng):
    a, b = 300 * rng.random((2, 30, 2)) + 300j * rng.random((2, 30, 2))
    a[:, 1], b[:, 1] = 2, 2 * np.exp(1j * rng.uniform(2, 6, 30))
    b[::3] = a[::3] * 1.5j + (40, 0)
    assert_array_equal(pairing.largest_consensus(a, b, np.arange(30), 9), np.arange(30) % 3 == 0)


def test_votes(rng):
    signatures = rng.integers(2**10, size=6, dtype="u4")
    filed = rng.integers(2**10, size=50, dtype="u4") ^ rng.choice([0, pairing.MIRROR], 50).astype(
        "u4"
    )
    images, starts = rng.integers(5, size=50, dtype="u2"), np.arange(0, 51, 10)
    lists, weights = rng.integers(5, size=(6, 2)), rng.random(5)
    pairing.vote(lists, signatures, weights, starts, images, filed, scores := np.zeros((5, 2)))
    words = np.arange(50) // 10
    is_asked = (lists[..., None] == words).any(axis=1)
    for side, asked in enumerate([signatures, signatures ^ pairing.MIRROR]):
        votes = pairing.VOTES[bits_apart(asked, filed)] * weights[words] * is_asked
        assert_allclose(scores[:, side], [votes[:, images == i].max(1).sum() for i in range(5)])

"""The embedding's compiled loops, against plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from sktexton._kernels import patterns, responses, windows
from sktexton._kernels.colors import soft_colors
from sktexton._kernels.maps import grey_map
from sktexton._kernels.projection import project
from sktexton.images import read_only


@pytest.fixture(params=[(12, 12), (13, 601), (47, 38)], ids=str)
def rgb(request, rng):
    return read_only(rng.integers(60, 140, (*request.param, 3), np.uint8))


def block_means(planes):
    *lead, height, width = planes.shape
    even = planes[..., : height // 2 * 2, : width // 2 * 2]
    return even.reshape(*lead, height // 2, 2, width // 2, 2).mean(axis=(-3, -1))


def plain_responses(rgb):
    opponent = rgb @ np.array([[1, 2, 1], [2, -2, 0], [1, 1, -2]]).T / 4 - [128, 0, 0]
    squares = sliding_window_view(opponent, (3, 3), (0, 1)).transpose(2, 3, 4, 0, 1)
    (nw, n, ne), (w, c, e), (sw, s, se) = squares[0]
    dx, dy, dxx, dyy = e - w, s - n, e + w - 2 * c, n + s - 2 * c
    # Each direction's share falls to nothing at 45 degrees from it.
    turns = np.arctan2(dy, dx) - np.arange(8)[:, None, None] * np.pi / 4
    shares = np.hypot(dx, dy) * (np.cos(turns) - abs(np.sin(turns)))
    changes = [*shares, dxx, -dxx, dyy, -dyy, abs(nw + se - ne - sw) / 2]
    changes += [abs((nw + ne + sw + se) / 2 - (n + e + s + w) + 2 * c)]
    changes += [c - np.max([n, e, s, w], axis=0), np.min([n, e, s, w], axis=0) - c]
    changes += [abs(p[1, 2] - p[1, 0]) + abs(p[2, 1] - p[0, 1]) for p in squares[1:]]
    others = [np.sqrt(abs(dx) + abs(dy)), dx**2 + dy**2, c, c**2, c**3, *squares[1:, 1, 1]]
    return block_means(np.array([*np.maximum(changes, 0), *others]))


def plain_features(cells):
    m = sliding_window_view(cells.astype(float), (2, 2), (1, 2)).mean(axis=(3, 4))
    faces_left = m[[0, 1, 7]].sum(0) < m[[4, 3, 5]].sum(0)
    m[:8] = np.where(faces_left, m[[4, 3, 2, 1, 0, 7, 6, 5]], m[:8])
    gain = 1 / (m[:8].sum(0) + 6)
    root_slope, squared_slope, mean, second, third = m[18:23]
    variance = np.maximum(second - mean**2, 0)
    skew = third - 3 * mean * variance - mean**3
    y, x = (np.indices(mean.shape) + 1) / np.reshape(cells.shape[1:], (2, 1, 1))
    features = [*np.sqrt(m[:18] * gain), 2 * root_slope * gain**0.5, squared_slope**0.5 * gain]
    features += [mean / 128, variance**0.25 * gain**0.5]
    features += [skew / 2 / (abs(skew) + (variance + 16) ** 1.5), *(m[23:] / (abs(m[23:]) + 20))]
    return np.stack([*features, 2 * gain**0.25, y / 2, abs(x - 0.5) / 2], axis=2)


def test_responses(rgb):
    cells = responses.cell_responses(rgb)
    assert_allclose(cells, plain_responses(rgb), rtol=1e-4, atol=1e-2)
    assert_allclose(responses.halve(cells), block_means(cells), rtol=1e-4, atol=1e-2)


def test_responses_by_hand():
    """Grey that rises by 10 a pixel has a rightward gradient of 20, and no other change."""
    ramp = np.broadcast_to(np.arange(0, 40, 10, dtype=np.uint8)[:, None], (4, 4, 3))
    cell = responses.cell_responses(read_only(ramp))[:, 0, 0]
    assert cell[: responses.N_CHANGES].tolist() == [20] + [0] * 17
    assert cell[responses.LUMA] == 15 - 128


def test_window_features_sums_and_residuals(rgb, rng):
    cells = responses.cell_responses(rgb)
    features = windows.window_features(cells)
    assert_allclose(features, plain_features(cells), atol=2e-3)

    rows = np.insert(features.reshape(-1, windows.N_FEATURES), windows.N_FEATURES, 1, axis=1)
    scoring = rng.normal(size=(windows.N_TEXTONS, windows.N_FEATURES + 1)).astype(np.float32)
    scoring[:, -1] -= scoring @ rows.mean(axis=0)
    expected = np.zeros(scoring.shape)
    np.add.at(expected, (rows @ scoring.T).argmax(axis=1), rows)
    sums = windows.sum_by_texton(cells, scoring)
    assert_allclose(sums, expected, atol=1e-3)

    whitening = rng.normal(size=(windows.N_FEATURES,) * 2).astype(np.float32)
    textons, counts = scoring[:, :-1].copy(), expected[:, -1:]
    gaps = expected[:, :-1] @ whitening - counts * textons
    roots = np.sign(gaps) * abs(gaps) ** 0.75
    directions = roots / (np.linalg.norm(roots, axis=1, keepdims=True) + 1e-9)
    weighted = (directions * counts / (counts + 4)).ravel()
    assert_allclose(windows.residuals(sums, whitening, textons), weighted, atol=1e-3)


def plain_pattern_counts(grey, threshold):
    squares = sliding_window_view(grey.astype(int), (3, 3)).reshape(-1, 9)
    steps = np.delete(squares, 4, axis=1) - squares[:, [4]]
    codes = [np.packbits(sign * steps > threshold, axis=1).ravel() for sign in (1, -1)]
    return [np.bincount(code, minlength=256) for code in codes]


def test_fixed_textons(rgb):
    grey, expected = grey_map(rgb), []
    for _ in range(3):
        for threshold in (5, 20):
            for counts in plain_pattern_counts(grey, threshold):
                expected.append(np.sqrt(np.bincount(patterns.CLASSES, counts) / counts.sum()))
        grey = np.floor(block_means(grey) + 0.5)
    assert_allclose(patterns.fixed_textons(rgb), np.ravel(expected), atol=1e-6)


def test_soft_colors(rgb):
    pixels = rgb[::7, ::7].reshape(-1, 3).T
    shares = np.stack([np.interp(pixels, [0, 127.5, 255], level) for level in np.eye(3)], axis=2)
    expected = np.einsum("pr,pg,pb->rgb", *shares).ravel() / pixels.shape[1]
    assert_allclose(soft_colors(rgb) ** 2, expected, atol=1e-6)
    red = read_only(np.array([[[255, 0, 0]]], np.uint8))
    assert soft_colors(red).tolist() == np.eye(27)[18].tolist()


def test_patterns_by_hand():
    grey = np.array([[56, 55, 50], [50, 50, 50], [50, 45, 44]], np.uint8)
    assert np.argwhere(patterns.count_patterns(grey, 5)).tolist() == [[0, 128], [1, 1]]


@pytest.mark.parametrize("n_values", [3, 16, 45])
def test_project(rng, n_values):
    rows, matrix = rng.random((7, n_values), np.float32), rng.random((n_values, 37), np.float32)
    assert_allclose(project(rows, matrix), rows @ matrix, rtol=1e-5)
    assert_array_equal(project(rows[4:5], matrix), project(rows, matrix)[4:5])

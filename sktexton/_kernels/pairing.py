"""Compares the binary codes of keypoints: votes for images, and pairs between two images."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from . import kernel

N_CLOSEST = 3  # A repeating pattern has several equally good partners for a point.
# The weight of a vote, by how many of the 32 bits of two signatures differ.
VOTES = np.exp(-((np.arange(33) / 5) ** 2)) * (np.arange(33) <= 8)
MIRROR = np.uint32(0xFFFF0000)  # The bits of a signature that a mirror flips.


@intrinsic
def _count_bits(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def _distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> int:
    n_bits = 0
    for part in range(3):
        n_bits += np.int64(_count_bits(np.uint32(a[i, part] ^ b[j, part])))
    return n_bits


@kernel
def vote(
    lists: np.ndarray,
    signatures: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    images: np.ndarray,
    filed: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each point's vote, as it is and mirrored, to the images that hold a point like it.

    Point i looks in ``lists[i]``. List k is ``starts[k]:starts[k + 1]`` of ``images`` and of
    their signatures, ``filed``, and weighs ``weights[k]``. A point gives an image only its best
    vote, or a pattern that repeats would win them all.
    """
    voter, given = np.full(scores.shape, -1, np.int16), np.zeros_like(scores)
    for i in range(len(lists)):
        for k in lists[i]:
            for entry in range(starts[k], starts[k + 1]):
                unlike = np.uint32(signatures[i] ^ filed[np.uint64(entry)])
                for side in range(2):
                    n_bits = _count_bits(np.uint32(unlike ^ MIRROR) if side else unlike)
                    if n_bits <= 8:
                        image, weight = images[entry], weights[k] * VOTES[n_bits]
                        before = given[image, side] if voter[image, side] == i else 0.0
                        if weight > before:
                            scores[image, side] += weight - before
                            voter[image, side], given[image, side] = i, weight


@kernel
def closest_pairs(a: np.ndarray, b: np.ndarray, limit: int) -> np.ndarray:
    """Return rows of (i, j, distance): for each code of a, its N_CLOSEST in b, in order.

    A row whose distance is past the limit holds no pair.
    """
    pairs = np.full((len(a), N_CLOSEST, 3), limit + 1)
    first, second, third = b[:, 0].copy(), b[:, 1].copy(), b[:, 2].copy()
    distances = np.empty(len(b), np.uint32)
    for i in range(len(a)):
        x, y, z, worst = a[i, 0], a[i, 1], a[i, 2], limit + 1
        for j in range(len(b)):  # On its own, this loop vectorises.
            n_bits = _count_bits(np.uint32(first[j] ^ x)) + _count_bits(np.uint32(second[j] ^ y))
            distances[j] = n_bits + _count_bits(np.uint32(third[j] ^ z))
        for j in range(len(b)):
            distance = np.int64(distances[j])
            if distance < worst:
                entering = j, distance
                for place in range(N_CLOSEST):
                    if distance < pairs[i, place, 2]:
                        leaving = pairs[i, place, 1], pairs[i, place, 2]
                        pairs[i, place, 0] = i
                        pairs[i, place, 1], pairs[i, place, 2] = entering
                        entering = leaving
                worst = pairs[i, -1, 2]
    return pairs


@kernel
def largest_consensus(a: np.ndarray, b: np.ndarray, firsts: np.ndarray, n_seeds: int) -> np.ndarray:
    """Tell which pairs agree with the best of the first ``n_seeds``.

    A row of a and b is a point's place, and its size and facing, as two complex numbers. One pair
    fixes a turn, a zoom and a shift. Perspective strays from that with distance, so the slack
    grows too. ``firsts`` numbers the distinct places in a, each of which counts once.
    """
    zooms = b[:, 1] / a[:, 1]
    best, agrees = np.zeros(len(a), np.bool_), np.zeros(len(a), np.bool_)
    counted, most = np.full(firsts.max() + 1, -1), 0
    for seed in range(min(n_seeds, len(a))):
        zoom, n = zooms[seed], 0
        for i in range(len(a)):
            agrees[i] = False
            if _square(zooms[i] - zoom) >= 0.2 * _square(zoom):
                continue
            expected = (a[i, 0] - a[seed, 0]) * zoom
            slack = 9 + 0.3 * _square(b[i, 1]) + 0.06 * _square(expected)
            agrees[i] = _square(b[i, 0] - b[seed, 0] - expected) < slack
            if agrees[i] and counted[firsts[i]] != seed:
                counted[firsts[i]] = seed
                n += 1
        if n > most:
            most, best, agrees = n, agrees, best
    return best


@kernel
def guided_pairs(
    a: np.ndarray, a_codes: np.ndarray, b: np.ndarray, b_codes: np.ndarray, slack: float, limit: int
) -> np.ndarray:
    """Return rows of (i, j, distance), as `closest_pairs` does, for a that is mapped onto b."""
    pairs = np.full((len(a), 3), limit + 1)
    for i in range(len(a)):
        reach = slack**2 + 0.25 * _square(a[i, 1])
        for j in range(len(b)):
            if _square(b[j, 0] - a[i, 0]) < reach:
                distance = _distance(a_codes, i, b_codes, j)
                if distance < pairs[i, 2] and _square(b[j, 1] - a[i, 1]) < 0.25 * _square(a[i, 1]):
                    pairs[i, 0], pairs[i, 1], pairs[i, 2] = i, j, distance
    return pairs


@kernel
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag

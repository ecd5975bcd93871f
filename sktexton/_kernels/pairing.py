"""Compares the binary codes of keypoints: with an inverted file, and between two images."""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import uint64

from . import kernel

N_CLOSEST = 3  # A repeating pattern has several equally good partners for a point.
# A posting is one 64-bit number. From the lowest bit, it holds a signature, an angle and an image.
SIGNATURE_BITS, ANGLE_BITS, IMAGE_BITS = 44, 5, 15
SIGNATURE = uint64(2**SIGNATURE_BITS - 1)
IMAGE_SHIFT = uint64(SIGNATURE_BITS + ANGLE_BITS)


@intrinsic
def _count_bits(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def close_postings(
    words: np.ndarray, signatures: np.ndarray, starts: np.ndarray, postings: np.ndarray, limit: int
) -> np.ndarray:
    """Return rows of (point, entry, distance): each point's closest posting in each image.

    Point i looks under ``words[i]``, of which -1 is none. Word w has the postings from
    ``starts[w]`` to ``starts[w + 1]``. Signatures may differ in ``limit`` bits.
    """
    room = 0
    for word in words.ravel():
        room += starts[word + 1] - starts[word] if word >= 0 else 0
    found, n = np.empty((room, 3), np.int32), 0
    last_row = np.full(2**IMAGE_BITS, -1, np.int32)
    for i in range(len(words)):
        first_row = n
        for word in words[i]:
            if word < 0:
                continue
            for entry in range(starts[word], starts[word + 1]):
                posting = postings[uint64(entry)]
                distance = np.int64(_count_bits((posting ^ signatures[i]) & SIGNATURE))
                if distance <= limit:
                    row = last_row[posting >> IMAGE_SHIFT]
                    if row < first_row:
                        last_row[posting >> IMAGE_SHIFT] = n
                        found[n, 0], found[n, 1], found[n, 2] = i, entry, distance
                        n += 1
                    elif distance < found[row, 2]:
                        found[row, 1], found[row, 2] = entry, distance
    return found[:n]


@kernel
def closest_pairs(a: np.ndarray, b: np.ndarray, limit: int) -> np.ndarray:
    """Return rows of (i, j, distance): for each code j of b, its N_CLOSEST in a within the limit.

    A code is a row of two 64-bit numbers.
    """
    pairs, n = np.empty((N_CLOSEST * len(b), 3), np.int64), 0
    closest, distances = np.zeros(N_CLOSEST, np.int64), np.empty(N_CLOSEST, np.int64)
    low, high = a[:, 0].copy(), a[:, 1].copy()
    for j in range(len(b)):
        x, y, worst = b[j, 0], b[j, 1], limit + 1
        for place in range(N_CLOSEST):
            distances[place] = worst
        for i in range(len(a)):
            distance = np.int64(_count_bits(low[i] ^ x) + _count_bits(high[i] ^ y))
            if distance < worst:
                place = N_CLOSEST - 1
                while place and distances[place - 1] > distance:
                    closest[place], distances[place] = closest[place - 1], distances[place - 1]
                    place -= 1
                closest[place], distances[place] = i, distance
                worst = distances[-1]
        for place in range(N_CLOSEST):
            if distances[place] <= limit:
                pairs[n, 0], pairs[n, 1], pairs[n, 2] = closest[place], j, distances[place]
                n += 1
    return pairs[:n]


@kernel
def asymmetric_distances(
    a: np.ndarray, bit_weights: np.ndarray, b: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Add up, for each pair (i, j), ``bit_weights[i]`` over the bits in which the codes differ."""
    distances, one = np.zeros(len(pairs)), uint64(1)
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        for part in range(2):
            unlike = a[i, part] ^ b[j, part]
            while unlike:
                lowest = np.int64(_count_bits(unlike ^ (unlike - one))) - 1
                distances[k] += bit_weights[i, 64 * part + lowest]
                unlike &= unlike - one
    return distances

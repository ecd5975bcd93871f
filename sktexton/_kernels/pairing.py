"""Compares the binary codes of keypoints: with an inverted file, and between two images."""

from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import uint32, uint64

from . import kernel, summing_kernel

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

    Point i looks under ``words[i]``, of which -1 is none. Word w has the postings from
    ``starts[w]`` to ``starts[w + 1]``. Signatures may differ in ``limit`` bits. ``rows`` has an
    entry for every number that an image can have, and those of -1 are left out.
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
                near[n_near] = entry  # With no branch, which would be mispredicted.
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

    A code is a row of four 32-bit numbers, and the last is unused. A repeating pattern has several
    equally good partners for a point.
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

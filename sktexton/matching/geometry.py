"""Geometric verification: aligns one image with another by their keypoints.

Unrelated images have some similar keypoints by chance. In two views of one flat object, the similar
keypoints are also arranged alike, so that a single transformation maps one set onto the other.

1. Keypoints with similar codes are paired, as tentative correspondences.
2. A keypoint has a position, a size and an orientation, so one pair is enough to propose a
   transformation. Each of the best pairs does, and an affine map is fitted to the pairs that agree
   with it, which are its *inliers*. The map with the highest inlier score wins. This is RANSAC,
   with the best pairs in place of random samples.
3. On demand, that map is refined to a homography, which also follows perspective.

`Alignment` does all three, and `Match` is the outcome as users see it. Every transformation here is
a 3x3 matrix that acts on columns of (x, y, 1).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._kernels.homography import TOLERANCES, refine
from .._kernels.matching import (
    asymmetric_distances,
    closest_pairs,
    largest_consensus,
    rough_consensus,
)
from .._threads import cached_property
from .keypoints import (
    MIRROR,
    N_BITS,
    STEPS,
    Extent,
    Keypoints,
    ascending,
    corners_of,
    working_to_image,
)

# These were tuned on half of the Grocery Store cartons.
MAX_HAMMING_DISTANCE = 28  # Between the codes of a pair.
ROUGH_HAMMING_DISTANCE = 18  # The same for a rough count. This one was set on Corel-10k.
PAIR_WIDTH = 0.13  # The asymmetric distance at which a pair's weight has fallen to 1/e.
N_SEEDS = 30  # Each of so many of the best pairs proposes a map,
MAX_PAIRS = 700  # and so many judge it.

_GRID = (np.indices((16, 16)).reshape(2, -1).T + 0.5) / 16  # Over the unit square.


@dataclass(frozen=True)
class Match:
    """Where a query lies in another image.

    Attributes
    ----------
    corners : tuple of four (x, y)
        The query's top left, top right, bottom right and bottom left corners, in pixels of the
        other image, upright and at full size. They lie outside it where the query shows more.
    n_points : int
        The number of inliers, which are distinct keypoints that agree with the transformation.
    points : ndarray of shape (n_points, 2, 2)
        The (x, y) of each of them in the query, and in the other image.
    outline : tuple of four (x, y)
        The other image's four corners, in that order, in pixels of the query. If a box was drawn,
        these and ``points`` are still in pixels of the whole query.

    See Also
    --------
    match_images : Finds the match of two images.
    """

    corners: tuple[tuple[float, float], ...]
    n_points: int
    points: np.ndarray = field(
        default_factory=lambda: np.empty((0, 2, 2)), repr=False, compare=False
    )
    outline: tuple[tuple[float, float], ...] = ()


def whole_match(size: tuple[int, int], to_whole: np.ndarray) -> Match:
    """Return the match of an image with itself, which needs no keypoints."""
    corners = corners_of(size)
    return Match(_as_tuples(corners), 0, outline=_as_tuples(transform(to_whole, corners)))


def claim_same_region(a: Match, b: Match) -> bool:
    """Tell whether two matches claim one part of a query: each outline has the other's points."""

    def share_inside(match: Match, other: Match) -> float:
        if not other.n_points:  # It is identical, and so all of the query.
            return 1
        starts = np.array(match.outline)
        edges, offsets = np.roll(starts, -1, axis=0) - starts, other.points[:, :1] - starts
        sides = np.sign(edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0])
        return float(np.mean(abs(sides.sum(axis=1)) == 4))

    return min(share_inside(a, b), share_inside(b, a)) > 0.5


def number_objects(matches: Sequence[Match]) -> list[int]:
    """Number the different objects that some matches of one query show, from 1.

    Matches that claim the same region of the query, as copies of one picture do, share a number.
    """
    firsts: list[Match] = []
    numbers = []
    for match in matches:
        same = (i for i, first in enumerate(firsts) if claim_same_region(first, match))
        if (number := next(same, len(firsts))) == len(firsts):
            firsts.append(match)
        numbers.append(number + 1)
    return numbers


class Correspondences(NamedTuple):
    """Tentative correspondences: points of a and of b with alike codes, the most alike first."""

    in_a: np.ndarray
    in_b: np.ndarray
    weights: np.ndarray  # From 0 to 1.


def find_correspondences(a: Keypoints, b: Keypoints) -> Correspondences:
    """Pair the keypoints of a and b that have similar codes, and weigh each pair.

    A keypoint may be in several pairs, since in a repeating pattern its nearest partner is often
    the wrong one. If a is a query, a differing bit costs less the nearer it was to flipping.
    """
    codes_a, codes_b = a.codes.view("<u4"), b.codes.view("<u4")
    pairs = closest_pairs(codes_a, codes_b, MAX_HAMMING_DISTANCE)
    if a.bit_weights is None:  # The bits that flip are mostly the unsure ones, hence the square.
        distances = 2 * (pairs[:, 2] / N_BITS) ** 2
    else:
        distances = asymmetric_distances(codes_a, a.bit_weights, codes_b, pairs)
    order = ascending(distances)[: max(MAX_PAIRS, len(b))]
    weights = np.exp(-((distances[order].astype(float) / PAIR_WIDTH) ** 2))
    return Correspondences(pairs[order, 0], pairs[order, 1], weights)


class Alignment:
    """The transformation between two sets of keypoints that has the most inliers.

    There is always one, however poor, so look at ``inlier_score`` before you trust it. The affine
    map is found at once. The homography costs more, and is fitted when it is first used.

    Parameters
    ----------
    a, b : Keypoints
        In a search, a is the query and b is the stored image.

    Attributes
    ----------
    pairs : Correspondences
    affine : ndarray of shape (3, 3)
        The matrix from a's working copy to b's that the most pairs agree with.
    support : ndarray of shape (n_pairs,)
        How much each pair counts as an inlier, from 0 to 1.
    inlier_score : float
        The sum of that, which is a soft count of the inliers.

    See Also
    --------
    Agreement : Compares the pixels of two images, once they are aligned.
    """

    def __init__(self, a: Keypoints, b: Keypoints) -> None:
        self.pairs = pairs = find_correspondences(a, b)
        self._frames_a, self._frames_b = a.frames.take(pairs.in_a, 0), b.frames.take(pairs.in_b, 0)
        self._positions_a, self._positions_b = self._frames_a[:, :, 2], self._frames_b[:, :, 2]
        self._spots = b.spots[pairs.in_b]
        self.affine, self.support = np.eye(3), np.zeros(0)
        if len(pairs.weights):
            self.affine[:2], self.support = largest_consensus(
                self._frames_a, self._frames_b, self._spots, pairs.weights, N_SEEDS
            )
        self.inlier_score = float(self.support.sum())

    @cached_property
    def centre(self) -> np.ndarray:
        """The middle of the inliers, in a."""
        return self.support @ self._positions_a / self.inlier_score

    @property
    def homography(self) -> np.ndarray:
        """The matrix from a's working copy to b's."""
        return self._refined[0]

    @property
    def inliers(self) -> tuple[np.ndarray, np.ndarray]:
        """The (x, y) in a, and those in b, of the distinct pairs that the homography explains."""
        inliers = self._refined[1]
        return self._positions_a[inliers], self._positions_b[inliers]

    @property
    def unique_share(self) -> float:
        """The share of the inliers whose points in b have no better partner elsewhere in a.

        It is low for a repeating pattern.
        """
        spots, best_pairs = np.unique(self._spots, return_index=True)
        best_partners = np.zeros((spots.max() + 1, 2))
        best_partners[spots] = self._positions_a[best_pairs]
        gaps = np.hypot(*(self._positions_a - best_partners[self._spots]).T)
        return float(self.support[gaps < TOLERANCES[0]].sum() / self.inlier_score)

    def to_match(self, a: Extent, b: Extent, to_whole: np.ndarray) -> Match:
        """Express the alignment in the pixels of the two images, not of their working copies.

        ``to_whole`` maps a to the picture that it was cut from.
        """
        matrix = working_to_image(b) @ self.homography @ np.linalg.inv(working_to_image(a))
        corners = transform(matrix, corners_of(a.size))
        outline = transform(to_whole @ np.linalg.inv(matrix), corners_of(b.size))
        in_a, in_b = self.inliers
        points = [
            transform(to_whole @ working_to_image(a), in_a),
            transform(working_to_image(b), in_b),
        ]
        return Match(_as_tuples(corners), len(in_a), np.stack(points, axis=1), _as_tuples(outline))

    @cached_property
    def _refined(self) -> tuple[np.ndarray, np.ndarray]:
        """The homography, and its inliers' numbers."""
        frames = self._frames_a, self._frames_b
        homography, weights = refine(*frames, self.pairs.weights, self.support, self.affine)
        inliers = np.flatnonzero(weights)
        one_for_each_spot = np.unique(self._spots[inliers], return_index=True)[1]
        return homography, inliers[one_for_each_spot]


def count_rough_inliers(a: np.ndarray, b: np.ndarray) -> int:
    """Count the close pairs that one similarity transform explains, with or without a mirror.

    The two are keypoints as they are stored. This costs a fraction of an `Alignment`, and so can
    spare one to most unrelated images.
    """
    ours, theirs = (each["code"].copy() for each in (a, b))
    counts = []
    for is_mirrored, codes in (False, ours), (True, ours ^ MIRROR.view("<u4")[:3]):
        pairs = closest_pairs(codes, theirs, ROUGH_HAMMING_DISTANCE)
        counts.append(rough_consensus(a, b, pairs[:MAX_PAIRS], STEPS, is_mirrored))
    return max(counts)


def transform(matrix: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Map rows of (x, y) by a homography. Those beyond the horizon go far away."""
    mapped = matrix[:, :2] @ positions.T + matrix[:, 2:]  # NumPy is slow along short rows.
    return (mapped[:2] / np.maximum(mapped[2], 1e-3)).T


def scaling(old_size: tuple[int, int], new_size: tuple[int, int]) -> np.ndarray:
    """Return the matrix from an image to a resized copy of it."""
    across, down = new_size[0] / old_size[0], new_size[1] / old_size[1]
    return np.array([[across, 0, 0], [0, down, 0], [0, 0, 1]])


def covered_share(matrix: np.ndarray, size_a: tuple[int, int], size_b: tuple[int, int]) -> float:
    """Return the share of image a that a matrix maps into image b, going by a square grid."""
    x, y = transform(matrix, _GRID * size_a).T
    return float(np.mean((x >= 0) & (x <= size_b[0]) & (y >= 0) & (y <= size_b[1])))


def covered_shares(matrix: np.ndarray, a: Extent, b: Extent) -> tuple[float, float]:
    """Return the share of each working copy that the other covers."""
    return (
        covered_share(matrix, a.working_size, b.working_size),
        covered_share(np.linalg.inv(matrix), b.working_size, a.working_size),
    )


def zoom_at(matrix: np.ndarray, position: np.ndarray) -> float:
    """Return how much a homography enlarges lengths at one position."""
    depth = max(abs(matrix[2, :2] @ position + matrix[2, 2]), 1e-3)
    return math.sqrt(abs(np.linalg.det(matrix)) / depth**3)


def _as_tuples(corners: np.ndarray) -> tuple[tuple[float, float], ...]:
    return tuple(map(tuple, corners.round(1).tolist()))

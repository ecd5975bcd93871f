"""The geometric check: whether one view in perspective lays one image on another, and where."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._kernels.pairing import closest_pairs, guided_pairs, largest_consensus
from .agreement import Overlap, apply
from .features import Features

CLOSE_BITS, GUIDED_BITS = 24, 28  # Of 96 that may differ: anywhere, and where a point should be.
N_SEEDS, MOST_PAIRS = 80, 600
SEED_POINTS, FEWEST_POINTS = 5, 8
CHANCE_SHARE = 0.008  # Of the pairs of alike points, about so many more lie alike by chance.
SURE_SHARE, ENOUGH_SURE = 0.55, 13
# The ways to pass: the points, the spread and the likeness that each takes.
VERDICTS = (FEWEST_POINTS, 0.3, 0.68), (FEWEST_POINTS, 0.5, 0.45), (45, 0.37, 0.25), (25, 0.6, -1)
PERSPECTIVE_POINTS = 12  # With fewer, a perspective would bend to fit chance pairs.
SLACKS = 5.0, 3.5, 2.5  # Pixels, in each round of fitting and pairing again.


@dataclass(frozen=True)
class Match:
    """Where a query lies in another image.

    Attributes
    ----------
    corners : tuple of four (x, y)
        The query's top left, top right, bottom right and bottom left corners, in pixels of the
        other image, upright and at full size. They lie outside it where the query shows more.
    n_points : int
        The number of distinct keypoints that agree.
    points : ndarray of shape (n_points, 2, 2)
        The (x, y) of each of them in the query, and in the other image.
    """

    corners: tuple[tuple[float, float], ...]
    n_points: int
    points: np.ndarray = field(
        default_factory=lambda: np.empty((0, 2, 2)), repr=False, compare=False
    )


class Alignment(NamedTuple):
    a: Features
    b: Features
    matrix: np.ndarray  # From a's working copy to b's.
    pairs: np.ndarray  # Complex places, in a and in b.
    n_sure: int  # The pairs whose point in a is more like its partner than like any other.
    overlap: Overlap

    @property
    def is_match(self) -> bool:
        n_points = len(self.pairs)
        # One cloth lines up with another of its motif, but each point then fits elsewhere as well.
        if self.n_sure < min(max(SURE_SHARE * n_points, FEWEST_POINTS - 1), ENOUGH_SURE):
            return False
        # Many points can agree within a watermark, so much of what overlaps must agree too.
        likeness, spread = self.overlap.likeness, self.overlap.spread
        return any(
            n_points >= points and spread >= least_spread and not likeness < least_likeness
            for points, least_spread, least_likeness in VERDICTS
        )

    def to_match(self) -> Match:
        (width, height), a, b = self.a.size, self.a.to_image, self.b.to_image
        outline = np.array([0, width, width + 1j * height, 1j * height])
        corners = apply(b @ self.matrix @ np.linalg.inv(a), outline)
        points = np.column_stack([apply(a, self.pairs[:, 0]), apply(b, self.pairs[:, 1])])
        rounded = tuple((round(z.real, 1), round(z.imag, 1)) for z in corners.tolist())
        return Match(rounded, len(points), np.dstack([points.real, points.imag]))


def find_match(query: Features, other: Features) -> Alignment | None:
    """Return an alignment that passes the check, of the query or of its mirror image."""
    return next((found for found in alignments(query, other) if found.is_match), None)


def alignments(a: Features, b: Features) -> Iterator[Alignment]:
    """Align a as it is and mirrored, the likelier way first."""
    starts = []
    for side in (a, a.mirrored):
        closest = closest_pairs(side.codes, b.codes, GUIDED_BITS)
        starts.append((side, _consensus(side, b, closest.reshape(-1, 3)), closest[:, 0, 2]))
    most = max(len(pairs) for _, pairs, _ in starts)
    for side, pairs, least in sorted(starts, key=lambda start: -len(start[1])):
        if len(pairs) >= max(most / 2, 1) and (found := _refine(side, b, pairs, least)):
            yield found


def _consensus(a: Features, b: Features, pairs: np.ndarray) -> np.ndarray:
    """Keep the pairs of alike points that lie roughly alike."""
    pairs = pairs[pairs[:, 2] <= CLOSE_BITS]
    if len(pairs) < FEWEST_POINTS:
        return pairs[:0]
    pairs = pairs[np.argsort(pairs[:, 2], kind="stable")[:MOST_PAIRS]]
    i, j = pairs[:, 0].copy(), pairs[:, 1]
    needed = SEED_POINTS + int(CHANCE_SHARE * len(pairs))
    agreeing = pairs[largest_consensus(a.frames[i], b.frames[j], i, N_SEEDS)]
    if len(agreeing) >= needed:
        agreeing = _distinct(a, b, agreeing)
    return agreeing if len(agreeing) >= needed else pairs[:0]


def _refine(a: Features, b: Features, pairs: np.ndarray, least: np.ndarray) -> Alignment | None:
    """Fit a view and pair the points again by it. ``least`` is each one's distance to any of b."""
    for slack in SLACKS:
        places = _places(a, b, pairs)
        matrix = _robust_fit(places, slack)
        if not _is_plausible(matrix, places[:, 0]):
            return None
        start = apply(matrix, a.frames[:, 0])
        mapped = np.column_stack([start, apply(matrix, a.frames.sum(axis=1)) - start])
        pairs = guided_pairs(mapped, a.codes, b.frames, b.codes, slack, GUIDED_BITS)
        pairs = pairs[pairs[:, 2] <= GUIDED_BITS]
        pairs = _distinct(a, b, pairs[np.argsort(pairs[:, 2], kind="stable")])
        if len(pairs) < (FEWEST_POINTS if slack == SLACKS[-1] else SEED_POINTS):
            return None
    places, n_sure = _places(a, b, pairs), int(np.sum(pairs[:, 2] <= least[pairs[:, 0]]))
    return Alignment(a, b, matrix, places, n_sure, Overlap(a, b, matrix, places[:, 1]))


def _places(a: Features, b: Features, pairs: np.ndarray) -> np.ndarray:
    return np.column_stack([a.frames[pairs[:, 0], 0], b.frames[pairs[:, 1], 0]])


def _distinct(a: Features, b: Features, pairs: np.ndarray) -> np.ndarray:
    """Keep the first pair at each place, on either side. A blob may face two ways."""
    for side, features in enumerate((a, b)):
        pairs = pairs[np.sort(np.unique(features.spots[pairs[:, side]], return_index=True)[1])]
    return pairs


def _robust_fit(places: np.ndarray, slack: float) -> np.ndarray:
    """Fit by least squares, again and again with less weight on the pairs that are far off."""
    centres = places.mean(axis=0)
    scales = np.maximum(abs(places - centres).mean(axis=0), 1)
    a, b = ((places - centres) / scales).T
    one = np.ones(len(a))
    # Columns for a turn and zoom, a shift, a stretch and a perspective, as complex equations.
    design = np.array([a, 1j * a, one, 1j * one, a.conj(), 1j * a.conj(), -a.real * b, -a.imag * b])
    # The fewer the points, the more the last two are held back.
    restraint = np.diag(
        [1e-9] * 4 + [0.02] * 2 + [0.05 if len(a) >= PERSPECTIVE_POINTS else 99] * 2
    )
    weights = one
    for _ in range(4):
        weighted = design.conj() * weights
        h = np.linalg.solve((weighted @ design.T).real + restraint, (weighted @ b).real)
        weights = 1 / (1 + (abs(h @ design - b) * scales[1] / slack) ** 2) ** 1.5
    unit = np.array(
        [[h[0] + h[4], h[5] - h[1], h[2]], [h[1] + h[5], h[0] - h[4], h[3]], [*h[6:], 1]]
    )
    (x, u), (y, v), (s, t) = centres.real, centres.imag, scales
    return (
        [[t, 0, u], [0, t, v], [0, 0, 1]]
        @ unit
        @ [[1 / s, 0, -x / s], [0, 1 / s, -y / s], [0, 0, 1]]
    )


def _is_plausible(matrix: np.ndarray, places: np.ndarray) -> bool:
    """Refuse a view that folds the image, or that sees it nearly edge on."""
    centre = places.mean()
    start, right, down = apply(matrix, centre + np.array([0, 1, 1j]))
    kept, flipped = (
        abs(right - start - 1j * (down - start)),
        abs(right - start + 1j * (down - start)),
    )
    return bool(flipped < 0.55 * kept and abs(np.linalg.det(matrix)) > 1e-6)

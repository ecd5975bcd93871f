"""Groups the copies of one picture, in time that grows about as the collection does."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..descriptors.embedding import N_COLORS, TextonEmbedding, color_likeness, encode, is_grey
from ..images import ImageError, ImageSource, map_chunks, open_picture
from ..retrieval import Retriever, without_self
from .agreement import Overlap
from .details import greatest_difference
from .features import Features, features_of
from .geometry import alignments

FEWEST_SHARED, N_CANDIDATES = 2, 6  # Equal keys that make a candidate; candidates for an image.
N_FOLLOWING = 4  # Images with one key are each paired with the next few, not with all.
FEW_POINTS = 60  # An image with fewer may share no key with its copy.
# A copy lies wholly within its original, and shows half of it or more.
LEAST_SHARES, LEAST_LIKENESS, LEAST_SPREAD, LEAST_SURE = (0.5, 0.95), 0.88, 0.45, 0.4
MOST_STRAY = 0.8  # Pixels. In another photo, points stray further from a mere turn and zoom.
# Cosine distances. Blank sketches always agree, so without keypoints the look must agree too.
NEAR_DISTANCE, BLANK_DISTANCE = 0.3, 0.03
SAME_COLORS = 0.88
N_NEAR = 5  # The look-alikes that an image with few keypoints is compared with.
SAME_SKETCH, IN_PLACE = 0.95, 2.0  # A likeness, and a mean difference in grey levels.
MOST_DIFFERENCE = 0.6  # A palette of 64 colours gives up to 0.5, and a changed word over 1.


def find_duplicates(
    images: Iterable[int],
    features: Callable[[int], Features],
    nearest: Callable[[list[int]], tuple[np.ndarray, np.ndarray]],
    codes: Callable[[int], np.ndarray],
    source: Callable[[int], ImageSource] | None,
) -> list[set[int]]:
    """Return groups of images, single ones included.

    ``codes`` gives an image's description, of which only the colours are used.
    ``nearest`` gives the distances from some images to their nearest others, and their numbers.
    ``source`` gives an image's pixels, if they are to be had, for a last look at each pair.
    """

    def merge_if_same(a: int, b: int, overlap: Overlap | None) -> None:
        if overlap is None:
            return
        matrix = overlap.b.to_image @ overlap.matrix @ np.linalg.inv(overlap.a.to_image)
        with suppress(ImageError, OSError):  # A file that has gone is no copy.
            if not source or greatest_difference(source(a), source(b), matrix) <= MOST_DIFFERENCE:
                groups.merge(a, b)

    groups, plain = DisjointSet(), []
    keys: list[np.ndarray] = [np.empty(0, np.uint64)]
    for image in images:
        groups.add(image)
        bits = features(image).points["code"][:, 0]  # The 32 that a mirror leaves alone.
        keys.append(np.unique(bits).astype(np.uint64) << 32 | np.uint64(image))
        if len(bits) < FEW_POINTS:
            plain.append(image)
    for a, b in _candidates(np.concatenate(keys)).tolist():
        if not groups.connected(a, b) and _same_colors(codes(a), codes(b)):
            merge_if_same(a, b, _as_copy(features(a), features(b)))
    for a, distances, others in zip(plain, *nearest(plain), strict=True) if plain else ():
        for distance, b in zip(distances, others.tolist(), strict=True):
            if distance < NEAR_DISTANCE and b in groups and not groups.connected(a, b):
                merge_if_same(a, b, _as_plain_copy(features(a), features(b), distance))
    return groups.subsets()


def copies_among(images: list[ImageSource], n_jobs: int | None) -> list[set[int]]:
    """Return the positions of each set of duplicates in a list, single images included."""
    found = [each for chunk in map_chunks(_read, list(enumerate(images)), n_jobs) for each in chunk]
    same: dict[bytes, list[int]] = {}
    for position, (digest, _, _) in enumerate(found):
        same.setdefault(digest, []).append(position)
    firsts = [positions[0] for positions in same.values()]

    def nearest(plain: list[int]) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.asarray(
            TextonEmbedding(n_jobs=n_jobs).fit_transform([images[i] for i in firsts])
        )
        rows = np.searchsorted(firsts, plain)
        hits = Retriever(N_NEAR + 1, metric="cosine").fit(vectors).kneighbors(vectors[rows])
        distances, others = without_self(hits, rows)
        return distances, np.take(firsts, others)

    groups = find_duplicates(
        firsts,
        lambda i: Features.from_bytes(found[i][1]),
        nearest,
        lambda i: found[i][2],
        images.__getitem__,
    )
    return [{position for first in group for position in same[found[first][0]]} for group in groups]


def _read(images: Sequence[tuple[int, ImageSource]]) -> list[tuple[bytes, bytes, np.ndarray]]:
    found = []
    for position, image in images:
        with open_picture(image, position) as picture:
            colors = encode(picture)[:N_COLORS].copy()
            found.append((picture.digest, features_of(picture).to_bytes(), colors))
    return found


def _same_colors(a: np.ndarray, b: np.ndarray) -> bool:
    """Keypoints are blind to colour, but another colourway is no copy. A grey one is."""
    return is_grey(a) or is_grey(b) or color_likeness(a, b) >= SAME_COLORS


def _candidates(keys: np.ndarray) -> np.ndarray:
    """Return the pairs of images that have the most keys in common."""
    keys.sort()
    codes, images = (keys >> 32).astype(np.uint32), keys.astype(np.uint32)
    found = []
    for step in range(1, N_FOLLOWING + 1):
        same = np.flatnonzero(codes[step:] == codes[:-step])
        found.append(images[same].astype(np.int64) << 32 | images[same + step])
    joined, counts = np.unique(np.concatenate(found), return_counts=True)
    joined, counts = joined[counts >= FEWEST_SHARED], counts[counts >= FEWEST_SHARED]
    pairs = np.column_stack([joined >> 32, joined & 0xFFFFFFFF])[np.argsort(-counts, kind="stable")]
    ends = pairs.ravel()
    order = np.argsort(ends, kind="stable")
    ranks = np.empty(len(ends), int)
    ranks[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    return pairs[ranks.reshape(-1, 2).min(axis=1) < N_CANDIDATES]


def _as_copy(a: Features, b: Features) -> Overlap | None:
    for alignment in alignments(a, b):
        overlap, places = alignment.overlap, alignment.pairs
        x, y = (places - places.mean(axis=0)).T
        zoom = np.vdot(x, y) / np.vdot(x, x)
        if (
            np.median(abs(y - x * zoom)) <= MOST_STRAY * max(abs(zoom), 1)
            and alignment.n_sure >= LEAST_SURE * len(places)
            and np.all(np.sort(overlap.shares) >= LEAST_SHARES)
            and overlap.likeness >= LEAST_LIKENESS
            and overlap.spread >= LEAST_SPREAD
        ):
            return overlap
    # Hard compression moves a small picture's points, but leaves its sketch where it was.
    is_in_place = abs(a.sketch.astype(int) - b.sketch).mean() < IN_PLACE
    return _laid_on(a, b, np.eye(3), SAME_SKETCH) if is_in_place else None


def _as_plain_copy(a: Features, b: Features, distance: float) -> Overlap | None:
    """Lay one sketch on the other in each of the eight ways."""
    if min(a.sketch.std(), b.sketch.std()) < 2:
        return _laid_on(a, b, np.eye(3), -1) if distance < BLANK_DISTANCE else None
    quarter = np.array([[0, -1, 1], [1, 0, 0], [0, 0, 1]])
    turns = (np.linalg.matrix_power(quarter, n) for n in range(4))
    tries = (_laid_on(side, b, turn, SAME_SKETCH) for turn in turns for side in (a, a.mirrored))
    return next(filter(None, tries), None)


def _laid_on(a: Features, b: Features, turn: np.ndarray, likeness: float) -> Overlap | None:
    """Lay all of a on all of b, by a turn of the unit square, if that makes them so alike."""
    from_a, to_b = (np.diag([*each.working_size, 1.0]) for each in (a, b))
    overlap = Overlap(a, b, to_b @ turn @ np.linalg.inv(from_a), np.empty(0))
    return overlap if likeness < 0 or overlap.likeness >= likeness else None

"""Finds the near-duplicates among images: the versions of one picture, or of one moment.

It goes by what an index keeps of them, and opens no file. Two images are near-duplicates if one
can be registered on the other, as a whole or by its keypoints, and their patterns then agree. That
is not transitive, so each member of a set is checked against its largest.

The constants were tuned on copies of 40 pictures from Wang, Batik300, DTD and the samples. Errors
are in grey levels.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from .._progress import progress
from ..images import map_chunks
from ..matching import (
    Agreement,
    Alignment,
    Features,
    covered_shares,
    scaling,
    warp,
    working_to_image,
)
from .fingerprint import (
    SIDE,
    TO_YCBCR,
    Fingerprint,
    Subject,
    are_arranged_alike,
    points_of,
    reoriented_thumbnails,
    sharing_keypoints,
)

Pair = tuple[int, int]

# The thumbnails of a whole copy and its original.
MAX_THUMBNAIL_ERROR = 2.5  # Their mean error,
MAX_GREY_ERROR = 12.0  # or this if only one is grey, since programs make grey in different ways.
SPRITE_ERROR = 60.0  # Few pixels shrink unevenly, so this over the shorter side is added.
MAX_COLOR_OFFSET = 2.5  # How far their mean colours may differ.
ROTATION_PENALTY = 0.3  # This is added to any other fit's error, so that an upright one wins a tie.
TIE_MARGIN = 0.5  # All fits that are this near to the best are tried.

# The keypoints and stored thumbnails of two versions of one picture.
MIN_INLIERS_TO_REGISTER = 5.0  # These are enough to register them.
MIN_INLIERS = 8.0
MIN_COVERAGE = 0.6  # Of either picture.
MIN_AGREEMENT = 0.68
# Tuned on crops and rotations of 129 pictures from Wang, Corel-10k, Batik300 and DTD, against the
# chequerboards of DTD.
MIN_DISTINCTIVE_SHARE = 0.5  # Of the inliers, whose keypoints must not repeat within their image.

_FLIP_X = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])  # Of the unit square.
_FLIP_Y = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
# Whether each of the eight orientations transposes, flips across and flips down, in that order.
_ORIENTATIONS = list(product([False, True], repeat=3))
_PIXELS = np.arange(SIDE**2).reshape(SIDE, SIDE)
_REORIENTED_PIXELS = np.array(
    [
        (_PIXELS.T if transposes else _PIXELS)[:: -1 if down else 1, :: -1 if across else 1].ravel()
        for transposes, across, down in _ORIENTATIONS
    ]
)


def near_duplicate_sets(
    subjects: list[Subject], n_threads: int, n_kept: int | None = None
) -> list[list[int]]:
    """Return the positions in each set, with its largest picture first.

    With ``n_kept``, the first of each set is one of so many leading subjects, and the rest are not.
    """
    if not subjects or n_kept in (0, len(subjects)):
        return []
    points = [points_of(each.features()) for each in progress("Reading keypoints", subjects)]
    pairs = _candidates(subjects, points, n_threads, n_kept)
    linked = DisjointSet(np.unique(pairs).tolist())
    for a, b in pairs:
        linked.merge(a, b)
    components = defaultdict(list)
    for pair in pairs:
        components[linked[pair[0]]].append(pair)
    find = partial(_sets_in, subjects, points, n_kept is not None)
    chunks = map_chunks(find, list(components.values()), n_threads, 16, "Aligning", "set")
    return [found for chunk in chunks for found in chunk]


def _candidates(
    subjects: list[Subject], points: list[np.ndarray], n_threads: int, n_kept: int | None
) -> list[Pair]:
    thumbnails = np.reshape([s.fingerprint.thumbnail for s in subjects], (-1, SIDE, SIDE, 3))
    everyone = np.arange(len(subjects))
    asking, offered, is_kept = everyone, everyone, None
    if n_kept is not None:
        asking, offered, is_kept = everyone[n_kept:], everyone[:n_kept], everyone < n_kept
    by_keypoints = sharing_keypoints(points, is_kept, n_threads)
    pairs = np.vstack([reoriented_thumbnails(thumbnails, asking, offered), by_keypoints])
    return list(dict.fromkeys(map(tuple, np.sort(pairs, axis=1).tolist())))


def _sets_in(
    subjects: list[Subject],
    points: list[np.ndarray],
    is_against: bool,
    components: Sequence[list[Pair]],
) -> list[list[int]]:
    """Return the sets in some connected components of the candidate pairs."""
    features = lru_cache(64)(lambda i: subjects[i].features())

    @cache
    def are_related(a: int, b: int) -> bool:
        whole = register_whole(subjects[a].fingerprint, subjects[b].fingerprint)
        may_align = are_arranged_alike(points[a], points[b])
        if not (whole or may_align):
            return False  # Most pairs end here, with nothing read from the index.
        ours, theirs = features(a), features(b)
        if not (ours and theirs):
            return False
        is_whole_copy = any(_look_the_same(ours, theirs, matrix) for matrix in whole)
        return is_whole_copy or (may_align and shared_content(ours, theirs) is not None)

    def size_rank(i: int) -> tuple[int, int]:
        width, height = subjects[i].fingerprint.size
        return -width * height, i

    if is_against:
        return [found for pairs in components for found in _against(pairs, are_related)]
    return [found for pairs in components for found in _among(pairs, are_related, size_rank)]


def _against(pairs: list[Pair], are_related: Callable[[int, int], bool]) -> list[list[int]]:
    """Put the second of each pair in the set of the first kept image that it is a version of."""
    sets: dict[int, list[int]] = {}
    placed = set()
    for kept, other in pairs:
        if other not in placed and are_related(kept, other):
            sets.setdefault(kept, [kept]).append(other)
            placed.add(other)
    return list(sets.values())


def _among(
    pairs: list[Pair], are_related: Callable[[int, int], bool], rank: Callable[[int], Pair]
) -> list[list[int]]:
    """Merge two sets if their first members are related. Then check all the members."""
    members = {i: [i] for pair in pairs for i in pair}
    first_of = {i: i for i in members}
    for pair in 2 * pairs:  # Two versions of one picture meet only once it is the first of either.
        a, b = sorted(first_of[i] for i in pair)
        if a != b and are_related(a, b):
            first, second = sorted((a, b), key=rank)
            first_of |= dict.fromkeys(members[second], first)
            members[first] += members.pop(second)
    sets, strays = [], set()
    for first, group in members.items():
        others = [other for other in group[1:] if are_related(*sorted((first, other)))]
        strays |= set(group[1:]) - set(others)
        if others:
            sets.append([first, *sorted(others)])
    # Those that came in through a member which has lost its place may be versions of each other.
    left = [pair for pair in pairs if strays.issuperset(pair)]
    return sets + (_among(left, are_related, rank) if left else [])


def register_whole(a: Fingerprint, b: Fingerprint) -> list[np.ndarray]:
    """Return the rotations and mirrors under which all of a looks like all of b, the best first.

    Each is an affine matrix between the two, upright and at full size.
    """
    one_is_grey = a.is_grey != b.is_grey
    if not one_is_grey and abs(a.mean_color - b.mean_color).max() > MAX_COLOR_OFFSET:
        return []
    planes = TO_YCBCR[:, :1] if one_is_grey else TO_YCBCR
    ours, theirs = a.thumbnail @ planes, b.thumbnail @ planes
    limit = MAX_GREY_ERROR if one_is_grey else MAX_THUMBNAIL_ERROR
    limit += SPRITE_ERROR / min(*a.size, *b.size)

    reoriented = ours.reshape(SIDE**2, -1)[_REORIENTED_PIXELS]
    errors = abs(reoriented - theirs.reshape(SIDE**2, -1)).mean(axis=1).max(axis=1)

    fits = []
    for number in np.flatnonzero(errors <= limit):
        transposes, flips_x, flips_y = _ORIENTATIONS[number]
        is_upright = not (transposes or flips_x or flips_y)
        # Only an upright copy may have been stretched.
        if not is_upright and not _same_shape(a.size[::-1] if transposes else a.size, b.size):
            continue
        on_unit_square = np.eye(3)[[1, 0, 2]] if transposes else np.eye(3)
        if flips_x:
            on_unit_square = _FLIP_X @ on_unit_square
        if flips_y:
            on_unit_square = _FLIP_Y @ on_unit_square
        matrix = scaling((1, 1), b.size) @ on_unit_square @ scaling(a.size, (1, 1))
        fits.append((errors[number] + (0 if is_upright else ROTATION_PENALTY), matrix))
    fits.sort(key=lambda fit: fit[0])
    return [found for error, found in fits if error <= fits[0][0] + TIE_MARGIN]


def register_roughly(a: Features, b: Features) -> np.ndarray | None:
    """Return how a lies on b, however much else differs."""
    alignment = _align(a, b)
    return (
        _fit_affine(alignment, a, b) if alignment.inlier_score >= MIN_INLIERS_TO_REGISTER else None
    )


def shared_content(a: Features, b: Features) -> Agreement | None:
    """Compare two images by their keypoints. It is None unless most of one is in the other.

    Inliers that repeat within an image are no evidence, since any two chequerboards have them.
    It is for pairs that have passed `are_arranged_alike`.
    """
    alignment = _align(a, b)
    if alignment.inlier_score < MIN_INLIERS:
        return None
    pairs = alignment.pairs
    is_repeated = a.keypoints.is_repeated[pairs.in_a] | b.keypoints.is_repeated[pairs.in_b]
    if alignment.support[~is_repeated].sum() < MIN_DISTINCTIVE_SHARE * alignment.inlier_score:
        return None
    if max(covered_shares(alignment.homography, a.extent, b.extent)) < MIN_COVERAGE:
        return None
    agreement = Agreement(*_overlaid_thumbnails(alignment.homography, a, b))
    return agreement if agreement.share >= MIN_AGREEMENT else None


def _look_the_same(a: Features, b: Features, matrix: np.ndarray) -> bool:
    """Tell whether two registered thumbnails have one pattern, or both have none."""
    matrix = np.linalg.inv(working_to_image(b.extent)) @ matrix @ working_to_image(a.extent)
    agreement = Agreement(*_overlaid_thumbnails(matrix, a, b))
    return bool(np.average(agreement.agrees, weights=agreement.area + 1e-9) >= MIN_AGREEMENT)


def _same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Tell whether two sizes have one aspect ratio, to within two pixels."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= 2 * max(*a, *b)


def _align(a: Features, b: Features) -> Alignment:
    plain = Alignment(a.keypoints, b.keypoints)
    mirrored = Alignment(a.keypoints.mirrored, b.keypoints)
    return mirrored if mirrored.inlier_score > plain.inlier_score else plain


def _fit_affine(alignment: Alignment, a: Features, b: Features) -> np.ndarray | None:
    in_a, in_b = alignment.inliers
    affine = np.eye(3)
    affine[:2] = np.linalg.lstsq(np.column_stack([in_a, np.ones(len(in_a))]), in_b, rcond=None)[0].T
    if abs(np.linalg.det(affine)) < 1e-3:  # The points lie on one line.
        return None
    return working_to_image(b.extent) @ affine @ np.linalg.inv(working_to_image(a.extent))


def _overlaid_thumbnails(matrix: np.ndarray, a: Features, b: Features) -> tuple[np.ndarray, ...]:
    """Warp the finer thumbnail onto the coarser. Return the two, and where both are."""
    to_thumbnail_a = scaling(a.extent.working_size, a.thumbnail.size)
    to_thumbnail_b = scaling(b.extent.working_size, b.thumbnail.size)
    matrix = to_thumbnail_b @ matrix @ np.linalg.inv(to_thumbnail_a)
    zoom = np.sqrt(abs(np.linalg.det(matrix[:2, :2]))) / abs(matrix[2, 2])
    fine, coarse = a.thumbnail, b.thumbnail
    if zoom > 1:
        fine, coarse = coarse, fine
        matrix, zoom = np.linalg.inv(matrix), 1 / zoom
    warped, is_covered = warp(fine, np.linalg.inv(matrix), coarse.size, 1 / zoom)
    return warped, np.asarray(coarse), is_covered

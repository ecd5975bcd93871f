"""Groups the versions of each image in a list, so that an evaluation does not leak through them.

No index is needed, and nothing is deleted on the word of these groups. Unlike the sets that a
person chooses from, they are transitive: two crops of one photo belong on one side of a split.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

from .._progress import showing_progress
from .._validation import check_n_jobs
from ..images import ImageSource, as_image_list, map_each, open_picture
from ..matching import DECODED_AREA, Features, features_of
from .fingerprint import (
    TO_YCBCR,
    Fingerprint,
    is_grey,
    reoriented_thumbnails,
    sharing_keypoints,
    upright_thumbnails,
)
from .near_duplicates import shared_content

# These were tuned on resized and recompressed copies of 160 pictures from Wang, Corel-10k,
# Batik300, DTD, the Stanford set and the samples. Errors are in grey levels.
COMPARED_AREA = 256 * 256  # At most.
MIN_SIDE = 32  # Smaller images have too few pixels to tell a copy from a similar image.
MAX_THUMBNAIL_ERROR = 8.0  # The root mean square of two thumbnails' difference.
MAX_MEAN_ERROR = 0.16  # That of the luma, as a share of its standard deviation plus NOISE.
MAX_PEAK_ERROR = 0.35  # Its largest error, as a share of the local contrast plus FAINT_CONTRAST.
MAX_FINE_ERROR = 0.7  # That at full size, as a share of the deviation. Unrelated patterns have 1.4.
NOISE, FAINT_CONTRAST = 3, 20
# Compression errs all over, and an edit in one place. So the peak must also stay under this floor
# plus so many times the mean.
PEAK_FLOOR, PEAK_RATIO = 0.06, 6
MAX_CHROMA_ERRORS = 5.0, 30.0  # The mean and the peak.
# These were tuned on crops, rotations and colourways of 129 pictures from those sets.
MAX_COLOR_DIFFERENCE = 0.55
MAX_DIFFERING_SHARE = 0.2  # Of the region that the agreeing parts enclose.

ORIENTATIONS = None, *Image.Transpose


class Summary(NamedTuple):
    """What is kept of each image while the groups are sought."""

    digest: bytes
    thumbnail: np.ndarray
    features: bytes  # Packed, so that what a comparison unpacks does not pile up.


def near_duplicate_groups(
    X: Any, n_jobs: int | None = None, *, verbose: bool = False
) -> np.ndarray:
    """Give each image a group number, which its copies and near-duplicates share.

    Pass the result as ``groups`` to a splitter such as ``StratifiedGroupKFold``, or to `evaluate`,
    so that no version of a test image is among the training images. It writes nothing to disk.

    Two images are joined if one is the other resized, saved again, mirrored or rotated by quarter
    turns. They are also joined if their keypoints show that they share most of one image's content
    in the same colours, as a crop, a rotation or a lightly edited version does. Keypoints that
    repeat within an image are no evidence, so different chequerboards stay apart, and so does a
    crop of one. A grey version joins one colour version, and never ties two together. Two products
    whose packages share most of their design may be joined.

    Parameters
    ----------
    X : list, array or Series of shape (n_images,)
        Paths, bytes, binary files, PIL images or arrays, of any sizes. See `read_image`.
    n_jobs : int, default=None
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    groups : ndarray of shape (n_images,)
        Integers from 0, in the order of each group's first image.

    See Also
    --------
    ImageIndex.duplicates : List a folder's duplicates, for a person to choose from.
    metrics.evaluate : Takes ``groups``, and counts no hit from a query's own group.

    Examples
    --------
    >>> from skimage import data
    >>> from sktexton import near_duplicate_groups
    >>> cat = data.cat()
    >>> near_duplicate_groups([cat, data.coffee(), cat[40:, 90:], cat[::2, ::-2]])
    array([0, 1, 0, 0])
    """
    check_n_jobs(n_jobs)
    with showing_progress(verbose):
        return _near_duplicate_groups(as_image_list(X), n_jobs)


def _near_duplicate_groups(images: list[ImageSource], n_jobs: int | None) -> np.ndarray:
    summaries = map_each(partial(_summary, True), list(enumerate(images)), n_jobs, "Keypoints")
    linked, distinct = _identical(summaries)
    _link_copies(linked, images, summaries, distinct, ORIENTATIONS, n_jobs)

    points = [Features.from_bytes(summaries[i].features).points for i in distinct]
    pairs = distinct[sharing_keypoints(points, None, n_jobs)].tolist()  # The likeliest are first.
    pairs = [pair for pair in pairs if not linked.connected(*pair)]
    tasks = [[summaries[i].features for i in pair] for pair in pairs]
    verdicts = map_each(_share_content, tasks, n_jobs, "Aligning", "pair")
    pairs = [pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict]

    has_color = [not is_grey(summary.thumbnail) for summary in summaries]
    for a, b in pairs:
        if has_color[a] == has_color[b]:
            linked.merge(a, b)
    for pair in pairs:
        grey, colored = sorted(pair, key=has_color.__getitem__)
        if has_color[colored] and not any(has_color[i] for i in linked.subset(grey)):
            linked.merge(grey, colored)
    return _numbered(linked)


def copy_groups(images: list[ImageSource], n_jobs: int | None) -> np.ndarray:
    """Give each image a group number, which it shares only if it was resized or saved again."""
    summaries = map_each(partial(_summary, False), list(enumerate(images)), n_jobs, "Thumbnails")
    linked, distinct = _identical(summaries)
    _link_copies(linked, images, summaries, distinct, [None], n_jobs)
    return _numbered(linked)


def _summary(with_keypoints: bool, position: int, image: ImageSource) -> Summary:
    with open_picture(image, position) as picture:
        features = features_of(picture).to_bytes() if with_keypoints else b""
        fingerprint = Fingerprint.of(picture, DECODED_AREA if with_keypoints else COMPARED_AREA)
        return Summary(picture.digest, fingerprint.thumbnail, features)


def _identical(summaries: list[Summary]) -> tuple[DisjointSet, np.ndarray]:
    """Return the groups of identical images, and the position of the first of each."""
    linked, first_with = DisjointSet(range(len(summaries))), dict[bytes, int]()
    for position, summary in enumerate(summaries):
        linked.merge(position, first_with.setdefault(summary.digest, position))
    return linked, np.array(list(first_with.values()))


def _link_copies(
    linked: DisjointSet,
    images: list[ImageSource],
    summaries: list[Summary],
    distinct: np.ndarray,
    orientations: Sequence[Image.Transpose | None],
    n_jobs: int | None,
) -> None:
    """Join the images that are whole copies of each other, in any of these orientations."""
    thumbnails = np.array([summary.thumbnail for summary in summaries])
    found = [upright_thumbnails(thumbnails, distinct, distinct)]
    if any(orientation is not None for orientation in orientations):
        found.append(reoriented_thumbnails(thumbnails, distinct, distinct))
    pairs, tasks = [], []
    for a, b in np.unique(np.sort(np.vstack(found)), axis=0).tolist():
        ours, theirs = Image.fromarray(thumbnails[a]), thumbnails[b].astype(np.float32)
        for orientation in orientations:
            errors = (np.asarray(_oriented(ours, orientation)) - theirs) @ TO_YCBCR
            if np.square(errors).sum(axis=2).mean() <= MAX_THUMBNAIL_ERROR**2:
                pairs.append((a, b))
                tasks.append((images[a], images[b], orientation))
    verdicts = map_each(_is_copy, tasks, n_jobs, "Comparing", "pair")
    for pair, is_copy in zip(pairs, verdicts, strict=True):
        if is_copy:
            linked.merge(*pair)


def _is_copy(a: ImageSource, b: ImageSource, orientation: Image.Transpose | None) -> bool:
    """Tell whether two images differ only as resampling and compression make them."""
    images = [_oriented(_read(a), orientation), _read(b)]
    if max(min(image.size) for image in images) < MIN_SIDE:
        return False
    sides = np.min([image.size for image in images], axis=0)
    # A fine pattern would not survive the next step, so the middles are first compared as they are.
    ours, theirs = (_middle(image, sides) for image in images)
    spread = max(each.var(axis=(0, 1)).mean() for each in (ours, theirs)) ** 0.5
    if np.square(ours - theirs).mean() ** 0.5 > MAX_FINE_ERROR * spread + 2 * NOISE:
        return False
    # Halving and smoothing remove the fine detail, which each program treats in its own way.
    zoom = min(max(0.5, MIN_SIDE / sides.min()), math.sqrt(COMPARED_AREA / sides.prod()), 1)
    width, height = (max(round(zoom * side), 1) for side in sides)
    ours, theirs = (
        np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)) @ TO_YCBCR
        for image in images
    )
    errors = abs(gaussian_filter(ours - theirs, (1, 1, 0)))
    lumas = ours[..., 0], theirs[..., 0]
    contrast = np.minimum(*(maximum_filter(each, 7) - minimum_filter(each, 7) for each in lumas))
    mean = np.sqrt(np.square(errors[..., 0]).mean()) / (NOISE + lumas[0].std())
    peak = (errors[..., 0] / (FAINT_CONTRAST + contrast)).max()
    chroma = np.sqrt(np.square(errors[..., 1:]).mean()), errors[..., 1:].max()
    # Plain images have only their colours to tell them apart.
    chroma_limits = np.minimum(MAX_CHROMA_ERRORS, (1 + lumas[0].std()) * np.array([1, 6]))
    return bool(
        mean <= MAX_MEAN_ERROR
        and peak <= min(MAX_PEAK_ERROR, PEAK_FLOOR + PEAK_RATIO * mean)
        and np.all(chroma <= chroma_limits)
    )


def _middle(image: Image.Image, sides: np.ndarray) -> np.ndarray:
    """Return a central window of an image, as if that had been resized to these sides."""
    width, height = window = np.minimum(sides, math.isqrt(COMPARED_AREA)).tolist()
    left, top = (1 - window / sides) / 2 * image.size
    box = left, top, image.width - left, image.height - top
    return np.asarray(image.resize((width, height), box=box), np.float32)


def _share_content(a: bytes, b: bytes) -> bool:
    """Tell whether most of one image is in the other, in its colours and with no other subject."""
    agreement = shared_content(Features.from_bytes(a), Features.from_bytes(b))
    if agreement is None or agreement.enclosed_difference > MAX_DIFFERING_SHARE:
        return False
    return agreement.colors is None or agreement.colors.difference <= MAX_COLOR_DIFFERENCE


def _read(source: ImageSource) -> Image.Image:
    with open_picture(source) as picture:
        return Image.fromarray(picture.resampled(None))


def _oriented(image: Image.Image, orientation: Image.Transpose | None) -> Image.Image:
    return image if orientation is None else image.transpose(orientation)


def _numbered(linked: DisjointSet) -> np.ndarray:
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(linked[i], len(numbers)) for i in linked])

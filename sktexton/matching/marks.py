"""Finds a small mark in which two stored pictures differ, and looks for it in a query.

Reprints of a card differ so. The constants are in grey levels, and were set on generated cards and
on resized copies of the samples.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import (
    binary_dilation,
    find_objects,
    gaussian_filter,
    label,
    maximum_filter,
    minimum_filter,
    uniform_filter,
)

from .agreement import warp
from .geometry import corners_of, transform, zoom_at

# A mark differs by this much, plus so many times what most of the picture does, plus this share of
# the contrast around it, which resampling changes.
MIN_MARK, NOISE_RATIO, CONTRAST_SHARE = 8.0, 3.0, 0.15
MAX_ROUNDING = 1.5  # Pixels. Pictures whose corners lie this near are taken to lie exactly.
MAX_MARKS = 4  # The largest are looked at,
SURROUNDING, MAX_SHIFT = 10, 3  # each with so many pixels around it, which may be so far off.
MAX_MISFIT = 0.5  # Of their error from each other. Past it, a query may have a third mark.
MAX_EVENLY_LIT = 1000  # Pixels. Of a larger mark, only the detail is compared.
# The log ratio of the query's errors from the two counts past this, and then so many times over.
DOUBT, WEIGHT = 0.3, 6.0


class Pair(NamedTuple):
    """Two pictures in one frame, and the marks in which they differ, numbered from 1."""

    ours: np.ndarray
    theirs: np.ndarray
    marks: np.ndarray
    is_whole: bool  # Each shows all of the other.


def marks_between(ours: Image.Image, theirs: Image.Image, to_theirs: np.ndarray) -> Pair:
    """Compare two pictures in the frame of the first, which must be no finer than the second."""
    corners = transform(to_theirs, corners_of(ours.size)) * np.divide(ours.size, theirs.size)
    is_whole = bool(abs(corners - corners_of(ours.size)).max() <= MAX_ROUNDING)
    if is_whole:
        warped = np.asarray(theirs.resize(ours.size, Image.Resampling.BILINEAR))
        is_seen = np.ones(warped.shape[:2], bool)
    else:
        warped, is_seen = _warped(theirs, to_theirs, ours.size)
        is_seen = minimum_filter(is_seen, 7, mode="constant")
    a, b = (gaussian_filter(np.asarray(each, np.float32), (1, 1, 0)) for each in (ours, warped))
    if not is_seen.any():
        return Pair(a, b, is_seen.astype(int), False)
    b = _lit_like(a, b, is_seen)
    errors, grey = abs(a - b).max(axis=2) * is_seen, (a + b).mean(axis=2) / 2
    contrast = maximum_filter(grey, 5) - minimum_filter(grey, 5)
    noise = np.quantile(errors[is_seen], 0.9)
    is_mark = errors > MIN_MARK + NOISE_RATIO * noise + CONTRAST_SHARE * contrast
    is_mark &= uniform_filter(is_mark * 9.0, 3) > 2.5  # A pixel or two come of resampling.
    marks = label(binary_dilation(is_mark, iterations=2))[0] if is_mark.any() else is_mark * 1
    return Pair(a, b, marks, is_whole)


def log_odds_of_marks(pair: Pair, query: Image.Image, to_query: np.ndarray) -> float:
    """Return the log odds that a query has our marks, not theirs. It is 0 if none can be seen."""
    warped, is_seen = _warped(query, to_query, pair.marks.shape[::-1])
    seen = gaussian_filter(warped.astype(np.float32), (1, 1, 0))
    boxes, errors = find_objects(pair.marks), np.zeros(3)
    for number in np.argsort(-np.bincount(pair.marks.ravel())[1:])[:MAX_MARKS]:
        part = tuple(
            slice(max(s.start - SURROUNDING, 0), s.stop + SURROUNDING) for s in boxes[number]
        )
        is_mark = pair.marks[part] == number + 1
        if is_seen[part][is_mark].all():
            compared = (pair.ours, seen), (pair.theirs, seen), (pair.ours, pair.theirs)
            errors += [_error(a[part], b[part], is_mark) for a, b in compared]
    if min(errors[:2]) > MAX_MISFIT * errors[2]:
        return 0.0
    ratio = math.log((errors[1] + 1) / (errors[0] + 1))
    return math.copysign(WEIGHT * max(abs(ratio) - DOUBT, 0), ratio)


def _error(stored: np.ndarray, seen: np.ndarray, is_mark: np.ndarray) -> float:
    """Return the squared error on a mark, at the shift where it and its surroundings fit best."""
    fits = []
    if is_mark.sum() > MAX_EVENLY_LIT:
        stored, seen = (each - gaussian_filter(each, (4, 4, 0)) for each in (stored, seen))
    for shift in np.ndindex(2 * MAX_SHIFT + 1, 2 * MAX_SHIFT + 1):
        moved = np.roll(seen, np.subtract(shift, MAX_SHIFT), (0, 1))
        errors = np.square(_lit_like(stored, moved, np.ones_like(is_mark)) - stored).sum(axis=2)
        fits.append(
            (errors[MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT].sum(), errors[is_mark].sum())
        )
    return float(min(fits)[1])


def _lit_like(model: np.ndarray, picture: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Give each channel of a picture the mean and the spread that it has in another."""
    step = max(math.isqrt(where.size // 10_000), 1)
    a, b = (each[::step, ::step][where[::step, ::step]] for each in (model, picture))
    if not len(a):
        return picture
    return (picture - b.mean(axis=0)) * (a.std(axis=0) + 3) / (b.std(axis=0) + 3) + a.mean(axis=0)


def _warped(
    image: Image.Image, to_image: np.ndarray, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    return warp(image, to_image, size, zoom_at(to_image, np.divide(size, 2)))

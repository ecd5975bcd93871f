"""Compares the errors of a copy with those of a trial, which is a known copy of the same picture.

The constants are in grey levels. They were tuned on copies and edits of 24 pictures from Wang,
Corel-10k, Batik300, DTD, the Grocery Store and Stanford sets and the samples, made by Pillow,
OpenCV, ImageMagick, libvips and mozjpeg.
"""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter

from .colors import TO_YCBCR

TILE = 512  # Pictures are compared a tile at a time, which bounds the memory.
# The errors are taken as they are, and smoothed once and twice. At each of those scales, their
# mean square may pass the trial's by a share of it, plus a floor. Encoders and filters differ most
# in the finest detail, while the noise of another shot shows at every scale.
SIGMAS = 1, 2
ENERGY_SHARES = np.array([[0.8], [0.25], [0.12]])
ENERGY_FLOORS = np.array([[0.4], [0.03], [0.008]])
# No smoothed error may be over so many times the trial's largest nearby, plus a floor.
PEAK_RATIO, PEAK_FLOOR = 1.5, 2.5
NEARBY = 17  # Pixels. A block of JPEG's chroma has 16.
# Two programs' filters of one name differ. That adds this share of the finest detail to a peak,
# and these shares of its energy at each scale.
FILTER_SHARE = 0.1
FILTER_ENERGY_SHARES = np.array([[0.05], [0.001], [0.0001]])
# Nowhere may the copy have more detail than so many times its source's, plus a floor.
DETAIL_RATIO, DETAIL_FLOOR = 1.4, 0.6
EXACT_SHARE, MAX_LONE_ERROR = 0.85, 6  # Where so much is exact, a larger error is no accident.
MAX_OFFSET = 0.7  # Programs round differently, which shifts all the levels by up to this.


def errs_no_more(
    copy: Image.Image, trial: Image.Image, expected: Image.Image, is_resized: bool, slack: float
) -> bool:
    """Tell whether the copy is as near to what is expected as the trial is, all over.

    ``slack`` multiplies the energy by which it may be farther.
    """
    totals = np.zeros((8, len(expected.getbands())))
    for seen, tried, wanted in _tiles(copy, trial, expected):
        errors, usual = _at_each_scale(seen - wanted), _at_each_scale(tried - wanted)
        detail = is_resized * abs(wanted - _smoothed(wanted, SIGMAS[0]))
        allowed = PEAK_RATIO * abs(usual[1]) + FILTER_SHARE * detail + PEAK_FLOOR
        if np.any(abs(errors[1]) > maximum_filter(allowed, (1, NEARBY, NEARBY))):
            return False
        in_copy, *in_source = _local_detail(np.array([seen[0], tried[0], wanted[0]]))
        if np.any(in_copy > DETAIL_RATIO * np.maximum(*in_source) + DETAIL_FLOOR):
            return False
        parts = seen - tried, detail**2, *(each**2 for each in errors + usual)
        totals += [part.sum(axis=(1, 2)) for part in parts]
    offset, detail, energy, usual_energy = np.split(totals / math.prod(copy.size), [1, 2, 5])
    excess = ENERGY_SHARES * usual_energy + ENERGY_FLOORS + FILTER_ENERGY_SHARES * detail
    excess[:, 0] *= slack
    excess[:, 1:] *= max(slack, 1)  # No two programs treat colour quite alike.
    is_small = energy <= usual_energy + offset**2 + excess
    return bool(np.all(abs(offset) <= MAX_OFFSET) and np.all(is_small))


def is_retouched(copy: Image.Image, trial: Image.Image) -> bool:
    """Tell whether the trial is the copy to the last bit, but for a part that plainly differs."""
    n_detailed = n_exact = peak = 0
    for seen, tried in _tiles(copy, trial):
        errors, is_detailed = abs(seen - tried).max(axis=0), np.diff(tried[0], prepend=0) != 0
        n_detailed, n_exact = (
            n_detailed + is_detailed.sum(),
            n_exact + np.sum(is_detailed & (errors == 0)),
        )
        peak = max(peak, errors.max())
    return bool(n_exact >= EXACT_SHARE * n_detailed and peak > MAX_LONE_ERROR)


def _at_each_scale(errors: np.ndarray) -> list[np.ndarray]:
    once = _smoothed(errors, SIGMAS[0])
    return [errors, once, _smoothed(once, SIGMAS[1])]


def _local_detail(planes: np.ndarray) -> np.ndarray:
    return _smoothed(abs(planes - _smoothed(planes, SIGMAS[1])), SIGMAS[1])


def _smoothed(planes: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter(planes, (0, sigma, sigma), truncate=2.5)


def _tiles(*images: Image.Image) -> Iterator[list[np.ndarray]]:
    width, height = images[0].size
    for top in range(0, height, TILE):
        for left in range(0, width, TILE):
            box = left, top, min(left + TILE, width), min(top + TILE, height)
            yield [_planes(image.crop(box)) for image in images]


def _planes(image: Image.Image) -> np.ndarray:
    """Return its luma, its two chromas, and any alpha."""
    values = np.array(image, np.float32)
    values[..., :3] = values[..., :3] @ TO_YCBCR
    return np.ascontiguousarray(np.moveaxis(values, 2, 0))

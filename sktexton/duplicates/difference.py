"""Shows a person where one picture differs from another. It decides nothing."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, minimum_filter

from ..images import ImageSource, open_picture
from ..matching import DECODED_AREA, Features, features_of, warp
from .colors import TO_YCBCR, is_grey
from .fingerprint import Fingerprint
from .refinement import refined
from .registration import register_roughly, register_whole

SIDE = 1600  # Of the pictures as they are compared.
# These were set by eye, on a captioned copy of a Wang photo.
BLUR = 1.2  # In pixels of the coarser picture. It hides resampling, and most compression.
FAINT, PLAIN = 8, 28  # The levels of difference over which a place goes from unmarked to marked.
# These were set by eye, on blurred and on compressed copies of the samples.
DETAIL_SHARE = 0.3  # Compression takes up to this share of the fine detail.
DETAIL_GAIN = 12  # A level of it that is lacking counts as so many levels of difference.


def difference_map(shown: ImageSource, other: ImageSource) -> np.ndarray | None:
    """Return from 0 to 1 how much each part of a picture differs, or is lacking, in another.

    It is None if the two cannot be lined up.
    """
    ours, our_fingerprint, our_features = _read(shown)
    theirs, their_fingerprint, their_features = _read(other)
    if whole := register_whole(their_fingerprint, our_fingerprint):
        matrix = whole[0]
    elif (rough := register_roughly(their_features, our_features)) is not None:
        matrix = refined(theirs, ours, rough)
    else:
        return None
    zoom = np.sqrt(abs(np.linalg.det(matrix[:2, :2])))
    warped, is_seen = warp(theirs, np.linalg.inv(matrix), ours.size, 1 / zoom)

    # Were colour compared with grey, everything would be marked.
    planes = TO_YCBCR[:, :1] if is_grey(warped) != is_grey(np.asarray(ours)) else TO_YCBCR
    errors = (np.asarray(ours, np.float32) - warped) @ planes * is_seen[..., None]
    blur = BLUR * max(zoom, 1)
    levels = abs(gaussian_filter(errors, (blur, blur, 0))).max(axis=2)
    # That hides a blur too, so the amounts of fine detail are compared as well.
    in_ours, in_theirs = (_detail(each, blur) for each in (np.asarray(ours), warped))
    lacking = abs(in_ours - in_theirs) - DETAIL_SHARE * np.maximum(in_ours, in_theirs)
    is_inside = minimum_filter(is_seen, round(8 * blur))
    levels = np.maximum(levels, DETAIL_GAIN * lacking * is_inside)
    return np.where(is_seen, np.interp(levels, (FAINT, PLAIN), (0, 1)), 1)


def _detail(rgb: np.ndarray, blur: float) -> np.ndarray:
    """Return the local mean size of what a blur takes from a picture's luma."""
    luma = rgb @ TO_YCBCR[:, 0]
    return gaussian_filter(abs(luma - gaussian_filter(luma, blur)), 2 * blur)


def _read(source: ImageSource) -> tuple[Image.Image, Fingerprint, Features]:
    with open_picture(source) as picture:
        image = Image.fromarray(picture.reduced(SIDE**2))
    image.thumbnail((SIDE, SIDE))
    with open_picture(image) as picture:
        return image, Fingerprint.of(picture, DECODED_AREA), features_of(picture)

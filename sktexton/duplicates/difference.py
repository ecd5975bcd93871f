"""Shows a person where one picture differs from another. It decides nothing."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from ..images import ImageSource, open_picture
from ..matching import DECODED_AREA, Features, features_of, lay
from .colors import TO_YCBCR, is_grey
from .fingerprint import Fingerprint
from .layout import rough_layout, whole_layouts
from .overlay import refined

SIDE = 1600  # Of the pictures as they are compared.
# These were set by eye, on a captioned copy of a Wang photo.
BLUR = 1.2  # In pixels of the coarser picture. It hides resampling, and most compression.
FAINT, PLAIN = 8, 28  # The levels of difference over which a place goes from unmarked to marked.


def difference_map(shown: ImageSource, other: ImageSource) -> np.ndarray | None:
    """Return from 0 to 1 how much each part of a picture differs, or is lacking, in another.

    It is None if the two cannot be lined up.
    """
    (ours, our_print, our_points), (theirs, their_print, their_points) = _read(shown), _read(other)
    layout = next(whole_layouts(their_print, our_print), None)
    if layout is None:
        if (layout := rough_layout(their_points, our_points)) is None:
            return None
        layout = refined(theirs, ours, layout)
    zoom = np.sqrt(abs(np.linalg.det(layout.matrix[:2, :2])))
    size = np.maximum(np.rint(np.multiply(theirs.size, min(zoom, 1))), 1).astype(int)
    back = np.diag([*(size / theirs.size), 1]) @ np.linalg.inv(layout.matrix)
    laid, is_seen = lay(
        theirs.resize((size[0], size[1]), Image.Resampling.LANCZOS), back, ours.size
    )

    # Were colour compared with grey, everything would be marked.
    planes = TO_YCBCR[:, :1] if is_grey(laid) != is_grey(np.asarray(ours)) else TO_YCBCR
    errors = (np.asarray(ours, np.float32) - laid) @ planes * is_seen[..., None]
    blur = BLUR * max(zoom, 1)
    levels = abs(gaussian_filter(errors, (blur, blur, 0))).max(axis=2)
    return np.where(is_seen, np.interp(levels, (FAINT, PLAIN), (0, 1)), 1)


def _read(source: ImageSource) -> tuple[Image.Image, Fingerprint, Features]:
    with open_picture(source) as picture:
        image = Image.fromarray(picture.reduced(SIDE**2))
    image.thumbnail((SIDE, SIDE))
    with open_picture(image) as picture:
        return image, Fingerprint.of(picture, DECODED_AREA), features_of(picture)

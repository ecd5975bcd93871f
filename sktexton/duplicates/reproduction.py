"""Tells whether a copy's picture can be made from the kept one, and not the other way round.

The kept picture is shrunk to the copy's size and compressed as the copy was. The copy must err no
more than that trial does. The constants were tuned with those of `errors`.
"""

import numpy as np
from PIL import Image, ImageChops, ImageStat
from scipy.ndimage import gaussian_filter

from .errors import errs_no_more, is_retouched
from .shrinking import Resize, ways_to_shrink
from .version import Compress, Version

N_TRIED = 3  # So many of the closest ways to shrink are tried in full.
EXACT_SLACK = 0.3  # With no resizing, the trial of a JPEG can be all but exact.
PROGRESSIVE_SLACK = 4.0  # The encoders that trade more error for size write progressive files.

WINDOW = 384  # The side of the central part that tells which picture may have come from which.
MIN_SIDE = 32  # A smaller picture cannot tell.
BLOCK, OFF_GRID = 16, 3  # Codecs work in blocks of up to this side. Such a move is off their grid.
BLURS = 0.7, 1.5  # A mix of these Gaussians stands for any blur or sharpening.
MIN_LOSS = 0.7  # A true copy has lost at least this share of what it would on another grid.
# Compressing a true copy as its source was misses that source by so many times the error of the
# other way round, or else by this share of their whole difference.
MIN_LEAD, MIN_LEFT = 4.0, 0.5
# A large picture has detail of its own if that has so many times the energy of its compression's
# errors, plus that of rounding.
MIN_DETAIL, ROUNDING = 1.5, 0.6
OTHER_FILTER = 0.3  # An unknown filter is off by this share of what two known ones differ by.


def reproduces(ours: Image.Image, kept: Version, theirs: Image.Image, copy: Version) -> bool:
    """``ours`` and ``theirs`` are the pixels of the two, which differ. Theirs are no larger."""
    is_resized = ours.size != theirs.size
    if ours.mode != theirs.mode or min(theirs.size) < MIN_SIDE or not (is_resized or copy.codec):
        return False
    shrunk = _shrunk(ours, theirs, copy) if is_resized else [ours]
    compress = copy.compression(shrunk[0])
    if copy.codec and _has_artefacts_of(_middle(theirs), _middle(shrunk[0]), compress):
        # So has the source of a JPEG that was saved again, but the copy cannot give that back.
        if is_resized or not kept.codec == copy.codec == "JPEG":
            return False
        least = min(MIN_LEAD * _error(compress(ours), theirs), MIN_LEFT * _error(ours, theirs))
        if _error(kept.compression(theirs)(theirs), ours) < least:
            return False
    if is_resized and _may_be_enlarged(ours, kept, theirs):
        return False
    if is_retouched(theirs, compress(shrunk[0])):
        return False
    slack = EXACT_SLACK if copy.codec == "JPEG" and not is_resized else 1
    slack = PROGRESSIVE_SLACK if copy.is_progressive else slack
    return any(errs_no_more(theirs, compress(each), each, is_resized, slack) for each in shrunk)


def _shrunk(large: Image.Image, small: Image.Image, version: Version) -> list[Image.Image]:
    """Shrink a picture in the few ways that come nearest to the small one, once compressed."""
    grey, wanted = large.convert("L"), _middle(small.convert("L"))
    compress = version.compression(wanted)

    def error(resize: Resize) -> float:
        return _error(compress(_middle(resize(grey, small.size))), wanted)

    ways = sorted(ways_to_shrink(), key=error)
    return [resize(large, small.size) for resize in ways[:N_TRIED]]


def _has_artefacts_of(compressed: Image.Image, source: Image.Image, compress: Compress) -> bool:
    """Tell whether a supposed source was itself made from the compressed picture.

    It then has less beyond that picture than compression takes from it on another grid of blocks.
    """
    moved = source.crop((OFF_GRID, OFF_GRID, source.width - OFF_GRID, source.height - OFF_GRID))
    return _fit(source, [compressed])[1] <= MIN_LOSS * _fit(moved, [compress(moved)])[1]


def _may_be_enlarged(large: Image.Image, version: Version, small: Image.Image) -> bool:
    """Tell whether all that the large picture has beyond the small may be its own compression."""
    seen, grey = _middle(large), small.convert("L")
    ways = {each.name: _middle(grey.resize(large.size, each)) for each in Image.Resampling}
    enlarged, detail = _fit(seen, list(ways.values()))
    detail -= OTHER_FILTER * _error(ways["LANCZOS"], ways["BILINEAR"])
    compress = version.compression(enlarged)
    if detail > MIN_DETAIL * _fit(compress(enlarged), [enlarged])[1] + ROUNDING:
        return False
    return not (version.codec and _has_artefacts_of(seen, enlarged, compress))


def _fit(target: Image.Image, sources: list[Image.Image]) -> tuple[Image.Image, float]:
    """Return the mix of some pictures and blurs that is nearest in luma, and its squared error."""
    wanted, *planes = (np.asarray(image.convert("L"), float) for image in [target, *sources])
    planes += [*(gaussian_filter(planes[-1], blur) for blur in BLURS), np.ones_like(wanted)]
    columns = np.reshape(planes, (len(planes), -1))
    weights = np.linalg.lstsq(columns @ columns.T, columns @ wanted.ravel(), rcond=1e-12)[0]
    fitted = (weights @ columns).reshape(wanted.shape)
    image = Image.fromarray(np.rint(fitted).clip(0, 255).astype(np.uint8))
    return image, float(np.mean((fitted - wanted) ** 2))


def _error(a: Image.Image, b: Image.Image) -> float:
    return sum(ImageStat.Stat(ImageChops.difference(a, b)).sum2) / (a.width * a.height)


def _middle(image: Image.Image) -> Image.Image:
    """Leave out whole blocks on each side, so that the grid stays, whichever way up it is."""
    left, top = (max(side - WINDOW, 0) // (2 * BLOCK) * BLOCK for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))

"""Photometric comparison: whether two aligned pictures look the same, pixel by pixel.

Inliers show that two images have something in common, but that may be only a frame, a logo or a
watermark. So the query is warped onto the stored thumbnail, and the two are compared in three ways.

1. **Patterns** are compared in small square cells, by the normalised correlation of their
   gradients, which a change of light leaves alone. `Agreement` tells how much agrees, and whether
   the cells that differ lie inside the object or around it.
2. **Colours** are compared where the pattern agrees, after taking out what another lamp or camera
   could have done.
3. **Small marks**, such as the number on a reprinted card, are lost in a cell. Where two stored
   images differ only so, the marks are found at a finer scale, and looked for in the query. So is
   the colour of a plain border, which the keypoints and the thumbnail leave out.

Intensities are in grey levels, from 0 to 255.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import (
    binary_dilation,
    binary_erosion,
    find_objects,
    gaussian_filter,
    label,
    maximum_filter,
    minimum_filter,
    uniform_filter,
)

from .._kernels.keypoints import gaussian
from .._kernels.matching import CELL, cell_products, enclosed_cells, seen_gradients
from .._kernels.resampling import warp_plane
from .._threads import cached_property
from .geometry import corners_of, scaling, transform, zoom_at

# Patterns

# These were tuned on the Grocery Store cartons, and on generated cards and bills.
UNSHIFTED = 4  # Among the nine shifts.
BLUR = 0.8  # The sigma of the smoothing before gradients are taken, in pixels.
NOISE = 4.0  # The strength of gradient that compression can make or lose.
CROSSTALK = 0.02  # The share of a cell's energy that a slight rotation moves to the other axis.
CONTRAST_GAINS = 0.5, 4  # The range in which a photo's contrast is scaled to the stored one.
AGREEING = 0.4, 0.8  # The correlations at which a cell starts to agree, and fully does.
DIFFERING = 0.15, 0.45  # How far under the best cells it starts to differ, and plainly does.

GLARE = 10, 40  # How much brighter than expected a cell starts to be glare, and surely is.
TINT = 6, 25  # How far off its colour starts to be another, and plainly is.

BACKDROP_TOLERANCE = 10  # A backdrop's pixels stay this near to its colour,
BACKDROP_SHARE = 0.6  # and make up this share of the picture's rim.


class Agreement:
    """How a picture agrees with the thumbnail that it has been warped onto, cell by cell.

    The attributes are arrays with a value for every cell. The properties sum them up as the numbers
    from which the confidence is computed.

    Parameters
    ----------
    picture, thumbnail : ndarray of shape (height, width, 3)
    is_seen : ndarray of shape (height, width)
        Which pixels of the thumbnail the picture covers.

    Attributes
    ----------
    area : ndarray
        The share of the cell that is seen.
    texture, any_texture : ndarray
        How much pattern the thumbnail has there, and how much either picture has, from 0 to 1.
    correlation : ndarray
        The correlation of the two patterns, at the best small shift.
    agrees : ndarray
        That correlation, graded from 0 to 1.
    shortfall : ndarray
        How far it falls short of the best cells', graded from 0 to 1. A blurred photo is poor
        everywhere, so only a cell that is worse than the rest shows a real difference.
    differs : ndarray
        That shortfall, where there is any pattern to differ in.

    See Also
    --------
    warp : Gives ``picture`` and ``is_seen``.
    Alignment : Gives the homography to warp by.
    """

    def __init__(self, picture: np.ndarray, thumbnail: np.ndarray, is_seen: np.ndarray) -> None:
        self._seen = is_seen.astype(np.float32)
        # The red, green and blue of the picture, and then those of the thumbnail.
        self._planes = np.empty((6, *is_seen.shape), np.float32)
        self._planes[:3], self._planes[3:] = (
            picture.transpose(2, 0, 1),
            thumbnail.transpose(2, 0, 1),
        )
        self.area = _by_cell(self._seen)

        # Gradients have a first axis for the vertical and the horizontal.
        in_picture, in_thumbnail = (
            seen_gradients(blurred((red + green + blue) / 3, BLUR), self._seen)
            for red, green, blue in (self._planes[:3], self._planes[3:])
        )
        # A dim or hazy photo has the same pattern, only fainter.
        ratio = (np.vdot(in_thumbnail, in_thumbnail) + 1) / (np.vdot(in_picture, in_picture) + 1)
        in_picture *= min(max(math.sqrt(ratio), CONTRAST_GAINS[0]), CONTRAST_GAINS[1])

        # Few things are quite flat, so a further axis lists nine small shifts of the picture.
        by_shift = cell_products(in_picture, in_thumbnail).reshape(2, 9, 2, *self.area.shape)
        picture_energy, products = by_shift
        thumbnail_energy = _by_cell(np.square(in_thumbnail[:, 1:-1, 1:-1]))

        # Any two lines of text agree from top to bottom, so each direction is judged on its own.
        # The floor makes a direction agree in which neither picture has much.
        noise = NOISE**2 * np.maximum(self.area, 0.1)
        floor = noise + CROSSTALK * thumbnail_energy.sum(axis=0)
        norms = np.sqrt((picture_energy + floor) * (thumbnail_energy + floor))
        self.correlation = ((products + floor) / norms).min(axis=1).max(axis=0)

        energy = thumbnail_energy.sum(axis=0)
        larger_energy = np.maximum(picture_energy[UNSHIFTED].sum(axis=0), energy)
        self.texture = self.area * energy / (energy + 4 * noise)
        self.any_texture = self.area * larger_energy / (larger_energy + 4 * noise)
        self.agrees = np.interp(self.correlation, AGREEING, (0, 1))
        self.shortfall = np.interp(self.best_correlation - self.correlation, DIFFERING, (0, 1))
        self.differs = self.shortfall * self.any_texture

    @cached_property
    def share(self) -> float:
        """The share of the thumbnail's pattern that the picture has too."""
        return float(np.sum(self.texture * self.agrees) / (self.texture.sum() + 1))

    @cached_property
    def best_correlation(self) -> float:
        """The correlation that the best third of the pattern reaches: how exact the photo is."""
        order = np.argsort(-self.correlation, axis=None)
        totals = self.texture.ravel()[order].cumsum()
        return float(self.correlation.ravel()[order[totals.searchsorted(totals[-1] / 3)]])

    @cached_property
    def is_enclosed(self) -> np.ndarray:
        """Which cells lie in the convex hull of the parts that agree.

        A hand, or another face of a box, lies outside that hull. A card's art lies inside.
        """
        return enclosed_cells(self.agrees * self.texture > 0.4)

    @property
    def spread(self) -> float:
        """The share of all that is seen which lies in that hull."""
        return float(self.area[self.is_enclosed].sum() / (self.area.sum() + 1))

    @cached_property
    def enclosed_difference(self) -> float:
        """The share of that hull which differs, apart from glare."""
        return self._enclosed_share(self.differs * (1 - self._glare))

    @cached_property
    def patch_difference(self) -> float:
        """The share of that hull which lies well within a patch that differs."""
        return self._enclosed_share(
            minimum_filter(uniform_filter(self.differs, 2) * self.is_enclosed, 3)
        )

    @property
    def tint_difference(self) -> float:
        """The share of that hull whose colour is not what the agreeing cells would predict."""
        ours, theirs = self._cell_colors.reshape(2, -1, 3)
        design = np.column_stack([ours, np.full(len(ours), 100)])
        weighted = design.T * self._trust.ravel()
        errors = (
            design @ np.linalg.solve(weighted @ design + 50 * np.eye(4), weighted @ theirs) - theirs
        )
        tints = np.linalg.norm(errors - errors.mean(axis=1, keepdims=True), axis=1)
        is_tinted = np.interp(tints, TINT, (0, 1)).reshape(self.area.shape)
        return self._enclosed_share(is_tinted * self.area * (1 - self.agrees * self.texture))

    @cached_property
    def colors(self) -> "Colors | None":
        """How the colours compare, mainly where the pattern agrees. It is None if one is grey."""
        height, width = self._seen.shape
        by_cell = self._trust * (1 - 0.9 * self._glare)
        weights = by_cell.repeat(CELL, 0).repeat(CELL, 1)[:height, :width] * self._seen
        a, b = np.reshape([blurred(plane, 1.0) for plane in self._planes], (2, 3, -1))
        return compare_colors(a, b, (weights.ravel() / max(weights.sum(), 1e-9)).astype(np.float32))

    @property
    def gains(self) -> np.ndarray:
        """What each channel of the picture must be multiplied by, to be lit as the thumbnail is."""
        ours, theirs = np.einsum("iyxc,yx->ic", self._cell_colors, self._trust / self._trust.sum())
        return (theirs + NOISE) / (ours + NOISE)

    @cached_property
    def _trust(self) -> np.ndarray:
        """The cells whose pattern agrees count most, since the rest may be a hand or a shelf."""
        return self.agrees * self.texture + 0.03 * self.area + 1e-9

    @cached_property
    def _cell_colors(self) -> np.ndarray:
        """The mean RGB of each cell, in the picture and in the thumbnail."""
        planes = self._planes.reshape(2, 3, *self._seen.shape) * self._seen
        return np.moveaxis(_by_cell(planes) / np.maximum(self.area, 0.05), 1, 3)

    @cached_property
    def _glare(self) -> np.ndarray:
        """How surely each cell is brighter in the picture than its light explains, from 0 to 1."""
        weights = self._trust / self._trust.sum()
        ours, theirs = (grey - np.sum(weights * grey) for grey in self._cell_colors.mean(axis=3))
        gain = np.sqrt(
            (np.sum(weights * ours**2) + NOISE**2) / (np.sum(weights * theirs**2) + NOISE**2)
        )
        return np.interp(ours - gain * theirs, GLARE, (0, 1))

    def _enclosed_share(self, amounts: np.ndarray) -> float:
        inside = self.is_enclosed
        return float((amounts[inside].sum() + 0.5) / (self.area[inside].sum() + 1))


def warp(
    image: Image.Image, to_source: np.ndarray, size: tuple[int, ...], excess: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Resample an image by a homography, which maps each pixel of the result to its source.

    Return the result, and which of its pixels lie within the image. Warping only interpolates, so
    an image that is ``excess`` times finer than the result is shrunk first, against aliasing.
    """
    if excess > 1:
        width, height = (max(round(side / excess), 1) for side in image.size)
        to_source = scaling(image.size, (width, height)) @ to_source
        image = image.resize((width, height))
    planes = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
    warped = np.empty((len(planes), size[1], size[0]), np.float32)
    for plane, out in zip(planes, warped, strict=True):
        warp_plane(plane, to_source.astype(np.float32, order="C"), out, -1.0)
    return np.maximum(warped, 0).transpose(1, 2, 0), warped[0] >= 0


def foreground_of(thumbnail: np.ndarray) -> np.ndarray:
    """Tell which pixels are no plain backdrop, such as a catalogue has around a product."""
    rim = np.concatenate([thumbnail[0], thumbnail[-1], thumbnail[:, 0], thumbnail[:, -1]])
    backdrop = np.median(rim, axis=0)
    if np.mean(abs(rim - backdrop).max(axis=1) <= BACKDROP_TOLERANCE) < BACKDROP_SHARE:
        return np.ones(thumbnail.shape[:2], bool)
    # A pixel is inside if it has some other colour on all four sides, or has one itself.
    red, green, blue = (abs(thumbnail[..., i] - np.float32(backdrop[i])) for i in range(3))
    is_other = np.maximum(np.maximum(red, green), blue) > BACKDROP_TOLERANCE
    inside = np.ones_like(is_other)
    for axis in (0, 1):
        inside &= np.maximum.accumulate(is_other, axis)
        inside &= np.flip(np.maximum.accumulate(np.flip(is_other, axis), axis), axis)
    # The outline is left out, since it looks different against any other background.
    return binary_erosion(inside, iterations=2, border_value=1)


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian to a plane, or to each channel, in single precision."""
    if image.ndim == 3:
        return np.dstack([blurred(image[..., i], sigma) for i in range(image.shape[2])])
    plane = np.require(image, np.float32, ["C", "W"])
    gaussian(plane, float(sigma), result := np.empty_like(plane))
    return result


def _by_cell(values: np.ndarray) -> np.ndarray:
    """Average the last two axes over cells."""
    return _averaging_matrix(values.shape[-2]) @ values @ _averaging_matrix(values.shape[-1]).T


@lru_cache(256)
def _averaging_matrix(length: int) -> np.ndarray:
    cells = np.arange(length) // CELL
    return (cells == np.unique(cells)[:, None]).astype(np.float32) / CELL


# Colours

# These were tuned on the Grocery Store cartons and the Stanford photos.
TO_OPPONENTS = np.array([[1, -1, 0], [0.58, 0.58, -1.16]], np.float32)  # Red-green, yellow-blue.
DARK = 25.0  # It is added before a logarithm, so that noise in the dark is no colour.
MAX_CAST = 0.25, 0.6  # How far a lamp can shift all the logarithms along each axis.
COLOR_NOISE = 0.02  # The variance of colours that noise alone gives, as a share of the contrast.
EXPOSURE_GAINS = 0.3, 4  # The range in which a photo's brightness is scaled to the thumbnail's.
SATURATION_GAINS = 0.6, 1.6  # The range in which a camera scales the colours.
FAINT_HUE = 10.0  # A mean colour that is this near to grey has hardly any hue.


class Colors(NamedTuple):
    """The defaults are those of one object in two photos. They stand in for unknown colours."""

    difference: float = 0.45  # What no lamp explains: 0 if they are equal, about 1 if unrelated.
    correlation: float = 0.7  # Once each channel has its own gain and haze taken out.
    fading: float = 0.0  # The logarithm of how much less colourful the photo is.
    hue: float = 0.5  # The cosine between their mean colours.


def compare_colors(photo: np.ndarray, thumbnail: np.ndarray, weights: np.ndarray) -> Colors | None:
    """Compare the colours of two aligned pictures, whatever the light.

    Both are taken to two opponent axes, red against green and yellow against blue, which leaves
    brightness out. The result is None if either picture is grey.

    Parameters
    ----------
    photo, thumbnail : ndarray of shape (3, n_pixels)
        The red, green and blue of each pixel.
    weights : ndarray of shape (n_pixels,)
        They add up to 1.
    """
    if min((abs(TO_OPPONENTS @ rgb) @ weights).sum() for rgb in (photo, thumbnail)) < 1:
        return None
    means, covariance = _moments(np.concatenate([photo, thumbnail]), weights)
    spreads = np.sqrt(covariance.diagonal() + 4)

    def products(divisors: np.ndarray) -> np.ndarray:
        """Return the mean products of the two pictures' opponent colours, as a 2x2 matrix."""
        scaled = (covariance / np.outer(divisors, divisors)).reshape(2, 3, 2, 3)
        return np.einsum("aibj,ij->ab", scaled, TO_OPPONENTS.T @ TO_OPPONENTS) + COLOR_NOISE

    (aa, ab), (_, bb) = products(spreads)
    correlation = ab / np.sqrt(aa * bb)
    (aa, _), (_, bb) = products(spreads.reshape(2, 3).mean(axis=1).repeat(3))
    fading = max(np.log(bb / aa), 0)
    a, b = (np.append(TO_OPPONENTS @ mean, FAINT_HUE) for mean in (means[:3], means[3:]))
    hue = a @ b / np.sqrt((a @ a) * (b @ b))
    exposure = np.float32(np.clip(means[3:].sum() / (means[:3].sum() + 1), *EXPOSURE_GAINS))
    difference = _difference(exposure * photo, thumbnail, weights)
    return Colors(difference, *map(float, (correlation, fading, hue)))


def _difference(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of the colours that no cast or saturation explains."""
    opponents = [TO_OPPONENTS @ np.log(rgb + DARK) for rgb in (a, b)]
    means, covariance = _moments(np.concatenate(opponents), weights)
    (aa, ab), (_, bb) = np.einsum("aibi->ab", covariance.reshape(2, 2, 2, 2))
    gain = np.clip(np.sqrt((bb + COLOR_NOISE / 10) / (aa + COLOR_NOISE / 10)), *SATURATION_GAINS)
    excess_cast = np.maximum(abs(gain * means[:2] - means[2:]) - MAX_CAST, 0)
    unexplained = max(gain**2 * aa - 2 * gain * ab + bb, 0) + excess_cast @ excess_cast
    return float(np.sqrt(unexplained / (gain**2 * aa + bb + COLOR_NOISE)))


def _moments(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means of some rows, and their covariance."""
    centred = rows - (means := rows @ weights)[:, None]
    return means.astype(float), ((centred * weights) @ centred.T).astype(float)


# Plain borders

# These were set by hand, on generated cards. Colours are compared by their distance in RGB.
BORDER_DEPTH = 0.02  # A border is sampled this share of the picture's side from its edge, at most.
N_BORDER_POINTS = 24  # On each side.
PLAIN_TOLERANCE, PLAIN_SHARE = 25, 0.7  # So near to one colour is this share of a plain border.
MIN_BORDER_GAP = 40.0  # Two borders whose colours are nearer than this are the same.
MAX_BORDER_ERROR = 80.0  # A photo changes a border's colour by less, once its light is taken out.


def ring_around(size: tuple[int, int], depth: float) -> np.ndarray:
    """Return points along the four sides of an image, so far outside it, or inside if negative."""
    starts = corners_of(size) + depth * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    steps = np.linspace(0.1, 0.9, N_BORDER_POINTS)[:, None, None]  # Corners may be rounded.
    return (starts + steps * (np.roll(starts, -1, axis=0) - starts)).reshape(-1, 2)


def plain_color(image: Image.Image, points: np.ndarray) -> np.ndarray | None:
    """Return the colour at some points, if the image has over half of them and is plain there."""
    x, y = points[((points >= 0) & (points < image.size)).all(axis=1)].astype(int).T
    if 2 * len(x) <= len(points):
        return None
    colors = np.asarray(image)[y, x]
    color = np.median(colors, axis=0)
    is_near = abs(colors - color).max(axis=1) <= PLAIN_TOLERANCE
    return color if is_near.mean() >= PLAIN_SHARE else None


def log_odds_of_borders(ours: np.ndarray, theirs: np.ndarray, seen: np.ndarray) -> float:
    """Return the log odds that a colour is that of the first border, or 0 if it fits neither."""
    to_ours, to_theirs, gap = np.linalg.norm([seen - ours, seen - theirs, ours - theirs], axis=1)
    if min(to_ours, to_theirs) > min(MAX_MISFIT * gap, MAX_BORDER_ERROR):
        return 0.0
    return float(MARK_WEIGHT * (to_theirs - to_ours) / gap)


# Small marks

# These were set on generated cards, and on resized copies of the samples.
# A mark differs by this much, plus so many times what most of the picture does, plus this share of
# the contrast around it, which resampling changes.
MIN_MARK, NOISE_RATIO, CONTRAST_SHARE = 8.0, 3.0, 0.15
MAX_ROUNDING = 1.5  # Pixels. Pictures whose corners lie this near are taken to lie exactly.
MAX_MARKS = 4  # The largest are looked at,
SURROUNDING, MAX_SHIFT = 10, 3  # each with so many pixels around it, which may be so far off.
MAX_MISFIT = 0.5  # Of their error from each other. Past it, a query may have a third mark.
MAX_EVENLY_LIT = 1000  # Pixels. Of a larger mark, only the detail is compared.
# The log ratio of the query's errors from the two counts past this, and then so many times over.
MARK_DOUBT, MARK_WEIGHT = 0.3, 6.0


class MarkedPair(NamedTuple):
    """Two pictures in one frame, and the marks in which they differ, numbered from 1."""

    ours: np.ndarray
    theirs: np.ndarray
    marks: np.ndarray
    is_whole: bool  # Each shows all of the other.


def marks_between(
    ours: Image.Image, theirs: Image.Image, to_theirs: np.ndarray, is_cut: bool = False
) -> MarkedPair:
    """Find the small marks in which two stored pictures differ.

    The second is brought into the frame of the first, which must be no finer, and is given the same
    light. A mark is a patch whose difference is more than noise and resampling would explain.
    ``is_cut`` says that either was cut out of its borders, so that its edges are inexact.
    """
    corners = transform(to_theirs, corners_of(ours.size)) * np.divide(ours.size, theirs.size)
    is_whole = bool(abs(corners - corners_of(ours.size)).max() <= MAX_ROUNDING)
    if is_whole and not is_cut:
        warped = np.asarray(theirs.resize(ours.size, Image.Resampling.BILINEAR))
        is_seen = np.ones(warped.shape[:2], bool)
    else:
        warped, is_seen = _warped(theirs, to_theirs, ours.size)
        is_seen = minimum_filter(is_seen, 7, mode="constant")
    a, b = (gaussian_filter(np.asarray(each, np.float32), (1, 1, 0)) for each in (ours, warped))
    if not is_seen.any():
        return MarkedPair(a, b, is_seen.astype(int), False)
    b = _lit_like(a, b, is_seen)
    errors, grey = abs(a - b).max(axis=2) * is_seen, (a + b).mean(axis=2) / 2
    contrast = maximum_filter(grey, 5) - minimum_filter(grey, 5)
    noise = np.quantile(errors[is_seen], 0.9)
    is_mark = errors > MIN_MARK + NOISE_RATIO * noise + CONTRAST_SHARE * contrast
    is_mark &= uniform_filter(is_mark * 9.0, 3) > 2.5  # A pixel or two come of resampling.
    marks = label(binary_dilation(is_mark, iterations=2))[0] if is_mark.any() else is_mark * 1
    return MarkedPair(a, b, marks, is_whole)


def log_odds_of_marks(pair: MarkedPair, query: Image.Image, to_query: np.ndarray) -> float:
    """Return the log odds that a query has the marks of the first picture, and not of the second.

    The query is warped into their frame, and its error from each is summed over the largest marks.
    The result is 0 if the query shows none of them, or fits neither picture there.
    """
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
    return math.copysign(MARK_WEIGHT * max(abs(ratio) - MARK_DOUBT, 0), ratio)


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

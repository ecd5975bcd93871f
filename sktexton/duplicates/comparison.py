"""Helps a person to choose among near-duplicates: which is the original, and how each differs.

One picture is first registered on the other, to a fraction of a pixel. What follows are estimates
from the pixels and the files' dates. Nothing is called spare on their word.

Unless a constant says otherwise, it was tuned on edits of 51 pictures from Wang, Batik300, the
Grocery Store and the Stanford set. Errors are in grey levels.
"""

import io
import math
import os
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import (
    binary_dilation,
    binary_erosion,
    map_coordinates,
    minimum_filter,
    morphological_gradient,
)

from ..images import (
    ImageError,
    ImageSource,
    camera_data,
    open_picture,
    open_with_pillow,
    orientation_of,
)
from ..matching import (
    DECODED_AREA,
    Features,
    blurred,
    corners_of,
    features_of,
    scaling,
    transform,
    warp,
)
from .fingerprint import TO_YCBCR, Fingerprint, Subject, is_grey
from .near_duplicates import register_roughly, register_whole
from .originals import DATE_TOLERANCE
from .spare import Report

# ---- Registration, and the map of differences ----------------------------------------------------

# These were set by hand, and trade time for exactness.
REFINING_SIDES = 400, 1600  # The pictures are shrunk to each of these in turn.
N_STEPS = 4  # At each size.
N_EDGE_PIXELS = 20_000  # That a step looks at.
WHOLE_MARGIN = 1.1  # A fit by keypoints must err so many times less than one of the whole frames.

MAP_SIDE = 1600  # Of the pictures as they are compared for a map of differences.
# These were set by eye, on a captioned copy of a Wang photo.
BLUR = 1.2  # In pixels of the coarser picture. It hides resampling, and most compression.
FAINT, PLAIN = 8, 28  # The levels of difference over which a place goes from unmarked to marked.
# These were set by eye, on blurred and on compressed copies of the samples.
DETAIL_SHARE = 0.3  # Compression takes up to this share of the fine detail.
DETAIL_GAIN = 12  # A level of it that is lacking counts as so many levels of difference.


class Downscaled(NamedTuple):
    """A picture at the size at which it is compared, with what is known of the whole."""

    image: Image.Image
    fingerprint: Fingerprint
    features: Features

    @classmethod
    def read(cls, source: ImageSource, side: int, *known: Fingerprint | Features) -> "Downscaled":
        """``known`` are its fingerprint and its features, if they need not be extracted."""
        with open_picture(source) as picture:
            image = Image.fromarray(picture.reduced(side**2))
            facts: Any = known or (Fingerprint.of(picture, DECODED_AREA), features_of(picture))
        image.thumbnail((side, side))
        return cls(image, *facts)

    @property
    def to_full_size(self) -> np.ndarray:
        return scaling(self.image.size, self.fingerprint.size)


class Overlay(NamedTuple):
    """One picture, warped into the frame of another."""

    matrix: np.ndarray  # From its own pixels to that frame's.
    warped: np.ndarray
    is_covered: np.ndarray  # Which pixels of the frame it covers.

    @classmethod
    def of(cls, image: Image.Image, matrix: np.ndarray, size: tuple[int, int]) -> "Overlay":
        return cls(matrix, *warp(image, np.linalg.inv(matrix), size, 1 / zoom_of(matrix)))


def zoom_of(matrix: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))


def register(moved: Downscaled, fixed: Downscaled) -> Overlay | None:
    """Lay one picture on another, as a whole or by its keypoints, whichever errs less."""
    to_fixed, luma = np.linalg.inv(fixed.to_full_size), np.asarray(fixed.image) @ TO_YCBCR[:, 0]

    def fit(matrix: np.ndarray) -> tuple[float, Overlay]:
        overlay = Overlay.of(moved.image, matrix, fixed.image.size)
        errors = abs(blurred((overlay.warped @ TO_YCBCR[:, 0] - luma) * overlay.is_covered, 1))
        return errors.sum() / max(overlay.is_covered.sum(), 1), overlay

    wholes = register_whole(moved.fingerprint, fixed.fingerprint)
    fits = [fit(to_fixed @ matrix @ moved.to_full_size) for matrix in wholes]
    is_exact = any(error < 1 for error, _ in fits)
    if not is_exact and (rough := register_roughly(moved.features, fixed.features)) is not None:
        rough = to_fixed @ rough @ moved.to_full_size
        error, overlay = fit(_refined(moved.image, fixed.image, rough))
        fits.append((WHOLE_MARGIN * error, overlay))
    fits = [(error, overlay) for error, overlay in fits if overlay.is_covered.any()]
    return min(fits, key=lambda each: each[0])[1] if fits else None


def difference_map(shown: ImageSource, other: ImageSource) -> np.ndarray | None:
    """Return from 0 to 1 how much each part of a picture differs, or is lacking, in another.

    Transparency counts too. It is None if the two cannot be registered.
    """
    fixed, moved = Downscaled.read(shown, MAP_SIDE), Downscaled.read(other, MAP_SIDE)
    if (overlay := register(moved, fixed)) is None:
        return None
    ours, (matrix, warped, is_covered) = fixed.image, overlay

    # Were colour compared with grey, everything would be marked.
    planes = TO_YCBCR[:, :1] if is_grey(warped) != is_grey(np.asarray(ours)) else TO_YCBCR
    errors = (np.asarray(ours, np.float32) - warped) @ planes * is_covered[..., None]
    # A picture is read on a plain ground, and so looks just like its flattened copy.
    opacities = _opacity(shown, ours.size), _opacity(other, moved.image.size)
    if any(each.getextrema() != (255, 255) for each in opacities):
        theirs = Overlay.of(opacities[1].convert("RGB"), matrix, ours.size).warped[..., 0]
        errors = np.dstack([errors, (np.asarray(opacities[0]) - theirs) * is_covered])
    blur = BLUR * max(zoom_of(matrix), 1)
    levels = abs(blurred(errors, blur)).max(axis=2)
    # That hides a blur too, so the amounts of fine detail are compared as well.
    in_ours, in_theirs = (_detail(each, blur) for each in (np.asarray(ours), warped))
    lacking = abs(in_ours - in_theirs) - DETAIL_SHARE * np.maximum(in_ours, in_theirs)
    is_inside = minimum_filter(is_covered, round(8 * blur))
    levels = np.maximum(levels, DETAIL_GAIN * lacking * is_inside)
    return np.where(is_covered, np.interp(levels, (FAINT, PLAIN), (0, 1)), 1)


def _opacity(source: ImageSource, size: tuple[int, int]) -> Image.Image:
    """Return a file's alpha channel, upright. What Pillow cannot open is taken to be opaque."""
    with suppress(Exception):  # Pillow raises many types on what only another reader can open.
        given: Any = source
        with io.BytesIO(given) if isinstance(given, bytes) else open(given, "rb") as file:
            if (image := open_with_pillow(file)).has_transparency_data:
                alpha, orientation = image.convert("RGBA").getchannel("A"), orientation_of(image)
                return (alpha if orientation is None else alpha.transpose(orientation)).resize(size)
    return Image.new("L", size, 255)


def _detail(rgb: np.ndarray, blur: float) -> np.ndarray:
    """Return the local mean size of what a blur takes from a picture's luma."""
    luma = rgb @ TO_YCBCR[:, 0]
    return blurred(abs(luma - blurred(luma, blur)), 2 * blur)


def _refined(a: Image.Image, b: Image.Image, matrix: np.ndarray) -> np.ndarray:
    """Improve a matrix from keypoints on the pixels, coarse to fine (Lucas-Kanade)."""
    grey_a, grey_b = a.convert("L"), b.convert("L")
    zoom = zoom_of(matrix)
    finest = min(zoom, 1) / zoom  # Neither picture is ever enlarged.
    for scale in sorted({min(side / max(b.size), finest) for side in REFINING_SIDES}):
        small_a, to_small_a = _scaled(grey_a, scale * zoom)
        small_b, to_small_b = _scaled(grey_b, scale)
        b_to_a = _gauss_newton(small_a, small_b, to_small_a @ np.linalg.inv(to_small_b @ matrix))
        matrix = np.linalg.inv(to_small_b) @ np.linalg.inv(b_to_a) @ to_small_a

    # A crop or a margin moves a picture by whole pixels, and is then exact.
    corners = corners_of(a.size)
    mapped, rounded = transform(matrix, corners), np.rint(matrix)
    rounded[:2, 2] = np.rint(np.mean(mapped - corners @ rounded[:2, :2].T, axis=0))
    is_exact = abs(transform(rounded, corners) - mapped).max() < 0.3
    return rounded if is_exact else matrix


def _scaled(image: Image.Image, zoom: float) -> tuple[Image.Image, np.ndarray]:
    size = max(round(image.width * zoom), 2), max(round(image.height * zoom), 2)
    return image.resize(size), scaling(image.size, size)


def _gauss_newton(a: Image.Image, b: Image.Image, b_to_a: np.ndarray) -> np.ndarray:
    """Improve the affine matrix from b to a, by weighted least squares on a sample of b's edges."""
    ours, theirs = (blurred(np.asarray(image, np.float32), 1) for image in (a, b))
    down, across = (each.ravel() for each in np.gradient(theirs))
    edges = np.flatnonzero(abs(down) + abs(across) > 1)
    edges = edges[:: len(edges) // N_EDGE_PIXELS + 1]
    y, x = np.divmod(edges, b.width)
    positions, targets = np.array([x + 0.5, y + 0.5, np.ones(len(x))]), theirs.ravel()[edges]
    jacobian = np.vstack([across[edges] * positions, down[edges] * positions])
    for _ in range(N_STEPS):
        x, y = b_to_a[:2] @ positions
        is_inside = (np.minimum(x, y) > 4) & (x < a.width - 4) & (y < a.height - 4)
        if is_inside.sum() < 50:
            break
        errors = targets - map_coordinates(ours, [y - 0.5, x - 0.5], order=1)
        # Cauchy weights, so that a part which really differs does not pull the fit.
        weights = is_inside / (1 + (errors / (3 * np.median(abs(errors[is_inside])) + 1)) ** 2)
        step = _least_squares(jacobian * weights, errors * weights, 1e-6)
        b_to_a = b_to_a @ (np.eye(3) + np.append(step, [0, 0, 0]).reshape(3, 3))
    return b_to_a


def _least_squares(terms: np.ndarray, targets: np.ndarray, rcond: float) -> np.ndarray:
    """Return the weights of some long rows. The normal equations are many times quicker."""
    terms = terms.astype(float, copy=False)
    return np.linalg.lstsq(terms @ terms.T, terms @ targets, rcond**2)[0]


# ---- The likeliest original ----------------------------------------------------------------------

SIDE = 512  # Of the pictures as they are compared.
WINDOW, TILE = 320, 16  # Sharpness is measured at full size in a central window, tile by tile.
MIN_UNSHARED = 0.02  # A picture shows more if this share of it lies outside the other.
MIN_PLAIN_SHARE = 0.6  # That part is a border if so much of it has one colour.
MIN_SCALE_CHANGE = 1.02
MIN_SHARPNESS_RATIO = 1.4  # Between the fine detail of a picture and that of its blurred version.
# The softer of two pictures was blurred if its finest detail is under this share of the next
# coarser band. Otherwise the other was sharpened. Of 39 pictures, nine in ten are above it, and
# nearly nine in ten are below it after a Gaussian blur of one pixel.
MAX_BLURRED_DETAIL = 0.7
BLUR_RADII = 0.5, 0.7, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5  # Each is tried, to explain a difference.
# These two were tuned on blurred, pixelated and captioned patches of 14 pictures. A patch is
# blurred if a blur of the other picture leaves at most this share of its error.
MAX_BLURRED_ERROR = 0.25
# Pixelating keeps a patch's mean. A watermark shifts that by at least this share of its error.
MIN_WATERMARK_SHIFT = 0.5
# A picture was enlarged if its detail beyond the smaller one's size is under such a share of that
# beyond half that size. The share goes with these ratios of their sizes.
ENLARGED_SHARES = (1.0, 1.5, 2.0), (0.15, 0.3, 0.36)
MIN_TONE_CHANGE, MIN_COLOR_CHANGE = 3.0, 6.0  # Mean errors.
# A pixel is edited if its error passes this floor, plus so many times the median error, plus this
# share of the local contrast.
EDIT_FLOOR, EDIT_RATIO, EDIT_SHARE = 9.0, 4.0, 0.3
MIN_EDITED_PIXELS = 12
# The weight of each sign that a picture is the original. These were set by hand. A sign that can
# point the wrong way, as those of sharpness and of a local edit can, weighs less than the camera's
# data and the age together.
WEIGHTS = {
    "color": 4,
    "whole": 3,
    "unedited": 2.5,
    "camera": 2,
    "size": 2,
    "unblurred": 1.5,
    "older": 1,
    "likelier sharpness": 0.4,
    "likelier unedited": 0.3,
}


class Difference(NamedTuple):
    """How one picture differs from another."""

    phrases: tuple[str, ...] = ()
    # The mean structural similarity (SSIM) over the other's frame, where a part that this picture
    # lacks counts as 0.
    similarity: float = 1.0
    lead: float = 0.0  # How much likelier the other is to be the original. It may be negative.


class Version(NamedTuple):
    """A member of a set, read for comparing."""

    subject: Subject
    downscaled: Downscaled


def original_first(
    subjects: list[Subject], report: Report, is_first_fixed: bool = False
) -> list[tuple[int, Difference]]:
    """Return the position of the likeliest original, and then of the others, the most alike first.

    Each comes with its difference from that first. A file that cannot be read is left out.
    """
    first, differences, unread = 0, dict[int, Difference](), set[int]()
    original = None
    # The first round finds the original. The second compares it with those that came before it.
    for i in 2 * list(range(len(subjects))):
        if i in differences or i in unread or (original and i == first):
            continue
        try:
            version = _read(subjects[i])
            difference = _compare(original, version) if original else None
        except (ImageError, OSError) as error:
            report(subjects[i].source, error)
            if is_first_fixed and i == 0:
                return []
            unread.add(i)
            continue
        if difference is None or (difference.lead < 0 and i > first and not is_first_fixed):
            first, original, differences = i, version, {}
        else:
            differences[i] = difference
    others = sorted(differences.items(), key=lambda each: (-each[1].similarity, each[0]))
    return [(first, Difference()), *others]


def _read(subject: Subject) -> Version:
    if (features := subject.features()) is None:
        raise ImageError("the image", "it has left the index, or its keypoints are damaged")
    source = features.thumbnail_with_borders() if subject.source is None else subject.source
    return Version(subject, Downscaled.read(source, SIDE, subject.fingerprint, features))


def _compare(first: Version, other: Version) -> Difference:
    """Say how ``other`` differs. Each of the ``signs`` is 1 in favour of the first, or else -1."""
    if (overlay := register(other.downscaled, first.downscaled)) is None:
        return Difference(("another part of the scene",), 0.0)
    ours = np.asarray(first.downscaled.image, np.float32)
    # From the other's pixels to the first's, at their full sizes.
    matrix = (
        first.downscaled.to_full_size
        @ overlay.matrix
        @ np.linalg.inv(other.downscaled.to_full_size)
    )
    resolution = _resolution(first.subject, other.subject, matrix)
    has_other_sharpness = bool(resolution[1]) and "size" not in resolution[1]
    colors = _colors(ours, overlay, has_other_sharpness)
    findings = [
        _orientation(matrix),
        _framing(first.downscaled, other.downscaled, overlay),
        resolution,
        colors,
        _local_edits(ours, overlay, bool(colors[0]), has_other_sharpness),
        _files(first.subject, other.subject),
    ]
    phrases = tuple(phrase for found, _ in findings for phrase in found)
    lead = sum(WEIGHTS[name] * sign for _, signs in findings for name, sign in signs.items())
    error = _error(ours, overlay.warped, overlay.is_covered)
    # With nothing else to go by, the larger file has lost less, unless it differs so little that it
    # is merely the smaller one saved with more care.
    lead += 0.1 * np.sign(first.subject.n_bytes - other.subject.n_bytes) * (1 if error > 1 else -1)
    return Difference(
        phrases or ("differs at most in fine detail",), _similarity(ours, overlay), lead
    )


Finding = tuple[list[str], dict[str, float]]  # The phrases for a difference, and its signs.


def _orientation(matrix: np.ndarray) -> Finding:
    linear = matrix[:2, :2]
    left, stretches, right = np.linalg.svd(linear)
    rotation = left @ right
    is_mirrored = np.linalg.det(linear) < 0
    # A mirror image is also rotated unless the mirror is upright or level.
    is_rotated = abs(rotation[0, 1]) > 0.01 or (not is_mirrored and rotation[0, 0] < 0)
    is_stretched = stretches[0] > MIN_SCALE_CHANGE * stretches[1]
    facts = {"mirrored": is_mirrored, "rotated": is_rotated, "stretched": is_stretched}
    return [phrase for phrase, is_so in facts.items() if is_so], {}


def _framing(first: Downscaled, other: Downscaled, overlay: Overlay) -> Finding:
    """An original shows more than its crop, but less than its version with a border."""
    back = Overlay.of(first.image, np.linalg.inv(overlay.matrix), other.image.size)
    phrases, sign = [], 0
    for downscaled, is_shared, side in (first, overlay.is_covered, 1), (other, back.is_covered, -1):
        unshared = np.asarray(downscaled.image)[~binary_dilation(is_shared)]
        if len(unshared) >= MIN_UNSHARED * is_shared.size:
            is_plain = abs(unshared - np.median(unshared, axis=0)).max(axis=1) <= 8
            is_border = is_plain.mean() >= MIN_PLAIN_SHARE
            named = (
                ("cropped", "without the border") if side > 0 else ("shows more", "has a border")
            )
            phrases.append(named[bool(is_border)])
            sign += -side if is_border else side
    return phrases, {"whole": np.sign(sign)}


def _resolution(first: Subject, other: Subject, matrix: np.ndarray) -> Finding:
    """An original is sharper than its blurred or smaller version, and no softer than a larger."""
    zoom, has_files = zoom_of(matrix), first.source is not None and other.source is not None
    if max(zoom, 1 / zoom) >= MIN_SCALE_CHANGE:
        side = 1 if zoom > 1 else -1
        if has_files and _is_enlarged(first if zoom > 1 else other, zoom**side):
            return ["smaller, with as much detail" if zoom > 1 else "enlarged"], {"size": -side}
        return ["smaller" if zoom > 1 else "larger"], {"size": side}
    return _sharpness(first, other, np.linalg.inv(matrix)) if has_files else ([], {})


def _sharpness(first: Subject, other: Subject, to_other: np.ndarray) -> Finding:
    """Either the softer picture was blurred, or the sharper one was sharpened."""
    ours, theirs, is_covered = _central_windows(first, other, to_other)
    usable = _by_tile(binary_erosion(is_covered, iterations=3, border_value=1)) == 1
    if not usable.any():
        return [], {}
    in_ours, in_theirs = (_by_tile(abs(each - blurred(each, 1))) for each in (ours, theirs))
    # Plain tiles hold only noise, so the more detailed half decides.
    usable &= in_ours + in_theirs >= np.median((in_ours + in_theirs)[usable])

    def ratio(a: np.ndarray, b: np.ndarray) -> float:
        return float(np.median((a[usable] + 0.1) / (b[usable] + 0.1)))

    gain = ratio(in_ours, in_theirs)
    if max(gain, 1 / gain) < MIN_SHARPNESS_RATIO:
        return [], {}
    side = 1 if gain > 1 else -1
    softer, window, finest = (other, theirs, in_theirs) if gain > 1 else (first, ours, in_ours)
    smooth = blurred(window, 1)
    if ratio(finest, _by_tile(abs(smooth - blurred(smooth, 2)))) > MAX_BLURRED_DETAIL:
        return ["softer" if gain > 1 else "sharper"], {"likelier sharpness": -side}
    # A camera's own pixels are often that soft.
    sign = "likelier sharpness" if any(camera_data(softer.source)) else "unblurred"
    return ["blurred" if gain > 1 else "sharper"], {sign: side}


def _is_enlarged(subject: Subject, zoom: float) -> bool:
    """Tell whether a picture would lose almost nothing by shrinking so many times."""
    if any(camera_data(subject.source)):  # A camera's own pixels are often that soft.
        return False
    grey = _grey(subject)
    window = grey.crop(_window(grey, np.divide(grey.size, 2))).convert("F")

    def loss(factor: float) -> float:
        width, height = (max(round(side / factor), 1) for side in window.size)
        small = window.resize((width, height), Image.Resampling.LANCZOS)
        restored = small.resize(window.size, Image.Resampling.LANCZOS)
        return float(np.std(np.asarray(window) - np.asarray(restored)))

    return bool(loss(zoom) < np.interp(zoom, *ENLARGED_SHARES) * loss(2 * zoom))


def _central_windows(
    first: Subject, other: Subject, to_other: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one part of both pictures in grey at full size, and where the other covers it."""
    ours, theirs = _grey(first), _grey(other)
    to_other = scaling(other.fingerprint.size, theirs.size) @ to_other
    to_other = to_other @ scaling(ours.size, first.fingerprint.size)
    box = _window(ours, np.linalg.solve(to_other, [theirs.width / 2, theirs.height / 2, 1])[:2])
    ours, to_other = (
        ours.crop(box),
        to_other @ np.array([[1, 0, box[0]], [0, 1, box[1]], [0, 0, 1]]),
    )
    # The nearest pixel is taken, since interpolating would itself blur.
    options = ours.size, Image.Transform.AFFINE, to_other[:2].ravel().tolist()
    is_covered = np.asarray(Image.new("1", theirs.size, 1).transform(*options))
    return (
        np.asarray(ours, np.float32),
        np.asarray(theirs.transform(*options), np.float32),
        is_covered,
    )


def _window(image: Image.Image, middle: np.ndarray) -> tuple[int, int, int, int]:
    size = np.minimum(image.size, WINDOW)
    left, top = np.clip(middle - size / 2, 0, image.size - size).astype(int).tolist()
    return left, top, left + int(size[0]), top + int(size[1])


def _grey(subject: Subject) -> Image.Image:
    with open_picture(subject.source) as picture:
        return Image.fromarray(picture.resampled(None)).convert("L")


def _by_tile(values: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).reduce(TILE))


def _smoothed(ours: np.ndarray, overlay: Overlay) -> tuple[np.ndarray, np.ndarray, float]:
    """Return both as luma and chroma, without the finest detail of the coarser, and the radius."""
    blur = 0.8 * max(zoom_of(overlay.matrix), 1)
    a, b = (blurred(each @ TO_YCBCR, blur) for each in (ours, overlay.warped))
    return a, b, blur


def _colors(ours: np.ndarray, overlay: Overlay, has_other_sharpness: bool) -> Finding:
    """An original has colour. Any other change of colour or tone could have gone either way."""
    is_covered = binary_erosion(overlay.is_covered, iterations=3)
    if not is_covered.any():
        return [], {}
    if color := int(is_grey(_within(overlay.warped, is_covered))) - int(
        is_grey(_within(ours, is_covered))
    ):
        return ["grey" if color > 0 else "in colour"], {"color": color}
    a, b = (_within(planes, is_covered) for planes in _smoothed(ours, overlay)[:2])
    gain = (b[:, 0].mean() + 1) / (a[:, 0].mean() + 1)  # Exposure scales the chroma too.
    if math.hypot(*np.median(abs(gain * a - b)[:, 1:], axis=0)) > MIN_COLOR_CHANGE:
        return ["other colours"], {}
    if abs(shift := np.median((b - a)[:, 0])) > MIN_TONE_CHANGE:
        return ["lighter" if shift > 0 else "darker"], {}
    has_other_tones = np.median(abs(a - b)[:, 0]) > MIN_TONE_CHANGE and not has_other_sharpness
    return ["other tones"] * bool(has_other_tones), {}


def _local_edits(
    ours: np.ndarray, overlay: Overlay, has_other_colors: bool, has_other_sharpness: bool
) -> Finding:
    """An original lacks the watermark, the caption or the blurred patch of its edit."""
    is_covered = binary_erosion(overlay.is_covered, iterations=3)
    if not is_covered.any():
        return [], {}
    a, b, blur = _smoothed(ours, overlay)
    # What was done to the whole picture is done to the other too, so that only local edits remain.
    if has_other_colors:
        a, b = _in_the_same_tones(a, b, is_covered)
    if has_other_sharpness:
        blurred_a, blurred_b = _blurred_like(a, b, is_covered), _blurred_like(b, a, is_covered)
        is_a_sharper = _error(blurred_a, b, is_covered) < _error(blurred_b, a, is_covered)
        a, b = (blurred_a, b) if is_a_sharper else (a, blurred_b)

    errors = np.linalg.norm(a - b, axis=2)
    # Sharpening leaves halos along the edges of the sharper picture, which no blur quite undoes.
    contrast = (np.maximum if has_other_sharpness else np.minimum)(
        *(morphological_gradient(each[..., 0], 2 * round(2 * blur) + 1) for each in (a, b))
    )
    limits = EDIT_FLOOR + EDIT_RATIO * np.median(errors[is_covered]) + EDIT_SHARE * contrast
    is_edited = is_covered & (errors > limits)
    if is_edited.sum() < MIN_EDITED_PIXELS:
        return [], {}

    # A blurred patch blends in better than what it hides, so it must be ruled out first.
    unexplained, side = min(
        (_error(_blurred_like(sharp, soft, is_edited), soft, is_edited), side)
        for sharp, soft, side in ((a, b, 1), (b, a, -1))
    )
    error = _error(a, b, is_edited)
    if unexplained <= MAX_BLURRED_ERROR * error and not has_other_sharpness:
        return ["blurred in part" if side > 0 else "sharper in part"], {"unedited": side}

    # What was added differs more from the unedited pixels around it than what it hides did.
    is_unedited = (is_covered & ~binary_dilation(is_edited))[..., None].astype(np.float32)
    total_weights = blurred(is_unedited, 3)
    is_near = is_edited & (total_weights[..., 0] > 0.05)

    def contrast_with_surround(planes: np.ndarray) -> float:
        around = blurred(planes * is_unedited, 3)[is_near] / total_weights[is_near]
        return abs(planes[is_near] - around).sum()

    shift = abs((a - b)[is_edited].mean(axis=0)).mean()
    # A change to the whole picture is never matched exactly, and what is left can pass for an edit.
    is_clear = shift >= MIN_WATERMARK_SHIFT * error and not (
        has_other_colors or has_other_sharpness
    )
    sign = "unedited" if is_clear else "likelier unedited"
    return ["differs in part"], {
        sign: np.sign(contrast_with_surround(b) - contrast_with_surround(a))
    }


def _in_the_same_tones(
    a: np.ndarray, b: np.ndarray, is_covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the luma of one picture, and the best prediction of it from the other's colours.

    An edit may have lost colours or clipped highlights, so the better of both directions is taken.
    """

    def predicted(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(source.reshape(-1, 3).T) / 255
        squares = planes * planes
        products = planes * np.roll(planes, 1, axis=0)
        terms = np.vstack([np.ones_like(planes[0]), planes, squares, products, squares * planes])
        weights = _least_squares(terms[:, sample], target.ravel()[sample], 1e-4)
        return np.clip(weights.astype(np.float32) @ terms, 0, 255).reshape(target.shape)

    sample = np.flatnonzero(is_covered)[::7]
    luma_a, luma_b = a[..., :1], b[..., :1]
    pairs = (predicted(a, luma_b), luma_b), (luma_a, predicted(b, luma_a))
    errors = [_error(x, y, is_covered) / (x[is_covered].std() + 1) for x, y in pairs]
    return pairs[int(np.argmin(errors))]


def _blurred_like(sharp: np.ndarray, soft: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return the blurred version of one picture whose luma is nearest the other's in a region."""

    luma, pixels = np.ascontiguousarray(sharp[..., 0]), np.flatnonzero(region)
    wanted = soft[..., 0].take(pixels)

    def error(radius: float) -> float:
        return abs(blurred(luma, radius).take(pixels) - wanted).mean()

    radius = min(BLUR_RADII, key=error)
    return blurred(sharp, radius)


def _error(a: np.ndarray, b: np.ndarray, region: np.ndarray) -> float:
    return float(_within(abs(a - b), region).mean())


def _within(planes: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return ``planes[region]``, several times as fast."""
    return planes.reshape(region.size, -1).compress(region.ravel(), axis=0)


def _files(first: Subject, other: Subject) -> Finding:
    """An original has the camera's data, and is the older file."""
    if first.source is None or other.source is None:
        return [], {}
    ours, theirs = (camera_data(subject.source) for subject in (first, other))
    camera = int(any(ours)) - int(any(theirs))
    phrases = ["no camera data"] if camera > 0 else []
    if ours.taken and theirs.taken and ours.taken != theirs.taken:
        phrases = ["taken at another time"]
    age = os.stat(other.source).st_mtime_ns - os.stat(first.source).st_mtime_ns
    return phrases, {"camera": camera, "older": np.sign(age) * (abs(age) > DATE_TOLERANCE)}


def _similarity(ours: np.ndarray, overlay: Overlay) -> float:
    from skimage.metrics import structural_similarity  # Slow to load, and no search needs it.

    # Where it is unseen, the first stands in, so that the edge of that part does not count twice.
    theirs = np.where(overlay.is_covered[..., None], overlay.warped, ours)
    window = min(7, (min(ours.shape[:2]) - 1) | 1)
    if window < 3:
        return round(float(1 - abs(ours - theirs).mean() / 255), 3)
    options = {"win_size": window, "data_range": 255, "channel_axis": 2, "full": True}
    by_pixel = structural_similarity(ours, theirs, **options)[1].mean(axis=2)
    return round(float(np.clip(np.mean(by_pixel * overlay.is_covered), 0, 1)), 3)

"""The project's own descriptor: a VLAD vector of textons, and then a learned projection.

The first stage depends on one image alone, and an index stores its result as signed bytes, which
are called codes here. Small windows of the image are described by filter responses, and shared
among their nearest textons. Each texton keeps the mean direction in which its windows differ from
it. The second stage is a `NeighborProjection`, which is learned from the collection.

Unless they say otherwise, the constants were tuned on the stored images of Corel-10k, Wang and
Batik300.
"""

import copy
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, gen_batches

from .._kernels.embedding import (
    N_COLORS,
    N_FEATURES,
    N_PATTERN,
    cell_responses,
    halve,
    pattern_tiles,
    residuals,
    soft_colors,
    sum_by_texton,
    window_tiles,
)
from .._kernels.resampling import blur, lanczos_taps, opponent_planes
from .._validation import check_flag, check_integer, check_seed
from ..images import MAX_PIXELS, ImageSource, Picture, open_picture, read_only, rotated
from ._base import ImageTransformer, content_of
from .pretrained import PretrainedModel, check_model, picture_network, revision_of
from .projection import NeighborProjection

N_PIXELS = 160 * 106  # The working area at a scale of 1.
# Finer scales tell photos and materials apart, and coarser ones hide how a file was saved. These
# three were tuned on the stored images of Corel-10k, Wang, DTD-10 and Batik300 from mixed sources.
SCALES = 0.5, 2
ROOT_OFFSET = 0.1  # In codes. A plain root would magnify the noise in the smallest values.
POOLED_PATTERN_GAIN = 1.5  # The pattern's weight in pooled features, over that in BLOCKS.
MIN_SIDE, MIN_WORKING_SIDE = 4, 14  # Of an image, and of a thin one once it is resampled.
# Detail finer than this many working pixels is dropped: it tells how a file was saved, not what
# it shows. The filters do better on the finer grid all the same.
DETAIL = 1.9
LEVELS = 40  # Codes to a residual's unit length. Their rounding moves a cosine by under 0.01.


class Block(NamedTuple):
    """The part of the feature vector that comes from one kind of window."""

    n_textons: int
    n_features: int
    weight: float


BLOCKS = {
    "small": Block(80, N_FEATURES, 1.0),  # Windows of 4x4 pixels.
    "large": Block(56, N_FEATURES, 1.0),  # Of 8x8.
    "pattern": Block(64, N_PATTERN, 0.75),  # It stays last: ignoring colour keeps it alone.
}
COLOR_WEIGHT = 0.25  # Of the colour histogram, beside those of the blocks.
_LENGTHS = [N_COLORS, *(block.n_textons * block.n_features for block in BLOCKS.values())]
N_CODES = sum(_LENGTHS)
_STARTS = np.cumsum(_LENGTHS[:-1])
_WEIGHTS = [block.weight / LEVELS / math.sqrt(block.n_textons) for block in BLOCKS.values()]
_CODE_WEIGHTS = np.repeat(np.array([COLOR_WEIGHT / 127, *_WEIGHTS], np.float32), _LENGTHS)


class Vocabulary(NamedTuple):
    """One block's textons, as `sum_by_texton` and `residuals` take them."""

    scoring: np.ndarray  # Gives a window a score for each texton, the higher the nearer.
    textons: np.ndarray  # The centres of k-means clusters of windows.
    whitening: np.ndarray  # Gives the features one variance.
    damping: np.ndarray  # For each texton, it shrinks what saving a file again tends to change.


def vlad(vocabulary: Vocabulary, tiles: np.ndarray) -> np.ndarray:
    """Return, for each texton, the direction in which its share of the windows differs from it."""
    scoring, textons, whitening, damping = vocabulary
    return residuals(sum_by_texton(tiles, scoring), textons, whitening, damping)


@cache
def vocabularies() -> list[Vocabulary]:
    """Load the textons that ship with the package. ``examples/tools/make_textons.py`` made them."""
    with files(__package__).joinpath("textons.npz").open("rb") as file, np.load(file) as arrays:
        return [Vocabulary(*(arrays[f"{b}_{part}"] for part in Vocabulary._fields)) for b in BLOCKS]


@cache
def version() -> str:
    """Return the version that an index records. Its second part is a checksum of the textons."""
    arrays = (array.tobytes() for vocabulary in vocabularies() for array in vocabulary)
    return f"1-{zlib.crc32(b''.join(arrays)):08x}"


def encode(
    picture: Picture,
    n_pixels: int = N_PIXELS,
    scales: Sequence[float] = SCALES,
    upright: bool = True,
) -> np.ndarray:
    """Return an open image's features, as N_CODES signed bytes."""
    picture.require(MIN_SIDE)
    # To bound its cost, a finer scale skips more rows of windows, and decodes no more pixels than
    # its detail needs.
    zooms = [math.sqrt(max(scale, 1)) for scale in scales]
    rgb, box = content_of(picture, round(n_pixels * max(scales) / max(zooms)))
    vectors = [
        _features_in_box(*rotation, round(scale * n_pixels), row_step=round(2 * zoom))
        for rotation in ([(rgb, box)] if upright else _rotations(rgb, box))
        for scale, zoom in zip(scales, zooms, strict=True)
    ]
    values = vectors[0] if len(vectors) == 1 else _pooled(vectors)
    return np.rint(values).clip(-127, 127).astype(np.int8)


def _rotations(rgb: np.ndarray, box: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the content at every multiple of 45 degrees, each with the box of all its pixels."""
    top, bottom, left, right = map(round, box)
    content = rgb[top:bottom, left:right]
    rotations = [np.rot90(each, k) for each in (content, rotated(content, 45)) for k in range(4)]
    return [(read_only(v), np.array([0, v.shape[0], 0, v.shape[1]], box.dtype)) for v in rotations]


def _features_in_box(rgb: np.ndarray, box: np.ndarray, n_pixels: int, row_step: int) -> np.ndarray:
    top, bottom, left, right = map(round, box)
    parts = [127 * soft_colors(read_only(rgb[top:bottom, left:right]))]
    by_block = windows(rgb, box, n_pixels, row_step)
    for vocabulary, tiles in zip(vocabularies(), by_block, strict=True):
        parts.append(LEVELS * vlad(vocabulary, tiles).ravel())
    return np.concatenate(parts)


def _pooled(vectors: list[np.ndarray]) -> np.ndarray:
    """Average feature vectors, and take roots so that the few largest values do not dominate."""
    colors, *blocks = np.split(np.mean(vectors, axis=0), _STARTS)
    for block in blocks:
        roots = np.sign(block) * (np.sqrt(abs(block) + ROOT_OFFSET) - math.sqrt(ROOT_OFFSET))
        block[:] = roots * np.linalg.norm(block) / max(np.linalg.norm(roots), 1e-30)
    blocks[-1] *= POOLED_PATTERN_GAIN
    return np.concatenate([colors, *blocks])


def windows(rgb: np.ndarray, box: np.ndarray, n_pixels: int, row_step: int = 2) -> list[np.ndarray]:
    """Return the tiles of windows for each block, within (top, bottom, left, right)."""
    cells = cell_responses(working_planes(rgb, box, n_pixels))
    large = window_tiles(halve(cells), 1)
    return [window_tiles(cells, row_step), large, pattern_tiles(large)]


def working_planes(rgb: np.ndarray, box: np.ndarray, n_pixels: int) -> np.ndarray:
    """Resample a box to about so many pixels, as luma, red less green, and yellow less blue."""
    top, bottom, left, right = box
    longest = n_pixels / MIN_WORKING_SIDE
    # Few shapes, so that a border that is cut a little differently seldom changes the shape.
    ratio = 1.5 ** (round(3 * math.log((bottom - top) / (right - left), 1.5)) / 3)
    # Sides of 4 k + 2 leave no pixel over, so that a mirror image has the same windows.
    sides = math.sqrt(n_pixels * ratio), math.sqrt(n_pixels * (1 / ratio))
    bounded = (min(max(side, MIN_WORKING_SIDE), longest) for side in sides)
    height, width = (4 * round((side - 2) / 4) + 2 for side in bounded)
    taps = lanczos_taps(top, bottom, height, DETAIL), lanczos_taps(left, right, width, DETAIL)
    planes = opponent_planes(rgb, *taps)
    for color in planes[1:]:  # JPEG keeps colour more coarsely still.
        blur(color)
    return planes


def to_vectors(codes: np.ndarray, color: bool) -> np.ndarray:
    """Turn rows of codes into float32 vectors of unit length."""
    kept = slice(None) if color else slice(-_LENGTHS[-1], None)
    vectors = codes[:, kept] * _CODE_WEIGHTS[kept]
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)[:, None]
    return vectors


# The estimator, which adds the second stage
# ------------------------------------------

MIN_AREA = 16 * 16  # At any scale.
NETWORK_WEIGHT = 1.0  # Beside the textons' 1. From 0.7 to 1.4, Wang and DTD-10 barely move.


class TextonEmbedding(ImageTransformer):
    """Textons of small windows, as a unit vector. Compare the vectors by cosine.

    Each image first gets a feature vector that depends on it alone, and that is robust to
    compression, resampling, mirroring and plain borders. `fit` then learns a `NeighborProjection`
    from the collection's features, and never from labels. To tune that projection, put it in a
    pipeline after ``TextonEmbedding(adapt=False)``.

    Parameters
    ----------
    n_components : int, default=256
        The length of a vector after the learned projection.
    adapt : bool, default=True
        Whether to learn the projection. False gives the feature vector itself, of 6,296 values, or
        1,472 without colour. It needs no fit and compares across collections, but ranks photos
        less well.
    color : bool, default=True
        False sees pattern only: the same cloth in other dyes, or light on dark, looks the same.
    scales : sequence of float, default=(0.5, 2)
        The multiples of `n_pixels` at which features are extracted. They are pooled into one
        vector, and the cost is about their sum. ``(1,)`` gives the features of sktexton 0.2.
    upright : bool, default=True
        False also pools over eight rotations, for objects that may lie any way up. It costs eight
        times as much, and ranks upright photos less well.
    model : str, path or None, default=None
        A network, as `PretrainedEmbedding` takes it, whose vector is appended to the features.
        The methods "mobilenet", "hybrid" and "siglip" are this, with MobileNetV4-small,
        DINOv2-small and SigLIP 2. ``color=False`` leaves it out.
    random_state : int, RandomState or None, default=0
        Seeds the projection. The same seed gives the same vectors for any `n_jobs`.
    n_pixels : int, default=16960
        The area that each image is resampled to, keeping its shape. Raise it for textures that
        vanish at 160x106.
    n_jobs : int, default=None
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    adaptation_ : NeighborProjection or None
    n_pixels_ : int
    revision_ : str or None
        That of the `model`.

    See Also
    --------
    NeighborProjection : The learned projection, as a step of its own.
    PretrainedEmbedding : A pretrained network's vector.
    make_retrieval_pipeline : Builds a pipeline of a descriptor and its ranker.

    References
    ----------
    .. [1] The vector of locally aggregated descriptors (VLAD; H. Jégou et al., 2010), as the manual
       of VLFeat describes it.

    Examples
    --------
    >>> from sktexton import TextonEmbedding
    >>> from sktexton.datasets import load_samples
    >>> vectors = TextonEmbedding(n_components=32).fit_transform(load_samples().data)
    >>> vectors.shape
    (192, 32)
    >>> bool(vectors[0] @ vectors[1] > vectors[0] @ vectors[100])  # Two bricks; a brick and a coin.
    True
    """

    n_pixels: int
    revision_: str | None
    adaptation_: Any
    cacheable = True
    feature_dtype = "i1"
    second_stage_attributes = "n_components", "adapt", "color", "random_state", "adaptation_"

    def __init__(
        self,
        n_components: int = 256,
        *,
        adapt: bool = True,
        color: bool = True,
        scales: Sequence[float] = SCALES,
        upright: bool = True,
        model: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
        n_pixels: int = N_PIXELS,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.adapt = adapt
        self.color = color
        self.scales = scales
        self.upright = upright
        self.model = model
        self.random_state = random_state
        self.n_pixels = n_pixels
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def version(self) -> str:
        """What an index records, to notice a change of the features."""
        return version()

    def check_parameters(self) -> None:
        check_integer(self.n_components, "n_components", 1)
        check_flag(self.adapt, "adapt")
        check_flag(self.color, "color")
        check_flag(self.upright, "upright")
        if self.model is not None:
            check_model(self.model)
        check_seed(self.random_state)
        check_integer(self.n_pixels, "n_pixels", 32 * 32, MAX_PIXELS)
        scales: Any = self.scales if isinstance(self.scales, list | tuple | np.ndarray) else ()
        least, most = MIN_AREA / self.n_pixels, MAX_PIXELS / self.n_pixels
        if not len(scales) or not all(
            isinstance(s, Real) and least <= float(s) <= most for s in scales
        ):
            raise ValueError(
                f"scales must list numbers from {least:.3g} to {most:.0f}; got {self.scales!r}."
            )
        super().check_parameters()

    def min_side(self) -> int:
        return MIN_SIDE

    def picture_features(self, picture: Picture) -> np.ndarray:
        return self.encode(picture)

    def positions_to_fit(self, n_images: int) -> np.ndarray:
        """The projection is learned from up to 8,000 of the images."""
        return self.new_projection().sample(n_images) if self.adapt else np.arange(0)

    def fit_on_features(self, features: np.ndarray) -> None:
        """Learn the projection."""
        self.adaptation_ = self.new_projection().fit(self.decode(features, self.color))

    @config_context(transform_output="default", assume_finite=True)
    def features_to_vectors(self, features: np.ndarray) -> np.ndarray:
        """Return a float32 vector of unit length for each row."""
        if not self.adapt:
            return self.decode(features, self.color)
        batches = (self.decode(features[b], self.color) for b in gen_batches(len(features), 256))
        return np.vstack([self.adaptation_.transform(batch) for batch in batches])

    def feature_length(self) -> int:
        return self.n_codes()

    def set_first_stage(self, n_pixels: int | None, revision: str | None) -> None:
        self.n_pixels_, self.revision_, self.adaptation_ = n_pixels, revision, None

    def get_fit(self) -> dict[str, np.ndarray]:
        if (projection := self.adaptation_) is None:
            return {}
        return {"mean_": projection.mean_, "projection_": projection.projection_}

    def set_fit(self, arrays: Mapping[str, np.ndarray]) -> None:
        if not self.adapt:
            return
        # The compiled loop does not check bounds, so each shape is checked here.
        codes = np.ones((1, self._n_codes_in(arrays)), np.int8)
        n_features = self.decode(codes, self.color).shape[1]
        width = min(self.n_components, n_features)
        projection = self.new_projection()
        projection.n_features_in_ = n_features
        projection.mean_ = arrays["mean_"].reshape(n_features)
        projection.projection_ = arrays["projection_"].reshape(n_features, width)
        self.adaptation_ = projection

    def _n_codes_in(self, arrays: Mapping[str, np.ndarray]) -> int:
        """Tell a network's width by a fit, which spares loading it."""
        return N_CODES if self.model is None else max(arrays["mean_"].size, N_CODES + 1)

    def without_color(self) -> "TextonEmbedding":
        return copy.copy(self).set_params(color=False)

    def sees_color(self) -> bool:
        return bool(self.color)

    def unfitted_vectors(self, features: np.ndarray) -> np.ndarray:
        return self.decode(features, self.color)

    def pretrained_model(self) -> PretrainedModel | None:
        if self.model is None:
            return None
        return PretrainedModel(self.model, getattr(self, "revision_", None))

    def network_vectors(self, features: np.ndarray) -> np.ndarray:
        return self.decode_network(features)

    def describe(self, rgb: np.ndarray) -> np.ndarray:
        with open_picture(rgb) as picture:
            return self.describe_picture(picture)

    def describe_picture(self, picture: Picture) -> np.ndarray:
        return self.features_to_vectors(self.encode(picture)[None])[0]

    def encode(self, picture: Picture) -> np.ndarray:
        """Return an open image's features as signed bytes, which is what an index stores."""
        codes = encode(picture, self.n_pixels, self.scales, self.upright)
        if self.model is None:
            return codes
        vector = picture_network(self.model, self.revision_).describe(picture)
        peak = abs(vector).max() or 1  # A user's network may give zeros for a black image.
        return np.append(codes, np.rint(127 * vector / peak).astype(np.int8))

    def decode(self, codes: np.ndarray, color: bool) -> np.ndarray:
        """Turn rows of those bytes into the unit vectors that the projection takes."""
        textons = to_vectors(codes[:, :N_CODES], color)
        if self.model is None or not color:
            return textons
        network = NETWORK_WEIGHT * self.decode_network(codes)
        return normalize(np.hstack([textons, network]), copy=False)

    def decode_network(self, codes: np.ndarray) -> np.ndarray:
        """Return the network's own unit vectors from those rows, for text queries."""
        return normalize(codes[:, N_CODES:].astype(np.float32))

    def n_codes(self) -> int:
        """Return the number of bytes that `encode` gives."""
        return N_CODES + (picture_network(self.model, self.revision_).width if self.model else 0)

    def new_projection(self) -> NeighborProjection:
        """Return the projection that `fit` would learn, unfitted."""
        return NeighborProjection(self.n_components, copy=False, random_state=self.random_state)

    def feature_names(self) -> list[str]:
        n_features = self.features_to_vectors(np.ones((1, self.n_codes()), np.int8)).shape[1]
        return [f"embedding_{i}" for i in range(n_features)]

    def _start_fit(self, X: Any) -> list[ImageSource]:
        images = super()._start_fit(X)
        self.adaptation_ = None
        self.revision_ = None if self.model is None else revision_of(self.model)
        return images

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = bool(self.adapt) or self.model is not None
        return tags

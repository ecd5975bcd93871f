"""The project's own descriptor."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image
from sklearn.utils.random import sample_without_replacement

from .._kernels.colors import N_COLORS, soft_colors
from .._kernels.patterns import N_FIXED, fixed_textons
from .._kernels.windows import N_FEATURES
from .._threads import serial_blas
from .._validation import check_integer, check_seed
from ..images import MAX_PIXELS, ImageSource, read_only
from ._base import ImageTransformer
from ._learned_textons import (
    N_LEARNED,
    N_SIZES,
    N_TEXTONS,
    learn_textons,
    learned_textons,
    nearest_texton_scoring,
    sample_windows,
)
from ._projection import N_NEIGHBORS, fit_projection, unit_projection

BLOCK_LENGTHS = [N_COLORS, N_FIXED, *[N_LEARNED] * N_SIZES]
N_VALUES = sum(BLOCK_LENGTHS)

# The bounds on what `fit` learns from.
TEXTON_IMAGES, TEXTON_WINDOWS = 500, 30_000
PROJECTION_IMAGES = 8000
N_COPIES = 1000
FEW_IMAGES = 30


class TextonEmbedding(ImageTransformer):
    """Fixed and learned textons, reduced to a short unit vector. Compare them by cosine.

    `fit` learns two things from a bounded sample of the collection, and never from labels: a
    vocabulary of small windows, and a projection under which an image falls close to its nearest
    neighbours and to cropped, blurred copies of itself. Mirror images get nearly the same vector.

    Parameters
    ----------
    n_components : int, default=256
        The length of a vector, unless `fit` sees fewer images than that.
    random_state : int, RandomState or None, default=0
        Seeds the samples. The same seed gives the same vectors for any `n_jobs`.
    n_pixels : int, default=24576
        An image that is over 1.25 times larger or smaller than this area is resampled to it,
        keeping its shape. Raise it for textures that vanish at 192x128.
    n_jobs : int, default=None
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    whitening_ : ndarray of shape (2, 28, 28)
        For each size of window, the matrix that whitens its features.
    textons_ : ndarray of shape (2, 96, 28)
        The learned textons, as whitened features.
    mean_ : ndarray of shape (n_values,)
    projection_ : ndarray of shape (n_values, n_components)
    n_pixels_ : int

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

    # The parts, by name so that examples/compare_methods.py can measure what each one adds.
    _block_weights: ClassVar = {"colors": 0.25, "fixed": 0.7, "small": 1.0, "large": 0.7}
    _n_copies, _n_neighbors = N_COPIES, N_NEIGHBORS

    def __init__(
        self,
        n_components: int = 256,
        *,
        random_state: Any = 0,
        n_pixels: int = 192 * 128,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state
        self.n_pixels = n_pixels
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_parameters(self) -> None:
        check_integer(self.n_components, "n_components", 1)
        check_integer(self.n_pixels, "n_pixels", 32 * 32, MAX_PIXELS)
        super()._check_parameters()

    def _min_side(self) -> int:
        return 4

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the textons and the projection from a list of images. `y` is ignored."""
        rng = check_seed(self.random_state)
        images = self._start_fit(X)
        n_sampled = min(len(images), PROJECTION_IMAGES)
        sample = rng.permutation(
            sample_without_replacement(len(images), n_sampled, random_state=rng)
        )
        with serial_blas():
            self._fit_textons(images, sample[:TEXTON_IMAGES].tolist(), rng)
            self._fit_projection(images, sample, rng)
        return self

    def _fit_textons(
        self, images: list[ImageSource], positions: list[int], rng: np.random.RandomState
    ) -> None:
        places = rng.random((min(TEXTON_WINDOWS // len(positions), 1000), 2))
        windows = self._map(partial(_sample_chunk, places), images, positions)
        learned = [
            learn_textons(windows[:, size].reshape(-1, N_FEATURES), rng) for size in range(N_SIZES)
        ]
        self.whitening_, self.textons_ = map(np.stack, zip(*learned, strict=True))

    def _fit_projection(
        self, images: list[ImageSource], sample: np.ndarray, rng: np.random.RandomState
    ) -> None:
        # One copy of each image, or up to eight where there are few.
        n_copies = min(self._n_copies, max(len(sample), min(8 * len(sample), 256)))
        originals = np.arange(n_copies) % len(sample)
        values = [self._map(self._values, images, sample.tolist())]
        for start in range(0, len(originals), len(sample)):
            positions = sample[originals[start : start + len(sample)]].tolist()
            values.append(
                self._map(partial(self._values_of_copies, rng.randint(2**31)), images, positions)
            )
        X = np.vstack(values)
        del values

        weights = np.array(list(self._block_weights.values()))
        # Textons learned from a handful of images say little about how those relate. Colour does.
        weights[0] *= max(FEW_IMAGES / len(sample), 1) ** 0.75
        blocks = np.split(X, np.cumsum(BLOCK_LENGTHS[:-1]), axis=1)
        spreads = np.sqrt([block.var(axis=0).sum() + 0.01 for block in blocks], dtype=float)
        scales = np.repeat(weights / spreads, BLOCK_LENGTHS).astype(X.dtype)
        X *= scales
        mean, matrix = fit_projection(X, originals, self.n_components, self._n_neighbors, rng)
        self.mean_ = np.divide(mean, scales, out=mean, where=scales > 0)
        self.projection_ = matrix * scales[:, None]

    def _values(self, images: Iterator[np.ndarray]) -> np.ndarray:
        """Return the N_VALUES of each image that the projection starts from."""
        learned, rows = (self.whitening_, self.textons_), []
        with serial_blas():
            scoring = nearest_texton_scoring(*learned)
            for rgb in map(_widened, images):
                fixed = [soft_colors(rgb), fixed_textons(rgb)]
                rows.append(np.concatenate(fixed + learned_textons(rgb, scoring, *learned)))
        return np.stack(rows)

    def _values_of_copies(self, seed: int, images: Iterator[np.ndarray]) -> np.ndarray:
        return self._values(_altered(rgb, seed) for rgb in images)

    def _describe_chunk(self, images: Iterator[np.ndarray]) -> np.ndarray:
        return unit_projection(self._values(images), self.mean_, self.projection_)

    def _feature_names(self) -> list[str]:
        return [f"embedding_{i}" for i in range(self.projection_.shape[1])]

    def _learned_shapes(self) -> dict[str, tuple[int | None, ...]]:
        return {
            "whitening_": (N_SIZES, N_FEATURES, N_FEATURES),
            "textons_": (N_SIZES, N_TEXTONS, N_FEATURES),
            "mean_": (N_VALUES,),
            "projection_": (N_VALUES, None),
        }


def _sample_chunk(places: np.ndarray, images: Iterator[np.ndarray]) -> np.ndarray:
    return np.stack([sample_windows(_widened(rgb), places) for rgb in images])


def _widened(rgb: np.ndarray) -> np.ndarray:
    """Mirror a thin strip until the largest window and the coarsest pattern fit in it."""
    if min(rgb.shape[:2]) >= 12:
        return rgb
    missing = [(0, max(12 - side, 0)) for side in rgb.shape[:2]]
    return read_only(np.pad(rgb, [*missing, (0, 0)], "symmetric"))


def _altered(rgb: np.ndarray, seed: int) -> np.ndarray:
    """Return a crop that was shrunk and enlarged again, as a thumbnail of the image would be."""
    # Seeding from the pixels makes the copy the same in whichever chunk the image falls.
    rng = np.random.default_rng([seed, zlib.crc32(rgb.data)])
    size = np.array(rgb.shape[1::-1])
    crop = size * rng.uniform(0.65, 1, 2)
    corner = (size - crop) * rng.random(2)
    small = np.ceil(crop * rng.uniform(0.4, 1)).astype(int)
    copy = Image.fromarray(rgb).resize(tuple(small), box=(*corner, *(corner + crop)))
    return np.asarray(copy.resize(tuple(size)))

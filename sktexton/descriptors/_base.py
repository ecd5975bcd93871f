"""The base class of the image transformers. It owns input, threads and progress."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._threads import count_workers
from .._validation import check_integer, check_n_jobs
from ..images import MAX_PIXELS, ImageSource, image_area, open_rgb
from ._collection import as_image_list

CHUNK_SIZE = 64  # The most images in one task for a thread.
REMOTE_CHUNK_SIZE = 4096  # A task for another process carries the fitted model, so it is larger.

SHARED_PARAMETERS = """n_pixels : "auto", int or None, default="auto"
        Counts grow with an image, so one that is over 1.25 times larger or smaller than this
        area is resampled to it, keeping its shape. "auto" is the median area seen by `fit`,
        which leaves a collection of one size untouched. None never resamples.
    n_jobs : int, default=None
        The number of threads, or of workers under a joblib backend. -1 is all of them.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_pixels_ : int or None
        The area that images are resampled to."""


class ImageTransformer(TransformerMixin, BaseEstimator, ABC):
    """Maps each image of a list to one row of features.

    A subclass stores its parameters, and supplies `_feature_names` and either `_describe` or
    `_describe_chunk`.
    """

    n_pixels: int | str | None
    n_jobs: int | None
    verbose: bool

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            cls.__doc__ = cls.__doc__.replace("{shared parameters}", SHARED_PARAMETERS)

    def _describe(self, rgb: np.ndarray) -> np.ndarray:
        """Return the features of one 8-bit RGB image."""
        raise NotImplementedError

    @abstractmethod
    def _feature_names(self) -> list[str]: ...

    def _check_parameters(self) -> None:
        check_n_jobs(self.n_jobs)
        if not isinstance(self.verbose, int | np.bool_):
            raise ValueError(f"verbose must be True or False; got {self.verbose!r}.")
        if self.n_pixels not in ("auto", None):
            name = "n_pixels, unless 'auto' or None,"
            check_integer(self.n_pixels, name, self._min_side() ** 2, MAX_PIXELS)

    def _min_side(self) -> int:
        return 2

    def _learned_shapes(self) -> dict[str, tuple[int | None, ...]]:
        """Return the shape of each array that `fit` learns, for an index to check and restore."""
        return {}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and learn the working size.

        Parameters
        ----------
        X : list, array or Series of shape (n_images,)
            Paths, PIL images or arrays, of any sizes. See `read_image`.
        y : ignored

        Returns
        -------
        self
        """
        self._start_fit(X)
        return self

    def _start_fit(self, X: Any) -> list[ImageSource]:
        self._check_parameters()
        images = as_image_list(X)
        self.n_pixels_: int | None
        if isinstance(self.n_pixels, str):
            self.n_pixels_ = int(np.median([image_area(x, i) for i, x in enumerate(images)]))
        else:
            self.n_pixels_ = self.n_pixels
        return images

    def transform(self, X: Any) -> np.ndarray:
        """Describe images.

        Parameters
        ----------
        X : list, array or Series of shape (n_images,)
            Paths, PIL images or arrays, of any sizes. See `read_image`.

        Returns
        -------
        features : ndarray of shape (n_images, n_features)
        """
        check_is_fitted(self)
        return self._map(self._describe_chunk, as_image_list(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns. `input_features` is ignored."""
        check_is_fitted(self)
        return np.asarray(self._feature_names(), dtype=object)

    def _describe_chunk(self, images: Iterator[np.ndarray]) -> np.ndarray:
        return np.stack([self._describe(rgb) for rgb in images])

    def _map(
        self,
        describe_chunk: Callable[[Iterator[np.ndarray]], np.ndarray],
        images: list[ImageSource],
        positions: list[int] | None = None,
    ) -> np.ndarray:
        """Return one row for each image, or for those at the given positions."""
        numbered = (
            list(enumerate(images)) if positions is None else [(i, images[i]) for i in positions]
        )
        is_local = getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)
        share = math.ceil(len(numbered) / (4 * count_workers(self.n_jobs)))
        size = min(share, CHUNK_SIZE if is_local else REMOTE_CHUNK_SIZE)
        starts = range(0, len(numbered), size)
        chunks = Parallel(self.n_jobs, prefer="threads", return_as="generator", batch_size=1)(
            delayed(_read_and_describe)(
                describe_chunk, numbered[start : start + size], self.n_pixels_, self._min_side()
            )
            for start in starts
        )
        name = type(self).__name__
        with tqdm(total=len(numbered), desc=name, unit="image", disable=not self.verbose) as bar:
            for start, chunk in zip(starts, chunks, strict=True):
                if start == 0:
                    rows = np.empty((len(numbered), *chunk.shape[1:]), chunk.dtype)
                rows[start : start + size] = chunk
                bar.update(len(chunk))
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _read_and_describe(
    describe_chunk: Callable[[Iterator[np.ndarray]], np.ndarray],
    numbered: list[tuple[int, ImageSource]],
    n_pixels: int | None,
    min_side: int,
) -> np.ndarray:
    def images(start: int) -> Generator[np.ndarray, None, None]:
        for position, source in numbered[start : start + CHUNK_SIZE]:
            with open_rgb(source, n_pixels, min_side, position) as rgb:
                yield rgb

    parts = []
    for start in range(0, len(numbered), CHUNK_SIZE):
        with closing(images(start)) as chunk:  # After an error, this hands back the pixel budget.
            parts.append(describe_chunk(chunk))
    return np.concatenate(parts)

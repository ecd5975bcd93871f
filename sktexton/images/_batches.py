"""Many images at a time: the list that a user passes as ``X``, and the one parallel reader.

The reader uses threads by default, or whichever joblib backend the caller chose.
"""

import inspect
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from PIL import Image

from .._progress import progress
from .._threads import count_workers
from ._picture import (
    ImageError,
    ImageSource,
    count_that_fit,
    open_picture,
    reason_for,
    shortened,
    with_file_read,
)


def as_image_list(X: Any) -> list[ImageSource]:
    """Return the items of a list, array, Series or one-column table, and refuse common slips."""
    if isinstance(X, str | os.PathLike):
        raise ValueError(
            f"Expected a list of images, got the single path {shortened(str(X))!r}. Wrap it in a "
            "list. For a folder, pass sorted(Path(folder).glob('*.jpg')), or use "
            "sktexton.datasets.load_folder if it has a subfolder for each class."
        )
    if isinstance(X, Image.Image | bytes | bytearray | memoryview | io.IOBase):
        raise ValueError("Expected a list of images, got a single image. Wrap it in a list.")
    if hasattr(X, "__array__"):
        X = _rows(X if np.ma.is_masked(X) else np.asarray(X))
    elif not isinstance(X, Sequence):
        # A generator would be used up by fit or by the first branch of a FeatureUnion.
        raise ValueError(
            f"Expected a list, array or Series of images, got a {type(X).__name__}. "
            "Turn it into a list first."
        )
    if len(X) == 0:
        raise ValueError("Expected at least one image, got an empty list.")
    return [str(image) if isinstance(image, str) else with_file_read(image) for image in X]


def _rows(X: np.ndarray) -> np.ndarray:
    if X.dtype.kind in "OUT":
        if X.ndim == 0 or X.shape[1:] not in ((), (1,)):
            raise ValueError(f"Expected one column of images, got the shape {X.shape}.")
        return X.ravel()
    if X.size and (X.ndim < 3 or (X.ndim == 3 and X.shape[2] in (1, 3, 4))):
        raise ValueError(
            f"Expected a list of images, got one array of shape {X.shape}. "
            "If it is a single image, wrap it in a list."
        )
    return X


# The parallel reader
# -------------------

T = TypeVar("T")
R = TypeVar("R")

CHUNK_SIZE = 64  # The most images in one task for a thread.
REMOTE_CHUNK_SIZE = 4096  # A task for another process carries the fitted model, so it is larger.


def map_chunks(
    function: Callable[[Sequence[T]], R],
    items: Sequence[T],
    n_jobs: int | None,
    max_size: int | None = None,
    title: str = "",
    unit: str = "image",
) -> Iterator[R]:
    """Yield ``function(chunk)`` for consecutive chunks of the items, in order.

    With a ``title``, they have a progress bar.
    """
    backend, n_workers = get_active_backend(prefer="threads")[0], count_workers(n_jobs)
    is_local = getattr(backend, "supports_sharedmem", False)
    max_size = max_size or (CHUNK_SIZE if is_local else REMOTE_CHUNK_SIZE)
    size = max(min(math.ceil(len(items) / (4 * n_workers)), max_size), 1)
    starts = range(0, len(items), size)
    chunks = (items[start : start + size] for start in starts)
    if is_local and (n_workers == 1 or len(items) <= 1):
        results: Any = map(function, chunks)  # joblib would take longer to start than a query.
    else:
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(n_workers, prefer="threads", return_as=return_as, batch_size=1)
        results = parallel(map(delayed(function), chunks))
    with progress(title, total=len(items), unit=unit) as bar, _closing_quietly(results):
        for start, result in zip(starts, results, strict=True):
            bar.update(min(size, len(items) - start))
            yield result


def map_each(
    function: Callable[..., R],
    tasks: Sequence[Any],
    n_jobs: int | None,
    title: str = "",
    unit: str = "image",
) -> list[R]:
    """Return ``function(*arguments)`` for each task's arguments, in order."""
    chunks = map_chunks(partial(_call_with_each, function), tasks, n_jobs, None, title, unit)
    return [result for chunk in chunks for result in chunk]


def _call_with_each(function: Callable[..., R], tasks: Sequence[Any]) -> list[R]:
    return [function(*arguments) for arguments in tasks]


def count_readers(n_jobs: int | None, n_pixels: int | None) -> int | None:
    """Return ``n_jobs``, or fewer threads if no more could work on such images at once.

    The rest would only wait, and the C allocator keeps each thread's freed memory for it.
    """
    is_local = getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)
    if not (is_local and n_pixels):
        return n_jobs
    return min(count_workers(n_jobs), count_that_fit(n_pixels))


@contextmanager
def _closing_quietly(results: Any) -> Iterator[None]:
    """A caller who stops early has an error to tell, which joblib's warning would precede."""
    try:
        yield
    finally:
        if inspect.isgenerator(results) and results.gi_frame:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", category=UserWarning, module="joblib")
                results.close()


# What can be told of images before their features are extracted
# --------------------------------------------------------------


def area_of(source: ImageSource, position: int | None = None) -> int:
    """Return an image's number of pixels, from its header."""
    with open_picture(source, position) as picture:
        return picture.area


def try_reading(sources: Sequence[ImageSource], min_side: int) -> list[int | str]:
    """Decode each image, on all cores. Return its area, or else the reason why it is unusable."""
    return map_each(_area_or_reason, [(source, min_side) for source in sources], -1, "Checking")


def _area_or_reason(source: ImageSource, min_side: int) -> int | str:
    try:
        with open_picture(source) as picture:
            picture.resampled(min_side**2, min_side)
            return picture.area
    except (ImageError, OSError) as error:
        return reason_for(error)

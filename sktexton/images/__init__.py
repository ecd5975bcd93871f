"""The one place where a file, a PIL image or an array becomes upright 8-bit RGB."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageFile

from ._files import is_image_name, open_file
from ._limits import BUDGET, MAX_PIXELS
from ._pixels import size_of, to_rgb, upright_turn, working_size

__all__ = [
    "MAX_PIXELS",
    "ImageError",
    "ImageSource",
    "image_area",
    "is_image_name",
    "open_rgb",
    "read_image",
    "read_only",
]

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

# A caller's PIL image may not have been read yet, and two threads must not both read it.
_CALLERS_IMAGES = threading.Lock()


class ImageError(ValueError):
    """An image that cannot be used: ``name`` is its path or position, ``reason`` the cause.

    ``is_lasting`` is False where the fault is not the file's, so that another try may work.
    """

    def __init__(self, name: str, reason: str, is_lasting: bool = True) -> None:
        super().__init__(name, reason, is_lasting)
        self.name, self.reason, self.is_lasting = name, reason, is_lasting

    def __str__(self) -> str:
        return f"Cannot use {self.name}: {self.reason}."


def read_image(source: ImageSource) -> np.ndarray:
    """Read an image as the picture that a viewer shows.

    EXIF rotation and colour profiles are applied, transparency is laid on white, and an
    animation gives its first frame. The format comes from the contents, not from the name.

    Parameters
    ----------
    source : path, PIL image or array
        An array is grey, RGB or RGBA with channels last, and holds 8-bit, 16-bit or boolean
        values, or floats from 0 to 1. The limit is 89,478,485 pixels.

    Returns
    -------
    rgb : ndarray of shape (height, width, 3) and dtype uint8
        A new array.

    Raises
    ------
    OSError
        If the file is missing or cannot be opened.
    ValueError
        If the source is not a usable image. The message names the cause.

    Examples
    --------
    >>> import numpy as np
    >>> from sktexton import read_image
    >>> read_image(np.array([[0.0, 1.0]])).tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    """
    with open_rgb(source) as rgb:
        return rgb.copy()


def image_area(source: ImageSource, position: int | None = None) -> int:
    """Return the number of pixels, reading no more of a file than its header."""
    with _opened(source, position) as image:
        return math.prod(size_of(image))


@contextmanager
def open_rgb(
    source: ImageSource,
    n_pixels: int | None = None,
    min_side: int = 1,
    position: int | None = None,
) -> Iterator[np.ndarray]:
    """Lend a read-only RGB array of about ``n_pixels``, within the process's pixel budget."""
    with _opened(source, position) as image:
        width, height = size_of(image)
        if min(width, height) < min_side:
            raise ValueError(
                f"it is too small, at {width}x{height} pixels; each side needs {min_side}"
            )
        size = working_size(width, height, n_pixels, min_side)
        if image is not source and isinstance(image, Image.Image):
            image.draft(
                None, size
            )  # JPEG can decode at a half, a quarter or an eighth of its size.
        with BUDGET.reserve(max(math.prod(size_of(image)), math.prod(size))):
            if image is source and isinstance(image, Image.Image):
                with _CALLERS_IMAGES:
                    if isinstance(image, ImageFile.ImageFile) and image.tile and not image.fp:
                        raise ValueError("it was closed before its pixels were loaded")
                    image.load()
                    upright_turn(image)
            yield read_only(to_rgb(image, size))


def read_only(rgb: np.ndarray) -> np.ndarray:
    """Make an array like those from Pillow, which spares each kernel a second compilation."""
    rgb = np.ascontiguousarray(rgb).view()
    rgb.flags.writeable = False
    return rgb


@contextmanager
def _opened(source: ImageSource, position: int | None) -> Iterator[Image.Image | np.ndarray]:
    """Open a source without decoding it, and put its name on any error in the block."""
    name = "the image" if position is None else f"the image at position {position}"
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file, _blamed_on(repr(os.fspath(source))):
            yield open_file(file)
    else:
        with _blamed_on(name):
            if not isinstance(source, Image.Image | np.ndarray):
                raise ValueError(f"it is a {type(source).__name__}, not a path, PIL image or array")
            yield source


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(name, f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except ValueError as error:
        raise ImageError(name, str(error).strip().rstrip(".")) from error
    except ImportError as error:
        raise ImageError(name, str(error), is_lasting=False) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise many types on damaged data.
        reason = f"the file is truncated or damaged ({error})"
        raise ImageError(name, reason, getattr(error, "errno", None) is None) from error

"""Says which image failed, and why."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from ._limits import MAX_PIXELS

MAX_SHOWN = 300


class ImageError(ValueError):
    """An image that cannot be used: ``name`` is its path or position, ``reason`` the cause.

    ``is_lasting`` is False where the fault is not the file's, so that another try may work.
    """

    def __init__(self, name: str, reason: str, is_lasting: bool = True) -> None:
        super().__init__(name, reason, is_lasting)
        self.name, self.reason, self.is_lasting = name, reason, is_lasting

    def __str__(self) -> str:
        return f"Cannot use {self.name}: {self.reason}."


def reason_for(error: ImageError | OSError) -> str:
    """Return the cause alone, to follow a file's name in a report."""
    if isinstance(error, ImageError):
        return error.reason
    return error.strerror.lower() if error.strerror else str(error)


def shortened(path: str) -> str:
    """Cut what was taken for a path, and may be a whole picture in base64."""
    return path if len(path) <= MAX_SHOWN else f"{path[:40]}... ({len(path):,} characters)"


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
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
        reason = f"the file is truncated, damaged or of a rare kind ({error})"
        raise ImageError(name, reason, getattr(error, "errno", None) is None) from error

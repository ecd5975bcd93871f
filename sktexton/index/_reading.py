"""Reads many files of a messy folder, setting aside those that fail."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from .._folders import Listing
from .._threads import count_threads
from ..images import ImageError, image_area, open_rgb

T = TypeVar("T")


class Reader:
    """Returns what it could read, by name, and adds the rest to ``failures``."""

    def __init__(self, folder: Path, n_jobs: int | None) -> None:
        self.folder, self.n_threads = folder, count_threads(n_jobs)
        self.failures: dict[str, ImageError | OSError] = {}

    def areas(self, names: Iterable[str]) -> dict[str, int]:
        """Read headers alone."""
        found = {name: self._attempt(image_area, name) for name in names}
        return {name: area for name, area in found.items() if area is not None}

    def pixels(
        self, names: list[str], n_pixels: int | None, min_side: int
    ) -> dict[str, np.ndarray]:
        """Decode at a descriptor's working size, so that it has nothing left to resample."""

        def decode(path: Path) -> np.ndarray:
            with open_rgb(path, n_pixels, min_side) as rgb:
                return rgb

        with ThreadPoolExecutor(self.n_threads) as pool:
            found = zip(
                names, pool.map(lambda name: self._attempt(decode, name), names), strict=True
            )
            return {name: rgb for name, rgb in found if rgb is not None}

    def reasons(self, listing: Listing) -> dict[str, str]:
        """Say why each file or subfolder could not be listed or read."""
        return {
            name: e.reason if isinstance(e, ImageError) else str(e.strerror or e).lower()
            for name, e in (listing.unreadable | self.failures).items()
        }

    def _attempt(self, read: Callable[[Path], T], name: str) -> T | None:
        try:
            return read(self.folder / name)
        except FileNotFoundError:
            pass  # It has been deleted since the folder was listed.
        except ImageError as error:
            # A copy, since the traceback holds the half-decoded pixels.
            self.failures[name] = ImageError(error.name, error.reason, error.is_lasting)
        except OSError as error:
            self.failures[name] = error
        return None

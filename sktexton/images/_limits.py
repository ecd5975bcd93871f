"""How many pixels one image, and all the threads together, may hold."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_PIXELS = 89_478_485  # Where Pillow starts to suspect a decompression bomb.
MAX_JPEG_PIXELS = 250_000_000  # Past MAX_PIXELS, a JPEG is read at half its width or less.


def check_area(width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        raise ValueError(f"it is past the limit of {limit:,} pixels")
    if width * height <= 0:
        raise ValueError("it is empty")


class _Shared:
    """What the reading threads of one process share."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.reset()

    def reset(self) -> None:
        self.in_use, self.changed = 0, threading.Condition()
        # A caller's image or file may not have been read yet, and two threads must not both do so.
        self.callers_objects = threading.Lock()

    @contextmanager
    def reserve(self, n_pixels: int) -> Iterator[None]:
        """Wait while too many pixels are in memory. One image may always go ahead."""
        with self.changed:
            self.changed.wait_for(lambda: self.in_use <= max(self.limit - n_pixels, 0))
            self.in_use += n_pixels
        try:
            yield
        finally:
            with self.changed:
                self.in_use -= n_pixels
                self.changed.notify_all()


SHARED = _Shared(50_000_000)
if hasattr(os, "register_at_fork"):  # A child has none of the threads that would let go.
    os.register_at_fork(after_in_child=SHARED.reset)

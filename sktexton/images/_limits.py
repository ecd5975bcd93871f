"""How many pixels one image, and all the threads together, may hold."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_PIXELS = 89_478_485  # Where Pillow starts to suspect a decompression bomb.


class _PixelBudget:
    """Makes threads wait while too many pixels are in memory. One image may always go ahead."""

    def __init__(self, limit: int) -> None:
        self.limit, self.in_use = limit, 0
        self.changed = threading.Condition()

    @contextmanager
    def reserve(self, n_pixels: int) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: not self.in_use or self.in_use + n_pixels <= self.limit)
            self.in_use += n_pixels
        try:
            yield
        finally:
            with self.changed:
                self.in_use -= n_pixels
                self.changed.notify_all()


BUDGET = _PixelBudget(50_000_000)

"""Lets a few requests work at once and some more wait, and refuses the rest."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from werkzeug.exceptions import ServiceUnavailable

MAX_WAITING = 32


class Turns:
    """More searches at once than there are cores would only take more memory."""

    def __init__(self, n_cores: int) -> None:
        self.capacity = n_cores + MAX_WAITING
        self._places, self._cores = map(threading.Semaphore, (self.capacity, n_cores))

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            message = f"The server is busy: {MAX_WAITING} requests are waiting. Try again soon."
            raise ServiceUnavailable(message, retry_after=2)
        try:
            with self._cores:
                yield
        finally:
            self._places.release()

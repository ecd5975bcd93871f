"""Lets a few requests work at once and some more wait, and refuses the rest."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from werkzeug.exceptions import ServiceUnavailable

T = TypeVar("T")
MAX_WAITING = 32


class Turns:
    """The work has a thread for each core. Each thread that searches keeps tens of megabytes."""

    def __init__(self, n_cores: int) -> None:
        self.capacity = n_cores + MAX_WAITING
        self._places, self._workers = (
            threading.Semaphore(self.capacity),
            ThreadPoolExecutor(n_cores),
        )

    def run(self, work: Callable[..., T], *arguments: Any, **options: Any) -> T:
        if not self._places.acquire(blocking=False):
            message = f"The server is busy: {MAX_WAITING} requests are waiting. Try again soon."
            raise ServiceUnavailable(message, retry_after=2)
        try:
            return self._workers.submit(work, *arguments, **options).result()
        finally:
            self._places.release()

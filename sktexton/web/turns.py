"""Lets a few requests use the index at once and some more wait, and refuses the rest."""

import multiprocessing
import os
import threading
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from queue import PriorityQueue
from typing import Any

from werkzeug.exceptions import ServiceUnavailable

from ..index import ImageIndex
from .jobs import prepare_process

MAX_WAITING = 32
_index: ImageIndex  # A worker process's own.


class Turns:
    """There is a worker for each core, since each thread that has searched keeps its memory.

    Half of a search holds Python's lock, so some workers may be processes. Each of those loads the
    index for itself, and starts only when all the threads are first found busy.
    """

    def __init__(self, index: ImageIndex, n_threads: int, n_processes: int = 0) -> None:
        self._index, self._n_threads = index, n_threads
        self._workers: dict[int, Executor] = {}
        self._free: PriorityQueue[int] = PriorityQueue()
        for number in range(n_threads + n_processes):
            self._free.put(number)
        self.capacity = n_threads + n_processes + MAX_WAITING
        self._places = threading.Semaphore(self.capacity)

    def run(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the index."""
        if not self._places.acquire(blocking=False):
            message = f"The server is busy: {MAX_WAITING} requests are waiting. Try again soon."
            raise ServiceUnavailable(message, retry_after=2)
        number = self._free.get()
        try:
            index = self._index if number < self._n_threads else None
            return self._worker(number).submit(_call, index, method, arguments, options).result()
        except BrokenExecutor:
            del self._workers[number]
            raise ServiceUnavailable("A worker was killed. Try again.", retry_after=2) from None
        finally:
            self._free.put(number)
            self._places.release()

    def _worker(self, number: int) -> Executor:
        if number not in self._workers:
            spawn = multiprocessing.get_context("spawn")
            self._workers[number] = (
                ThreadPoolExecutor(1)
                if number < self._n_threads
                else ProcessPoolExecutor(1, spawn, _start, (self._index,))
            )
        return self._workers[number]


def _call(index: ImageIndex | None, method: str, arguments: tuple, options: dict[str, Any]) -> Any:
    return getattr(index or _index, method)(*arguments, **options)


def _start(index: ImageIndex) -> None:
    global _index
    _index = index
    prepare_process()
    threading.Thread(target=_end_with_the_server, daemon=True).start()


def _end_with_the_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)

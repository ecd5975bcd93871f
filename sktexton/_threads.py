"""How many threads to start, and how to keep BLAS from starting its own beneath them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

from joblib import parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_controller = cache(ThreadpoolController)
_limiting = threading.Lock()


class cached_property(Generic[T]):
    """Before Python 3.12, the standard one has a lock for all instances, so threads take turns."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, _: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def count_workers(n_jobs: int | None) -> int:
    """Resolve n_jobs for threads, or for the backend that the user chose."""
    if n_jobs is None:
        # Preferring threads makes joblib forget an n_jobs that was set without a backend.
        with parallel_config() as config:
            n_jobs = config["n_jobs"] if isinstance(config["n_jobs"], int) else None
    # joblib's default, processes, cannot run in a Pool.
    backend, default = get_active_backend(prefer="threads")
    return backend.effective_n_jobs(n_jobs or default or backend.default_n_jobs)


def count_threads(n_jobs: int | None) -> int:
    """Resolve n_jobs for this machine, even under a joblib backend that spans a cluster."""
    return min(count_workers(n_jobs), os.cpu_count() or 1)


@contextmanager
def working_ahead(n_threads: int) -> Iterator[Map]:
    """Give a `map` that spare threads start on at once. What is never asked for is abandoned.

    The thread that asks for the results does whatever they have not started.
    """
    pool = ThreadPoolExecutor(max(n_threads - 1, 1))

    def map_ahead(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        return results(function, [(item, pool.submit(function, item)) for item in items])

    def results(function: Callable[[Any], T], tasks: list[tuple[Any, Future[T]]]) -> Iterator[T]:
        own = {future: function(item) for item, future in tasks[::-1] if future.cancel()}
        yield from (own[future] if future in own else future.result() for _, future in tasks)

    try:
        with serial_blas():
            yield map_ahead if n_threads > 1 else map
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread.

    The limit is the process's, and only the thread that set it can lift it. A thread that finds
    it set therefore leaves it alone.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()

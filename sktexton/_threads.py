"""How many threads to start, and how to keep BLAS from starting its own beneath them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from joblib import parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_limiting = threading.Lock()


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

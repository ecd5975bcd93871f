"""How many threads to start, and how to keep BLAS from starting its own beneath them."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from joblib import effective_n_jobs, parallel_config
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_n_users = 0


def count_workers(n_jobs: int | None) -> int:
    """Resolve n_jobs for threads, or for the backend that the user chose."""
    with parallel_config(prefer="threads"):  # joblib's default, processes, cannot run in a Pool.
        return effective_n_jobs(n_jobs)


def count_threads(n_jobs: int | None) -> int:
    """Resolve n_jobs for this machine, even under a joblib backend that spans a cluster."""
    return min(count_workers(n_jobs), os.cpu_count() or 1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the process's, so the last user to leave lifts it."""
    global _n_users
    with _lock:
        if _n_users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _limit.close()

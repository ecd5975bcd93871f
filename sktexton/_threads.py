"""Keeps BLAS from starting threads of its own beneath ours."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_n_users = 0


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

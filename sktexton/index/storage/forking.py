"""Makes a fork wait until no other thread holds a lock of SQLite's.

SQLite counts a process's locks in memory. A child would inherit the count and not the thread that
lowers it, and its first write would then keep itself and its parent waiting.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_changed = threading.Condition()
_depths: Counter[int] = Counter()  # Of the threads that are in `no_fork`.
_forking: list[int] = []


@contextmanager
def no_fork() -> Iterator[None]:
    _step(1)
    try:
        yield
    finally:
        _step(-1)


def let_a_fork_pass() -> None:
    """Call this within `no_fork`, at a moment of long work when no lock is held."""
    _step(-1)
    _step(1)


def _step(change: int) -> None:
    thread = threading.get_ident()
    with _changed:
        _changed.wait_for(lambda: thread in _depths or not _forking)
        _depths[thread] += change
        if not _depths[thread]:
            del _depths[thread]
            _changed.notify_all()


def _before() -> None:
    _changed.acquire()
    _forking.append(threading.get_ident())
    _changed.wait_for(lambda: _depths.keys() <= set(_forking))


def _after_in_parent() -> None:
    _forking.remove(threading.get_ident())
    _changed.notify_all()
    _changed.release()


def _after_in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _forking.clear()
    for thread in _depths.keys() - {threading.get_ident()}:
        del _depths[thread]


def hold_back_forks() -> None:
    """The last hook to be registered runs first. Call this after any whose lock a writer needs."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
        )

"""Progress bars. Each long loop offers one, and the user's call decides whether they are shown."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm.auto import tqdm

_is_shown = ContextVar("is_shown", default=False)


class Progress(tqdm):
    """A tqdm whose lock belongs to one process.

    tqdm takes its own lock even for a disabled bar, and shares it with forked processes. One that
    was killed while it held the lock would hang all the others.
    """

    monitor_interval = 0  # No thread is left running.

    def refresh(self, *_: Any, **__: Any) -> Any:
        """tqdm's own would keep the lock after a Ctrl-C, and other threads would wait for ever."""
        with self.get_lock():
            return super().refresh(nolock=True)


@contextmanager
def showing_progress(verbose: Any) -> Iterator[None]:
    """If ``verbose``, show the bars of all that this thread does within the block."""
    token = _is_shown.set(bool(verbose) or _is_shown.get())
    try:
        yield
    finally:
        _is_shown.reset(token)


def progress(
    title: str, items: Iterable[Any] | None = None, total: int | None = None, unit: str = "image"
) -> Progress:
    """Return a bar over some items, or one to update by hand. It is erased when it ends."""
    is_hidden = not (title and _is_shown.get()) or total == 0
    return Progress(items, title, total, leave=False, unit=unit, disable=is_hidden)


def _renew_lock() -> None:
    Progress.set_lock(threading.RLock())


_renew_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)

"""Starts the processes that share the work of the command and of its server.

Half of a search holds Python's lock, so only processes let many searches fill the cores. Each is a
daemon that ends with its parent, so nothing ever waits for one at exit.

This module imports little, so that a process can be started before the slow imports, and can do
its own meanwhile.
"""

import multiprocessing
import os
import signal
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

SPAWN = multiprocessing.get_context("spawn")  # A fork would copy other threads' locks.


class WorkerLostError(Exception):
    """A worker's process has ended, as when the system runs out of memory."""


class ProcessWorker:
    """Another process that calls the methods of an index. One thread at a time may use it."""

    def __init__(self) -> None:
        self._process, self._messages = start_process(_answer_calls, None)
        self._has_index = False

    def call(self, index: Any, method: str, *arguments: Any, **options: Any) -> Any:
        """The process keeps a copy of the first ``index`` that it is given, and loads that once."""
        try:
            self._messages.send((None if self._has_index else index, method, arguments, options))
            self._has_index = True
            result, error = self._messages.recv()
        except (EOFError, OSError):
            raise WorkerLostError from None
        if error:
            raise error
        return result

    def stop(self) -> None:
        self._process.terminate()


def _answer_calls(index: Any, messages: Connection) -> None:
    outcome: tuple[Any, Exception | None]
    while True:
        given, method, arguments, options = messages.recv()
        index = given or index
        try:
            outcome = getattr(index, method)(*arguments, **options), None
        except Exception as error:
            error.add_note(traceback.format_exc())  # A traceback is not pickled.
            outcome = None, error
        messages.send(outcome)


def start_process(target: Callable[..., None], argument: Any) -> tuple[BaseProcess, Connection]:
    """Call ``target`` in a new process, with the argument and the other end of a connection."""
    os.environ["PYTHONSAFEPATH"] = "1"  # Its Python must import nothing from among the photos.
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=_in_process, args=[target, argument, theirs], daemon=True)
    with theirs, _ctrl_c_held_back():
        process.start()
    return process, ours


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A process inherits this, and so prints no traceback for a Ctrl-C amid its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its own start would let the signal through again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _in_process(target: Callable[..., None], argument: Any, messages: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops this.
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    from .images import silence_decoders
    from .index import PartialIndexWarning

    warnings.simplefilter("ignore", PartialIndexWarning)  # The parent says so.
    silence_decoders()
    with suppress(EOFError, ConnectionError):  # The parent was killed.
        target(argument, messages)


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

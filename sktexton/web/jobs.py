"""Long work calls the library in a process of its own.

Pages then stay quick, its memory goes back when it ends, and it can be stopped at any moment.
"""

import multiprocessing
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from numba.core import event

from ..images import silence_decoders
from ..index import PartialIndexWarning
from ..reports import error_text

COMPILING, RESULT, ERROR = range(3)


class Job:
    """Once it is no longer running, it has the function's result or its error. None is no work."""

    def __init__(
        self, work: Callable[[], Any] | None, when_done: Callable[[], None] | None = None
    ) -> None:
        self.is_running, self.has_compiled = work is not None, False
        self.result: Any = None
        self.error: str | None = None
        if work is None:
            return
        context = multiprocessing.get_context("spawn")  # A fork would copy other threads' locks.
        ours, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=[work, theirs], daemon=True)
        with theirs:
            self._process.start()
        threading.Thread(target=self._wait, args=[ours, when_done], daemon=True).start()

    def stop(self) -> None:
        if self.is_running:
            self._process.terminate()
            self._process.join()

    def _wait(self, messages: Connection, when_done: Callable[[], None] | None) -> None:
        kind, value = ERROR, "It was stopped before its end."
        with messages, suppress(EOFError, OSError):
            while (message := messages.recv())[0] == COMPILING:
                self.has_compiled = True
            kind, value = message
        self.result, self.error = (value, None) if kind == RESULT else (None, value)
        self.is_running = False
        if when_done and not self.error:
            when_done()


class _CompileListener(event.Listener):
    def __init__(self, messages: Connection) -> None:
        self.messages = messages

    def on_start(self, _: event.Event) -> None:
        self.messages.send((COMPILING, None))  # Numba compiles in one thread at a time.

    def on_end(self, _: event.Event) -> None:
        pass


def prepare_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which stops this.
    warnings.simplefilter("ignore", PartialIndexWarning)  # The page says so.
    silence_decoders()


def _run(work: Callable[[], Any], messages: Connection) -> None:
    prepare_process()
    try:
        with event.install_listener("numba:compile", _CompileListener(messages)):
            outcome = RESULT, work()
    except Exception as error:
        outcome = ERROR, error_text(error)
    with suppress(BrokenPipeError):  # The server was killed.
        messages.send(outcome)

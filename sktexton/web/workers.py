"""Where the server's calls to the index run: short ones in a pool, and long ones as jobs.

Under the command, a job has a process of its own. Pages then stay quick, its memory goes back when
it ends, and it can be stopped at any moment. Under another server it has a thread, since there a
process may be forbidden, may run the server's script again, or may have no Python to start from.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from multiprocessing.connection import Connection
from queue import PriorityQueue
from typing import Any

from numba.core import event
from werkzeug.exceptions import ServiceUnavailable

from ..index import ImageIndex
from ..processes import ProcessWorker, WorkerLostError, start_process
from ..reports import error_text

MAX_WAITING = 32

COMPILING, RESULT, ERROR = range(3)


class WorkerPool:
    """There is a worker for each core, since each thread that has searched keeps its memory.

    Some workers may be processes. Each of those loads the index for itself, and starts only when
    all the threads are first found busy.
    """

    def __init__(self, index: ImageIndex, n_threads: int, n_processes: int = 0) -> None:
        self._index, self._n_threads = index, n_threads
        self._workers: dict[int, _ThreadWorker | ProcessWorker] = {}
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
            if number not in self._workers:
                kind = _ThreadWorker if number < self._n_threads else ProcessWorker
                self._workers[number] = kind()
            return self._workers[number].call(self._index, method, *arguments, **options)
        except WorkerLostError:
            del self._workers[number]
            raise ServiceUnavailable("A worker was killed. Try again.", retry_after=2) from None
        finally:
            self._free.put(number)
            self._places.release()


class _ThreadWorker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    def call(self, index: ImageIndex, method: str, *arguments: Any, **options: Any) -> Any:
        work = partial(getattr(index, method), *arguments, **options)
        try:
            # The request's context holds its connection, which the thread borrows while it waits.
            outcome = self._thread.submit(copy_context().run, work)
        except RuntimeError:  # Python is ending, and this request was still in the queue.
            raise ServiceUnavailable("The server is stopping.") from None
        return outcome.result()


class Job:
    """Once it is no longer running, it has a result or an error. A plain `Job` is no work."""

    is_running = has_compiled = False
    result: Any = None
    error: str | None = None

    def stop(self) -> None:
        """End it at once, if it is of a kind that can be stopped."""

    def _start(self, wait: Callable[[], tuple[int, Any]], when_done: Callable | None) -> None:
        def follow() -> None:
            kind, value = wait()
            self.result, self.error = (value, None) if kind == RESULT else (None, value)
            self.is_running = False
            if when_done and not self.error:
                when_done()

        self.is_running = True
        threading.Thread(target=follow, daemon=True).start()


class ThreadJob(Job):
    def __init__(self, work: Callable[[], Any], when_done: Callable | None = None) -> None:
        self._start(partial(_outcome_of, work), when_done)


class ProcessJob(Job):
    def __init__(self, work: Callable[[], Any], when_done: Callable | None = None) -> None:
        self._process, self._messages = start_process(_run_job, work)
        self._start(self._wait, when_done)

    def stop(self) -> None:
        if self.is_running:
            self._process.terminate()
            self._process.join()

    def _wait(self) -> tuple[int, Any]:
        with self._messages, suppress(EOFError, OSError):
            while (message := self._messages.recv())[0] == COMPILING:
                self.has_compiled = True
            return message
        return ERROR, "It was stopped before its end."


def _outcome_of(work: Callable[[], Any]) -> tuple[int, Any]:
    try:
        return RESULT, work()
    except Exception as error:
        return ERROR, error_text(error)


def _run_job(work: Callable[[], Any], messages: Connection) -> None:
    with event.install_listener("numba:compile", _CompileListener(messages)):
        messages.send(_outcome_of(work))


class _CompileListener(event.Listener):
    def __init__(self, messages: Connection) -> None:
        self.messages = messages

    def on_start(self, _: event.Event) -> None:
        self.messages.send((COMPILING, None))  # Numba compiles in one thread at a time.

    def on_end(self, _: event.Event) -> None:
        pass

"""Answers many query files on all the cores, and hands the answers on in order as they come."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import click

from ..pipelines import WITHOUT_DOWNLOAD
from ..processes import ProcessWorker, WorkerLostError
from . import terminal

STANDARD_INPUT = "-"
FILE_DESCRIPTORS = "/dev/fd/", "/dev/stdin", "/proc/self/"  # No other process could open these.
QUERIES_A_PROCESS = 12  # A process earns its start only if each core has about so many queries.
MAX_PROCESSES = 7  # Beside this one. Each takes about 300 MB,
MAX_LOADED_IMAGES = 500_000  # and about 4 kB for each stored image. This is for all of them.
MAX_THREADS = 2  # In this process. More would only wait for Python's lock.

Call = Callable[..., Any]  # Takes the name of one of the index's methods, and its arguments.


def read_query(name: str) -> str | bytes:
    """Check a query now: a bad one should fail before a long update, not after it."""
    from ..images import ImageError, open_picture

    source: str | bytes = name
    if name == STANDARD_INPUT:
        name, source = "standard input", sys.stdin.buffer.read()
    elif name.startswith(FILE_DESCRIPTORS):
        source = Path(name).read_bytes()
    try:
        with open_picture(source):
            return source
    except ImageError as error:
        raise error if source is name else ImageError(name, error.reason) from None


class Batch:
    """Some query files, or folders of them, with the processes that will help to answer them.

    Make it before the index is opened, so that those do their imports while this one does.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        from joblib import cpu_count

        self.files = [file for name in names for file in _files_in(name)]
        self._n_cores = min(cpu_count(), len(self.files))
        n_busy = min(self._n_cores, len(self.files) // QUERIES_A_PROCESS)
        self._processes = [ProcessWorker() for _ in range(min(n_busy - 1, MAX_PROCESSES))]

    def answers(
        self, index: Any, answer: Callable[[Call, str | bytes], Any], is_streamed: bool
    ) -> Iterator[tuple[str, str | bytes, Any]]:
        """Yield each file's name, contents and answer. Those that cannot be read are reported."""
        from .._progress import progress, showing_progress
        from ..index import Skipped

        # Answers that appear on a terminal one by one show the progress themselves.
        with showing_progress(sys.stderr.isatty() and not (is_streamed and sys.stdout.isatty())):
            names = progress("Searching", self.files, unit="query")
        skipped = []
        with ExitStack() as stack:
            stack.enter_context(names)
            outcomes = self._spread(index, partial(_outcome, answer), stack)
            for name, (source, result) in zip(names, outcomes, strict=True):
                if source is None:
                    skipped.append(Skipped(Path(name), result))
                else:
                    yield name, source, result
        terminal.note_skipped(skipped)
        if len(skipped) == len(self.files):
            raise click.ClickException("There is no picture to search by.")

    def _spread(
        self, index: Any, work: Callable[[Call, str], Any], stack: ExitStack
    ) -> Iterator[Any]:
        """Give each file to the next worker that is free. The work ends with the ``stack``."""
        from .._threads import serial_blas

        if self._n_cores > 1:
            index.n_jobs = 1  # The cores are shared out among whole queries instead.
        status = index.status()
        # Each process would load a network for itself, and a network does not hold Python's lock.
        has_network = status.method not in WITHOUT_DOWNLOAD
        n_processes = 0 if has_network else MAX_LOADED_IMAGES // max(status.searchable, 1)
        for process in self._processes[n_processes:]:
            process.stop()
        processes = self._processes[:n_processes]
        n_threads = max(min(self._n_cores - len(processes), MAX_THREADS), 1)

        def call_here(method: str, *arguments: Any, **options: Any) -> Any:
            return getattr(index, method)(*arguments, **options)

        def join_in(process: ProcessWorker) -> None:
            process.call(index, "status")  # No query should wait for its imports.
            free.put(partial(process.call, index))

        def call(method: str, *arguments: Any, **options: Any) -> Any:
            worker = free.get()
            try:
                return worker(method, *arguments, **options)
            except WorkerLostError:  # This process takes its place.
                worker = call_here
                return worker(method, *arguments, **options)
            finally:
                free.put(worker)

        free: SimpleQueue[Call] = SimpleQueue()
        for _ in range(n_threads):
            free.put(call_here)
        stack.enter_context(serial_blas())
        threads = ThreadPoolExecutor(n_threads + len(processes))
        stack.callback(threads.shutdown, cancel_futures=True)
        for process in processes:
            stack.callback(process.stop)
            threads.submit(join_in, process)
        return threads.map(partial(work, call), self.files)


def _files_in(name: str) -> list[str]:
    from ..images import list_images

    if not os.path.isdir(name):
        return [name]
    return [str(Path(name, each)) for each in sorted(list_images(name).images)]


def _outcome(
    answer: Callable[[Call, str | bytes], Any], call: Call, name: str
) -> tuple[str | bytes | None, Any]:
    """Return a query and its answer, or else None and the reason why it cannot be read."""
    from ..images import ImageError, reason_for

    source = None
    try:
        return (source := read_query(name)), answer(call, source)
    except (ImageError, OSError) as error:
        if isinstance(error, OSError) and source is not None and error.filename != name:
            raise  # It is about another file, such as the table.
        return None, reason_for(error)

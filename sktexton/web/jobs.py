"""Long work runs as a ``sktexton`` command of its own.

Pages then stay quick, its memory goes back when it ends, and it can be stopped at any moment.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


class Job:
    """Once it is no longer running, it has the command's JSON, its error, or both."""

    def __init__(self, arguments: list[str], when_done: Callable[[], None] | None = None) -> None:
        self.is_running = True
        self.result: Any = None
        self.error: str | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-m", "sktexton", *arguments, "--format", "json"],
            cwd=Path(__file__).parents[2],  # So that it is this very sktexton.
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        threading.Thread(target=self._wait, args=[when_done], daemon=True).start()

    def _wait(self, when_done: Callable[[], None] | None) -> None:
        output, notes = self._process.communicate()
        if self._process.returncode:
            _, is_explained, message = notes.rpartition("Error: ")
            self.error = message.strip() if is_explained else "It was stopped before its end."
        with suppress(ValueError):  # An index that fails may still have its report.
            self.result = json.loads(output)
        self.is_running = False
        if when_done and not self.error:
            when_done()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

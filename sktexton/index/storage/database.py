"""An open index file: its transactions and its settings."""

import json
import secrets
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._errors import DamagedDataError, busy, damaged
from .forking import let_a_fork_pass

WAIT_SECONDS = 60  # For another process's commit or read, not for its whole update.
PARSING_ERRORS = ValueError, TypeError, LookupError, EOFError, AttributeError, zlib.error


class Database:
    """Nothing that is written lasts, or is seen by others, until `commit`."""

    def __init__(self, connection: sqlite3.Connection, file: Path) -> None:
        self.connection, self.file = connection, file
        self.execute, self.executemany = connection.execute, connection.executemany
        self.touched: set[int] = set()  # The images that have gained or lost a file since then.
        self._n_committed, self._patience, self._seen_version = 0, 0.0, None

    def one(self, query: str, *values: Any) -> Any:
        row = self.execute(query, values).fetchone()
        return row and row[0]

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]

    @contextmanager
    def parsing(self, what: str, can_be_repaired: bool = False) -> Iterator[None]:
        """Report a failure to parse stored bytes, which may be a stranger's, as damage."""
        try:
            yield
        except PARSING_ERRORS as error:
            cause = f"{what} cannot be read: {error}"
            if can_be_repaired:
                raise DamagedDataError(f"In the index {str(self.file)!r}, {cause}.") from error
            raise damaged(self.file, cause) from error

    def claim(self, patience: float) -> None:
        """Take SQLite's writer lock, which lets readers in and dies with the process."""
        self._patience = patience
        self.execute(f"PRAGMA busy_timeout = {int(1000 * patience)}")
        self.execute("BEGIN IMMEDIATE")
        self.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")
        version, self._seen_version = self._seen_version, self.one("PRAGMA data_version")
        if version not in (None, self._seen_version):  # Another writer slipped in.
            raise busy(self.file)

    def commit(self, *, stay: bool = False) -> None:
        """Make the work so far last, and stay the only writer if there is more to do."""
        if self.connection.total_changes != self._n_committed:
            self.set("revision", secrets.token_hex(8))
        elif stay:
            return
        self.execute("COMMIT")
        self._n_committed = self.connection.total_changes
        if stay:
            let_a_fork_pass()
            self.claim(self._patience)

    def get(self, name: str, default: Any = None) -> Any:
        text = self.one("SELECT value FROM settings WHERE name = ?", name)
        with self.parsing("a setting"):
            return default if text is None else json.loads(text)

    def set(self, name: str, value: Any) -> None:
        if value != self.get(name):
            self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def checksum(*parts: Any) -> int:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc


def check(crc: int, *parts: bytes) -> None:
    """SQLite checks its own structure, but not the contents of a row."""
    if checksum(*parts) != crc:
        raise ValueError("an entry fails its checksum")

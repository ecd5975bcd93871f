"""The SQLite file. docs/index-format.md describes it; a change here needs a new version."""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, cast

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"sktx")
WAIT_SECONDS = 60  # For another process's commit or read, not for its whole update.
TABLES = (
    """CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    state BLOB,
    n_at_fit INTEGER NOT NULL,
    n_read INTEGER NOT NULL
)""",
    """CREATE TABLE images (
    model INTEGER NOT NULL,
    path BLOB NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    vector BLOB,
    problem TEXT,
    crc INTEGER NOT NULL,
    PRIMARY KEY (model, path)
)""",
)


class IndexFileError(Exception):
    """The index file cannot be used. The message names it and the cause."""


class IndexBusyError(IndexFileError):
    """Another process is updating the index."""


class Model(NamedTuple):
    id: int
    method: str
    state: bytes | None  # None until there is an image to fit on.
    n_at_fit: int
    n_read: int


class Entry(NamedTuple):
    """A file as it was when read: its vector, or else the reason why it has none."""

    path: str
    stamp: tuple[int, int]
    vector: bytes | None
    problem: str | None = None


@contextmanager
def open_store(file: Path, *, write: bool) -> Iterator["Store"]:
    """Open the file within a transaction: a reader sees one state, and a writer is alone."""
    if not write and not file.exists():
        raise IndexFileError(f"There is no index at {str(file)!r} yet.")
    if not file.parent.is_dir():
        raise IndexFileError(f"Cannot write the index {str(file)!r}: its folder does not exist.")
    # A reader opens the file for writing where it may, to roll back a killed writer's journal.
    uri = f"{file.absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
    try:
        with closing(sqlite3.connect(uri, WAIT_SECONDS, isolation_level=None, uri=True)) as db:
            yield Store(db, file, write)
    except sqlite3.Error as error:
        raise _explain(error, file) from error


def _explain(error: sqlite3.Error, file: Path) -> IndexFileError:
    name, code = repr(str(file)), getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return _busy(file)
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
        return IndexFileError(
            f"Cannot write the index {name} ({error}). For a read-only folder, put the index "
            "elsewhere with --index FILE."
        )
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return IndexFileError(f"Cannot use the index {name} ({error}). Finished work is kept.")
    return damaged(file, str(error))


def _busy(file: Path) -> IndexBusyError:
    return IndexBusyError(f"Another process is updating the index {str(file)!r}.")


def damaged(file: Path, cause: str) -> IndexFileError:
    return IndexFileError(
        f"{str(file)!r} is damaged or is not a sktexton index ({cause}). It was left untouched; "
        "move it away to index afresh."
    )


class Store:
    """Models and their entries. There are two models only while a new one replaces the old."""

    def __init__(self, db: sqlite3.Connection, file: Path, write: bool) -> None:
        self.db, self.file = db, file
        db.execute("PRAGMA trusted_schema = OFF")
        if write:
            db.execute("PRAGMA page_size = 16384")  # Vectors would leave a small page part empty.
            self._claim()
        else:
            db.execute("BEGIN")
        self._check_format(write)
        self._seen_version = self._pragma("data_version")

    def _pragma(self, name: str) -> int | str:
        return self.db.execute(f"PRAGMA {name}").fetchone()[0]

    def _claim(self) -> None:
        """Take SQLite's writer lock, which lets readers in and dies with the process."""
        self._pragma("busy_timeout = 500")
        self.db.execute("BEGIN IMMEDIATE")
        self._pragma(f"busy_timeout = {1000 * WAIT_SECONDS}")

    def _check_format(self, write: bool) -> None:
        schema = self.db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        owner, version = self._pragma("application_id"), self._pragma("user_version")
        if (schema, owner, version) == ([], 0, 0) and self.file.stat().st_size != 1:
            # SQLite takes a file of one byte for an empty one, and would write over it.
            if not write:
                raise IndexFileError(f"There is no index at {str(self.file)!r} yet.")
            for statement in TABLES:
                self.db.execute(statement)
            self.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif owner == APPLICATION_ID and int(version) > FORMAT_VERSION:
            raise IndexFileError(
                f"The index {str(self.file)!r} has the newer format {version}, and this sktexton "
                f"reads format {FORMAT_VERSION}. It was left untouched; upgrade sktexton."
            )
        # Comparing the whole schema also keeps out a stranger's views and triggers.
        elif owner != APPLICATION_ID or set(schema) != {(table,) for table in TABLES}:
            raise damaged(self.file, "its tables are not the expected ones")
        elif write and self._pragma("quick_check(1)") != "ok":
            raise damaged(self.file, "it fails SQLite's integrity check")

    def commit(self) -> None:
        """Make the work so far last, and stay the only writer."""
        self.db.execute("COMMIT")
        self._claim()
        if self._pragma("data_version") != self._seen_version:  # Another writer slipped in.
            raise _busy(self.file)

    def models(self) -> list[Model]:
        """Return the model that searches use, then any that is being built to replace it."""
        return [Model(*row) for row in self.db.execute("SELECT * FROM models ORDER BY id")]

    def add_model(self, method: str, state: bytes | None, n_at_fit: int) -> int:
        query = "INSERT INTO models VALUES (NULL, ?, ?, ?, 0)"
        return cast(int, self.db.execute(query, (method, state, n_at_fit)).lastrowid)

    def drop_model(self, model: int) -> None:
        self.db.execute("DELETE FROM images WHERE model = ?", (model,))
        self.db.execute("DELETE FROM models WHERE id = ?", (model,))

    def _rows(self, model: int) -> Iterator[tuple[bytes, int, int, bytes | None, str | None, int]]:
        # The plus sign makes SQLite read the table straight through, not by its key.
        query = "SELECT path, size, mtime_ns, vector, problem, crc FROM images WHERE +model = ?"
        try:
            for row in self.db.execute(query, (model,)):
                if row[5] != _checksum(row[0], row[3]):
                    raise damaged(self.file, "an entry fails its checksum")
                yield row
        except TypeError:
            raise damaged(self.file, "an entry has the wrong type") from None

    def entries(self, model: int) -> Iterator[Entry]:
        for path, size, mtime_ns, vector, problem, _ in self._rows(model):
            yield Entry(os.fsdecode(path), (size, mtime_ns), vector, problem)

    def vectors(self, model: int, n_bytes: int) -> tuple[list[bytes], bytearray]:
        """Return the raw paths and the joined vectors. This is most of the time of a search."""
        paths, joined = [], bytearray()
        for path, _, _, vector, _, _ in self._rows(model):
            if vector is not None:
                if len(vector) != n_bytes:
                    raise damaged(self.file, "its vectors do not fit its model")
                paths.append(path)
                joined += vector
        return paths, joined

    def put(self, model: int, entries: list[Entry]) -> None:
        rows = []
        for path, stamp, vector, problem in entries:
            name = os.fsencode(path)
            rows.append((model, name, *stamp, vector, problem, _checksum(name, vector)))
        self.db.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        n_described = sum(entry.vector is not None for entry in entries)
        self.db.execute("UPDATE models SET n_read = n_read + ? WHERE id = ?", (n_described, model))

    def remove(self, model: int, paths: Iterable[str]) -> None:
        rows = ((model, os.fsencode(path)) for path in paths)
        self.db.executemany("DELETE FROM images WHERE model = ? AND path = ?", rows)


def _checksum(path: bytes, vector: bytes | None) -> int:
    """SQLite checks its own structure, but not the contents of a row."""
    return zlib.crc32(vector or b"", zlib.crc32(path))

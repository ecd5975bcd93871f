"""Opens an index file, and brings it to the current format."""

import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._errors import (
    EmptyIndexError,
    IndexBusyError,
    IndexFileError,
    ReadOnlyError,
    damaged,
    explain,
)
from .database import WAIT_SECONDS, Database
from .forking import hold_back_forks, no_fork
from .migrations import SCHEMAS, migrate
from .schema import APPLICATION_ID, FORMAT_VERSION, STATEMENTS, create_missing, statements_in

# A file's read lock is the process's. Threads whose reads overlapped would never let it go, and
# would keep every other process from writing. So they take turns, and each read is short.
_turns: dict[Path, threading.RLock] = defaultdict(threading.RLock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turns.clear)
hold_back_forks()  # The imports above have registered that of Numba's compiler.


class _Copy:
    """A temporary file that stands in for an index in one state, and goes when this does."""

    def __init__(self, original: Path) -> None:
        self.state, self.path = _state(original), Path(tempfile.mkdtemp(), "copy.db")
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)
        with _connected(original, original) as old, _connected(self.path, original) as new:
            old.connection.backup(new.connection)


class IndexFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: _Copy | None = None  # A mended one, if the file cannot be written.

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return IndexFile, (self.path,)

    @contextmanager
    def writing(self, patience: float = 0.5) -> Iterator[Database]:
        """Be the only writer, waiting so many seconds for another. Uncommitted work is undone."""
        if not self.path.parent.is_dir():
            raise IndexFileError(
                f"Cannot write the index {str(self.path)!r}: its folder does not exist."
            )
        with _writing(self.path, self.path, patience) as db:
            yield db

    @contextmanager
    def opened(self) -> Iterator[Database]:
        """Connect, for any number of `transaction`s that only read."""
        if not self.path.exists():
            raise _absent(self.path)
        with _connected(self._readable(), self.path) as db:
            with transaction(db):
                version = _version(db)
            if version == 0:
                raise _absent(self.path)
            if version == FORMAT_VERSION:
                yield db
                return
        with self.mending():  # To open it for writing converts it.
            pass
        with _connected(self._readable(), self.path) as db:
            yield db

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with self.opened() as db, transaction(db):
            yield db

    @contextmanager
    def mending(self) -> Iterator[Database]:
        """Write to the file, or failing that to a temporary copy, which is then read instead."""
        with no_fork(), _turns[self.path]:
            copy = None
            try:
                with self.writing() as db:
                    db.set("revision", "")  # Only a write tells. It is undone.
            except (ReadOnlyError, IndexBusyError):
                copy = _Copy(self.path)
            with _writing(copy.path if copy else self.path, self.path, 0) as db:
                yield db
            self._copy = copy

    def _readable(self) -> Path:
        copy = self._copy
        return copy.path if copy and copy.state == _state(self.path) else self.path


def _state(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """See one state of the file throughout. No writer can commit meanwhile, so be brief."""
    with no_fork(), _turns[db.file]:
        db.execute("BEGIN")
        try:
            yield
        finally:
            db.connection.rollback()


@contextmanager
def _writing(path: Path, name: Path, patience: float) -> Iterator[Database]:
    with no_fork(), _connected(path, name) as db:
        db.claim(patience)
        version = _version(db)
        if version == 0:
            create_missing(db.connection, STATEMENTS, FORMAT_VERSION)
        elif version < FORMAT_VERSION:
            migrate(db, version)
            db.commit(stay=True)
        # Rows wait in memory until the commit. In the file they would keep readers out.
        db.execute(f"PRAGMA cache_spill = {2**31 - 1}")
        yield db


@contextmanager
def _connected(path: Path, name: Path) -> Iterator[Database]:
    # A plain path, since SQLite refuses the URI of a Windows share. It opens the file for writing
    # where it may, which lets a reader roll back a killed writer's journal.
    try:
        with no_fork():
            options: Any = {"isolation_level": None, "check_same_thread": False}
            connection = sqlite3.connect(path, timeout=WAIT_SECONDS, **options)
        try:
            connection.execute("PRAGMA trusted_schema = OFF")
            yield Database(connection, name)
        finally:
            with no_fork():
                connection.close()
    except sqlite3.Error as error:
        raise explain(error, name) from error


def _version(db: Database) -> int:
    """Return the format, or 0 for an empty file."""
    schema, file = statements_in(db.connection), db.file
    owner, version = db.one("PRAGMA application_id"), db.one("PRAGMA user_version")
    # SQLite takes a file of one byte for an empty one, and would write over it.
    if (schema, owner, version) == (set(), 0, 0) and file.stat().st_size != 1:
        return 0
    if owner == APPLICATION_ID and version > FORMAT_VERSION:
        raise IndexFileError(
            f"The index {str(file)!r} has the newer format {version}, and this sktexton reads "
            f"formats up to {FORMAT_VERSION}. It was left untouched; upgrade sktexton."
        )
    # A user's own tables, indexes and views do no harm, since nothing here names them.
    if owner != APPLICATION_ID or version not in SCHEMAS or not schema >= set(SCHEMAS[version]):
        raise damaged(file, "its tables are not the expected ones")
    if trigger := db.one("SELECT name FROM sqlite_master WHERE lower(type) = 'trigger'"):
        raise IndexFileError(
            f"The index {str(file)!r} has the trigger {trigger!r}, and sktexton runs nothing that "
            "is in an index. Remove it with SQL's DROP TRIGGER."
        )
    return version


def _absent(file: Path) -> EmptyIndexError:
    return EmptyIndexError(f"There is no index at {str(file)!r} yet.")

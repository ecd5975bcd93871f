"""The index file: connections, transactions, settings, and keeping forks out of SQLite's locks."""

import json
import os
import secrets
import shutil
import sqlite3
import tempfile
import threading
import weakref
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .errors import (
    DamagedDataError,
    EmptyIndexError,
    IndexBusyError,
    IndexFileError,
    ReadOnlyError,
    busy,
    damaged,
    explain,
)
from .schema import APPLICATION_ID, FORMAT_VERSION, OLDEST_UNCONVERTED, SCHEMAS, STATEMENTS

WAIT_SECONDS = 60  # For another process's commit or read, not for its whole update.
PAGE_SIZE = 2048  # An image's features would leave a quarter of SQLite's usual page empty.
PARSING_ERRORS = ValueError, TypeError, LookupError, EOFError, AttributeError, zlib.error

# A file's read lock belongs to the process. Threads whose reads overlapped would never release it,
# and would keep every other process from writing. So they take turns, and each read is short.
_read_locks: dict[Path, threading.RLock] = defaultdict(threading.RLock)
# The connections that stay open within `sharing_connections`.
_shared: ContextVar[dict[Path, sqlite3.Connection] | None] = ContextVar("shared", default=None)


class Database:
    """An open index. Nothing that is written lasts, or is seen by others, until `commit`."""

    def __init__(self, connection: sqlite3.Connection, file: Path) -> None:
        self.connection, self.file = connection, file
        self.execute, self.executemany = connection.execute, connection.executemany
        self._n_committed, self._patience, self._seen_version = 0, 0.0, None

    def one(self, query: str, *values: Any) -> Any:
        row = self.execute(query, values).fetchone()
        return row and row[0]

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]

    def get(self, name: str, default: Any = None) -> Any:
        """Return a setting."""
        text = self.one("SELECT value FROM settings WHERE name = ?", name)
        with self.parsing("a setting"):
            return default if text is None else json.loads(text)

    def set(self, name: str, value: Any) -> None:
        if value != self.get(name):
            self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    @contextmanager
    def parsing(self, what: str, can_be_repaired: bool = False) -> Iterator[None]:
        """Report a failure to parse stored bytes, which may come from anyone, as damage."""
        try:
            yield
        except PARSING_ERRORS as error:
            cause = f"{what} cannot be read: {error}"
            if can_be_repaired:
                raise DamagedDataError(f"In the index {str(self.file)!r}, {cause}.") from error
            raise damaged(self.file, cause) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Read one state of the file throughout. No writer can commit meanwhile, so be brief."""
        with _no_fork(), _read_locks[self.file]:
            self.execute("BEGIN")
            try:
                yield
            finally:
                self.connection.rollback()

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
            _let_a_fork_pass()
            self.claim(self._patience)

    def format_version(self) -> int:
        """Return the file's format, or 0 if it is empty. Refuse a file that is no index."""
        owner, version = self.one("PRAGMA application_id"), self.one("PRAGMA user_version")
        schema, name = self._statements(), repr(str(self.file))
        # SQLite takes a file of one byte for an empty one, and would write over it.
        if (len(schema), owner, version) == (0, 0, 0) and self.file.stat().st_size != 1:
            return 0
        if owner == APPLICATION_ID and version > FORMAT_VERSION:
            raise IndexFileError(
                f"The index {name} has the newer format {version}, and this sktexton reads "
                f"formats up to {FORMAT_VERSION}. It was left untouched; upgrade sktexton."
            )
        # A user's own tables, indexes and views do no harm, since nothing here names them.
        is_known = owner == APPLICATION_ID and version in SCHEMAS
        if not (is_known and schema.issuperset(SCHEMAS[version])):
            raise damaged(self.file, "its tables are not the expected ones")
        if trigger := self.one("SELECT name FROM sqlite_master WHERE lower(type) = 'trigger'"):
            raise IndexFileError(
                f"The index {name} has the trigger {trigger!r}, and sktexton runs nothing that "
                "is in an index. Remove it with SQL's DROP TRIGGER."
            )
        return version

    def create_missing(self, statements: Iterable[str], version: int) -> None:
        """Give the file the tables and the number of a format."""
        present = self._statements()
        for statement in statements:
            if statement not in present:
                self.execute(statement)
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {version}")

    def _statements(self) -> frozenset[str]:
        return frozenset(self.column("SELECT sql FROM sqlite_master WHERE sql NOT NULL"))


class IndexFile:
    """Opens an index for reading or writing, and converts one of an older format."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: _TemporaryCopy | None = None  # A repaired one, if the file cannot be written.

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return IndexFile, (self.path,)

    @contextmanager
    def opened(self) -> Iterator[Database]:
        """Connect, for any number of transactions that only read."""
        absent = f"There is no index at {str(self.path)!r} yet."
        if not self.path.exists():
            raise EmptyIndexError(absent)
        with _connected(self._readable(), self.path, _shared.get()) as db:
            with db.transaction():
                version = db.format_version()
            if version == 0:
                raise EmptyIndexError(absent)
            if version >= OLDEST_UNCONVERTED:
                yield db
                return
        with self.repairing():  # To open it for writing converts it.
            pass
        with _connected(self._readable(), self.path, _shared.get()) as db:
            yield db

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """Connect for one short transaction."""
        with self.opened() as db, db.transaction():
            yield db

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
    def repairing(self) -> Iterator[Database]:
        """Write to the file, or failing that to a temporary copy, which is then read instead."""
        with _no_fork(), _read_locks[self.path]:
            copy = None
            try:
                with self.writing() as db:
                    db.set("revision", "")  # Only a write tells whether it may. It is undone.
            except (ReadOnlyError, IndexBusyError):
                copy = _TemporaryCopy(self.path)
            with _writing(copy.path if copy else self.path, self.path, 0) as db:
                yield db
            self._copy = copy

    def _readable(self) -> Path:
        copy = self._copy
        return copy.path if copy and copy.state == _file_state(self.path) else self.path


class _TemporaryCopy:
    """A file that stands in for one state of an index, and is deleted with this object."""

    def __init__(self, original: Path) -> None:
        self.state, self.path = _file_state(original), Path(tempfile.mkdtemp(), "copy.db")
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)
        with _connected(original, original) as old, _connected(self.path, original) as new:
            old.connection.backup(new.connection)


@contextmanager
def sharing_connections() -> Iterator[None]:
    """Keep each connection that reads open until the end of this block, and use it again."""
    connections: dict[Path, sqlite3.Connection] = {}
    token = _shared.set(connections)
    try:
        yield
    finally:
        _shared.reset(token)
        with _no_fork():
            while connections:
                connections.popitem()[1].close()


def _file_state(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _writing(path: Path, name: Path, patience: float) -> Iterator[Database]:
    with _no_fork(), _connected(path, name) as db:
        db.execute(f"PRAGMA page_size = {PAGE_SIZE}")  # It applies only to a new file.
        db.claim(patience)
        version = db.format_version()
        if version == 0:
            db.create_missing(STATEMENTS, FORMAT_VERSION)
        elif version < OLDEST_UNCONVERTED:
            from .migrations import migrate  # It builds on this module.

            migrate(db, version)
            db.commit(stay=True)
        # Rows wait in memory until the commit. In the file they would keep readers out.
        db.execute(f"PRAGMA cache_spill = {2**31 - 1}")
        yield db


@contextmanager
def _connected(
    path: Path, name: Path, shared: dict[Path, sqlite3.Connection] | None = None
) -> Iterator[Database]:
    """Connect to ``path``, and call it ``name`` in any error."""
    connections = {} if shared is None else shared
    try:
        if path not in connections:
            # A plain path, since SQLite refuses the URI of a Windows share. It opens the file for
            # writing where it may, which lets a reader roll back a killed writer's journal.
            with _no_fork():
                connections[path] = sqlite3.connect(
                    path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
                )
            connections[path].execute("PRAGMA trusted_schema = OFF")
        yield Database(connections[path], name)
    except sqlite3.Error as error:
        raise explain(error, name) from error
    finally:
        if shared is None and connections:
            with _no_fork():
                connections[path].close()


# SQLite counts a process's locks in memory. A forked child would inherit the count but not the
# thread that lowers it, and its first write would then keep itself and its parent waiting. So a
# fork waits until no other thread holds such a lock.

_changed = threading.Condition()
_depths: Counter[int] = Counter()  # How deep each thread is in `_no_fork`.
_forking: list[int] = []  # The threads that are waiting to fork.


def hold_back_forks() -> None:
    """The last hook to be registered runs first. Call this after any whose lock a writer needs."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_in_parent, after_in_child=_after_in_child
        )


@contextmanager
def _no_fork() -> Iterator[None]:
    _change_depth(1)
    try:
        yield
    finally:
        _change_depth(-1)


def _let_a_fork_pass() -> None:
    """Call this within `_no_fork`, at a moment of long work when no lock is held."""
    _change_depth(-1)
    _change_depth(1)


def _change_depth(change: int) -> None:
    thread = threading.get_ident()
    with _changed:
        _changed.wait_for(lambda: thread in _depths or not _forking)
        _depths[thread] += change
        if not _depths[thread]:
            del _depths[thread]
            _changed.notify_all()


def _before_fork() -> None:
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
    _read_locks.clear()
    _shared.set(None)  # A connection must not be carried across a fork.
    for thread in _depths.keys() - {threading.get_ident()}:
        del _depths[thread]

"""Opens an index file within a transaction, and brings it to the current format."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ._errors import (
    EmptyIndexError,
    IndexBusyError,
    IndexFileError,
    ReadOnlyError,
    damaged,
    explain,
)
from ._migrations import FORMAT_1, from_format_1
from ._schema import APPLICATION_ID, FORMAT_VERSION, STATEMENTS, create_tables, statements_in
from ._store import WAIT_SECONDS, Store

SCHEMAS = {1: set(FORMAT_1), FORMAT_VERSION: set(STATEMENTS)}


@contextmanager
def writing(file: Path, patience: float = 0.5) -> Iterator[Store]:
    """Be the only writer, waiting so many seconds for another. Uncommitted work is undone."""
    if not file.parent.is_dir():
        raise IndexFileError(f"Cannot write the index {str(file)!r}: its folder does not exist.")
    with _connected(file) as store:
        store.claim(patience)
        version = _version(store)
        if version == 0:
            create_tables(store.db)
        elif version == 1:
            from_format_1(store)
        yield store


@contextmanager
def reading(file: Path) -> Iterator[Store]:
    """See one state of the file throughout."""
    if not file.exists():
        raise _absent(file)
    with _connected(file) as store, ExitStack() as stack:
        store.db.execute("BEGIN")
        version = _version(store)
        if version == 1:
            store.db.execute("ROLLBACK")
            try:
                with writing(file) as writer:
                    writer.commit()
            except (ReadOnlyError, IndexBusyError):
                # SQLite keeps a database with no name in a temporary file of its own.
                copy = stack.enter_context(closing(sqlite3.connect("", isolation_level=None)))
                store.db.backup(copy)
                store = Store(copy, file)
            store.db.execute("BEGIN")
            if _version(store) == 1:
                from_format_1(store)
        elif version == 0:
            raise _absent(file)
        yield store


@contextmanager
def _connected(file: Path) -> Iterator[Store]:
    # A plain path, since SQLite refuses the URI of a Windows share. It opens the file for writing
    # where it may, which lets a reader roll back a killed writer's journal.
    try:
        with closing(sqlite3.connect(file.absolute(), WAIT_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            yield Store(db, file)
    except sqlite3.Error as error:
        raise explain(error, file) from error


def _version(store: Store) -> int:
    """Return the format, or 0 for an empty file."""
    schema, file = statements_in(store.db), store.file
    owner, version = store.one("PRAGMA application_id"), store.one("PRAGMA user_version")
    # SQLite takes a file of one byte for an empty one, and would write over it.
    if (schema, owner, version) == (set(), 0, 0) and file.stat().st_size != 1:
        return 0
    if owner == APPLICATION_ID and version > FORMAT_VERSION:
        raise IndexFileError(
            f"The index {str(file)!r} has the newer format {version}, and this sktexton reads "
            f"formats up to {FORMAT_VERSION}. It was left untouched; upgrade sktexton."
        )
    # Comparing the whole schema also keeps out a stranger's views and triggers.
    if owner != APPLICATION_ID or schema != SCHEMAS.get(version):
        raise damaged(file, "its tables are not the expected ones")
    return version


def _absent(file: Path) -> EmptyIndexError:
    return EmptyIndexError(f"There is no index at {str(file)!r} yet.")

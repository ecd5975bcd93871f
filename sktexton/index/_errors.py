"""What can go wrong with an index file, in words that say what to do."""

import sqlite3
from pathlib import Path


class IndexFileError(Exception):
    """The index file cannot be used. The message names it and the cause."""


class IndexBusyError(IndexFileError):
    """Another process is updating the index."""


class EmptyIndexError(IndexFileError):
    """The index does not exist yet, or holds nothing that can be searched."""


class PartialIndexWarning(UserWarning):
    """An answer does not cover the whole collection. The message says why."""


class ReadOnlyError(IndexFileError):
    """The index file cannot be written."""


def explain(error: sqlite3.Error, file: Path) -> IndexFileError:
    """Only SQLite's verdicts on the contents count as damage; the rest is the surroundings."""
    name, code = repr(str(file)), getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return busy(file)
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
        return ReadOnlyError(
            f"Cannot write the index {name} ({error}). For a read-only folder, put the index "
            "elsewhere with --index FILE."
        )
    if code in (0, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):  # 0 is text that is not UTF-8.
        return damaged(file, str(error))
    return IndexFileError(f"Cannot use the index {name} ({error}). Finished work is kept.")


def busy(file: Path) -> IndexBusyError:
    return IndexBusyError(f"Another process is updating the index {str(file)!r}.")


def damaged(file: Path, cause: str) -> IndexFileError:
    return IndexFileError(
        f"{str(file)!r} is damaged or is not a sktexton index ({cause}). It was left untouched; "
        "move it away to index afresh."
    )

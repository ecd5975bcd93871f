"""The names in an index: a folder's files, or a store's ids."""

import os
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...images import Stamp
from .database import Database

SEARCHABLE = (
    "SELECT name, size, mtime_ns, identity, image, digest FROM files JOIN images ON id = image "
    "WHERE state = 0"
)


class State(IntEnum):
    PRESENT = 0
    MISSING = 1  # It is out of reach, as on a drive that is not mounted.
    GONE = 2  # It has left a folder that can be read. It is remembered in case it returns.


class Entry(NamedTuple):
    """A file as it was when read, or an image that was added by id."""

    stamp: Stamp
    image: int | None  # None if it was skipped.
    state: int = State.PRESENT
    remark: str | None = None  # Why it has no image, or else a note on it.
    reader: str | None = None  # The reader that need not try it again.
    gone_at: int | None = None  # In seconds since 1970.

    @property
    def is_held(self) -> bool:
        """Tell whether it counts as one of the index's images."""
        return self.image is not None and self.state != State.GONE


class Row(NamedTuple):
    name: bytes
    n_bytes: int
    mtime_ns: int
    identity: int
    image: int
    digest: bytes | None


def entries(db: Database) -> dict[str, Entry]:
    with db.parsing("a name"):
        return {
            os.fsdecode(row[0]): Entry(Stamp(*row[1:4]), *row[4:])
            for row in db.execute("SELECT * FROM files")
        }


def put(db: Database, name: str, entry: Entry) -> None:
    db.touched.update(filter(None, [image_named(db, name), entry.image]))
    row = os.fsencode(name), *entry.stamp, *entry[1:]
    db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def drop(db: Database, name: str) -> bool:
    """Forget a name, and tell whether it was known."""
    db.touched.update(filter(None, [image_named(db, name)]))
    return db.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)]).rowcount > 0


def image_named(db: Database, name: str) -> int | None:
    return db.one("SELECT image FROM files WHERE name = ?", os.fsencode(name))


def names_by_image(db: Database) -> tuple[np.ndarray, list[bytes]]:
    """Return the image of each file that is present, in order, and its name."""
    query = (
        "SELECT image, name FROM files INDEXED BY files_by_image "
        "WHERE image NOT NULL AND state = 0 ORDER BY image, name"
    )
    rows = db.execute(query).fetchall()
    with db.parsing("a name"):
        return np.array([row[0] for row in rows], np.int32), [row[1] + b"" for row in rows]


def counts(db: Database, descriptor: int, versions: Iterable[str]) -> dict[str, int]:
    """Count the files of each kind that `Status` has. ``versions`` are of usable features."""
    files, versions = "SELECT count(*) FROM files WHERE image NOT NULL AND state =", list(versions)
    usable = f"SELECT image FROM features WHERE version IN ({', '.join('?' * len(versions))})"
    lacking = f"SELECT image FROM descriptions WHERE descriptor = ? EXCEPT {usable}"
    return {
        "searchable": db.one(f"{files} 0"),
        "missing": db.one(f"{files} 1"),
        "unmatchable": db.one(
            f"{files} 0 AND image IN ({lacking} ORDER BY 1)", descriptor, *versions
        ),
    }


def undescribed(db: Database, descriptor: int) -> list[str]:
    query = (
        "SELECT name FROM files WHERE state = 0 AND image IN (SELECT id FROM images EXCEPT "
        "SELECT image FROM descriptions WHERE descriptor = ? ORDER BY 1)"
    )
    with db.parsing("a name"):
        return sorted(map(os.fsdecode, db.column(query, descriptor)))


def named(db: Database, name: str) -> list[Row]:
    return _rows(db, "AND name = ?", os.fsencode(name))


def of_image(db: Database, image: int) -> list[Row]:
    return _rows(db, "AND image = ?", image)


def _rows(db: Database, clause: str, *values: object) -> list[Row]:
    return list(map(Row._make, db.execute(f"{SEARCHABLE} {clause}", values)))

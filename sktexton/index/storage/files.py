"""The names in an index: a folder's files, or a store's ids."""

import os
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...images import Stamp
from .store import Store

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


def entries(store: Store) -> dict[str, Entry]:
    with store.parsing("a name"):
        return {
            os.fsdecode(row[0]): Entry(Stamp(*row[1:4]), *row[4:])
            for row in store.db.execute("SELECT * FROM files")
        }


def put(store: Store, name: str, entry: Entry) -> None:
    store.touched.update(filter(None, [image_named(store, name), entry.image]))
    row = os.fsencode(name), *entry.stamp, *entry[1:]
    store.db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def drop(store: Store, name: str) -> bool:
    """Forget a name, and tell whether it was known."""
    store.touched.update(filter(None, [image_named(store, name)]))
    return store.db.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)]).rowcount > 0


def image_named(store: Store, name: str) -> int | None:
    return store.one("SELECT image FROM files WHERE name = ?", os.fsencode(name))


def names_by_image(store: Store) -> tuple[np.ndarray, list[bytes]]:
    """Return the image of each file that is present, in order, and its name."""
    query = (
        "SELECT image, name FROM files INDEXED BY files_by_image "
        "WHERE image NOT NULL AND state = 0 ORDER BY image, name"
    )
    rows = store.db.execute(query).fetchall()
    with store.parsing("a name"):
        return np.array([row[0] for row in rows], np.int32), [row[1] + b"" for row in rows]


def counts(store: Store, descriptor: int, versions: Iterable[str]) -> dict[str, int]:
    """Count the files of each kind that `Status` has. ``versions`` are of usable features."""
    files, versions = "SELECT count(*) FROM files WHERE image NOT NULL AND state =", list(versions)
    usable = f"SELECT image FROM features WHERE version IN ({', '.join('?' * len(versions))})"
    lacking = f"SELECT image FROM descriptions WHERE descriptor = ? EXCEPT {usable}"
    return {
        "searchable": store.one(f"{files} 0"),
        "missing": store.one(f"{files} 1"),
        "unmatchable": store.one(
            f"{files} 0 AND image IN ({lacking} ORDER BY 1)", descriptor, *versions
        ),
    }


def undescribed(store: Store, descriptor: int) -> list[str]:
    query = (
        "SELECT name FROM files WHERE state = 0 AND image IN (SELECT id FROM images EXCEPT "
        "SELECT image FROM descriptions WHERE descriptor = ? ORDER BY 1)"
    )
    with store.parsing("a name"):
        return sorted(map(os.fsdecode, store.column(query, descriptor)))


def named(store: Store, name: str) -> list[Row]:
    return _rows(store, "AND name = ?", os.fsencode(name))


def of_image(store: Store, image: int) -> list[Row]:
    return _rows(store, "AND image = ?", image)


def _rows(store: Store, clause: str, *values: object) -> list[Row]:
    return list(map(Row._make, store.db.execute(f"{SEARCHABLE} {clause}", values)))

"""The rows of an open index file."""

import json
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..images import Stamp
from ._errors import busy, damaged
from ._recipes import Recipe

WAIT_SECONDS = 60  # For another process's commit or read, not for its whole update.
LACKING_KEYPOINTS = "SELECT id FROM images WHERE NOT has_keypoints"


class Entry(NamedTuple):
    """A file as it was when read, or an image that was added by id."""

    stamp: Stamp
    image: int | None  # None if it was skipped, or has only a vector of format 1.
    is_missing: bool = False
    remark: str | None = None  # Why it has no image, or else a note on it.
    reader: str | None = None  # The reader that need not try it again.

    @property
    def is_skipped(self) -> bool:
        return self.image is None and self.remark is not None


class Store:
    """Reads and writes rows. Nothing lasts, or is seen by others, until `commit`."""

    def __init__(self, db: sqlite3.Connection, file: Path) -> None:
        self.db, self.file = db, file
        self._n_committed, self._patience, self._seen_version = 0, 0.0, None

    def one(self, query: str, *values: Any) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row and row[0]

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.db.execute(query, values)]

    @contextmanager
    def distrust(self, what: str) -> Iterator[None]:
        """Report a failure to parse stored bytes, which may be a stranger's, as damage."""
        try:
            yield
        except (ValueError, TypeError, LookupError, EOFError, zlib.error) as error:
            raise damaged(self.file, f"{what} cannot be read: {error}") from error

    def claim(self, patience: float) -> None:
        """Take SQLite's writer lock, which lets readers in and dies with the process."""
        self._patience = patience
        self.db.execute(f"PRAGMA busy_timeout = {int(1000 * patience)}")
        self.db.execute("BEGIN IMMEDIATE")
        self.db.execute(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")
        version, self._seen_version = self._seen_version, self.one("PRAGMA data_version")
        if version not in (None, self._seen_version):  # Another writer slipped in.
            raise busy(self.file)

    def commit(self, *, stay: bool = False) -> None:
        """Make the work so far last, and stay the only writer if there is more to do.

        Rows that spill from SQLite's cache lock searches out, so no slow work may come between
        writing them and this.
        """
        if self.db.total_changes != self._n_committed:
            self.count()
            self.set("revision", secrets.token_hex(8))
        elif stay:
            return
        self.db.execute("COMMIT")
        self._n_committed = self.db.total_changes
        if stay:
            self.claim(self._patience)

    def count(self) -> None:
        """Record how complete the index is, for the descriptor that searches use."""
        files = "SELECT count(*) FROM files WHERE is_missing ="
        counts = {
            "searchable": self.one(f"{files} 0 AND image NOT NULL"),
            "missing": self.one(f"{files} 1"),
        }
        if self.one("SELECT method FROM descriptors ORDER BY id") == "embedding":
            counts["unmatchable"] = self.one(f"{files} 0 AND image IN ({LACKING_KEYPOINTS})")
        self.set("counts", counts)

    def get(self, name: str, default: Any = None) -> Any:
        text = self.one("SELECT value FROM settings WHERE name = ?", name)
        with self.distrust("a setting"):
            return default if text is None else json.loads(text)

    def set(self, name: str, value: Any) -> None:
        if value != self.get(name):
            self.db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def entries(self) -> dict[str, Entry]:
        with self.distrust("a name"):
            return {
                os.fsdecode(row[0]): Entry(Stamp(*row[1:4]), *row[4:])
                for row in self.db.execute("SELECT * FROM files")
            }

    def put_entry(self, name: str, entry: Entry) -> None:
        row = os.fsencode(name), *entry.stamp, *entry[1:]
        self.db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def drop_entries(self, names: Iterable[str]) -> None:
        self.db.executemany("DELETE FROM files WHERE name = ?", ([os.fsencode(n)] for n in names))

    def image_named(self, name: str) -> int | None:
        return self.one("SELECT image FROM files WHERE name = ?", os.fsencode(name))

    def names_of(self, image: int) -> list[str]:
        query = "SELECT name FROM files WHERE image = ? AND is_missing = 0 ORDER BY name"
        with self.distrust("a name"):
            return [os.fsdecode(name) for name in self.column(query, int(image))]

    def images_with(self, digest: bytes) -> list[int]:
        return self.column("SELECT id FROM images WHERE digest = ?", digest)

    def add_image(self, digest: bytes | None, area: int | None) -> int:
        return self.db.execute(
            "INSERT INTO images VALUES (NULL, ?, ?, 0)", (digest, area)
        ).lastrowid  # type: ignore[return-value]

    def drop_unnamed_images(self) -> None:
        query = "SELECT id FROM images WHERE NOT EXISTS (SELECT 1 FROM files WHERE image = id)"
        unnamed = self.db.execute(query).fetchall()
        for table in ("images", "keypoints", "unfiled"):
            self.db.executemany(f"DELETE FROM {table} WHERE rowid = ?", unnamed)
        self.db.executemany(
            "DELETE FROM descriptions WHERE descriptor IN (SELECT id FROM descriptors) "
            "AND image = ?",
            unnamed,
        )

    def recipes(self) -> dict[int, Recipe]:
        """Return the descriptor that searches use, then any that is being built to replace it."""
        rows = self.db.execute("SELECT * FROM descriptors ORDER BY id")
        with self.distrust("its descriptor"):
            return {number: Recipe.from_json(method, text) for number, method, text in rows}

    def add_recipe(self, recipe: Recipe) -> int:
        query = "INSERT INTO descriptors VALUES (NULL, ?, ?)"
        return self.db.execute(query, (recipe.method, recipe.to_json())).lastrowid  # type: ignore[return-value]

    def drop_recipe(self, descriptor: int) -> None:
        self.db.execute("DELETE FROM descriptors WHERE id = ?", [descriptor])
        for table in ("descriptions", "arrays"):
            self.db.execute(f"DELETE FROM {table} WHERE descriptor = ?", [descriptor])

    def put_description(self, descriptor: int, image: int, data: bytes) -> None:
        query = "INSERT OR IGNORE INTO descriptions VALUES (?, ?, ?)"
        self.db.execute(query, (descriptor, image, data))

    def descriptions(self, descriptor: int, recipe: Recipe, images: Iterable[int]) -> np.ndarray:
        query = "SELECT data FROM descriptions WHERE descriptor = ? AND image = ?"
        with self.distrust("a description"):
            return np.stack([recipe.unpack(self.one(query, descriptor, int(i))) for i in images])

    def searchable(self, descriptor: int, by_name: bool = False) -> np.ndarray:
        """Return the images that are described and have a file in reach, by id or by name."""
        query = (
            "SELECT image FROM descriptions JOIN files USING (image) WHERE descriptor = ? "
            f"AND is_missing = 0 GROUP BY image ORDER BY {'min(name)' if by_name else 'image'}"
        )
        return np.array(self.column(query, descriptor), np.int32)

    def array(self, descriptor: int, view: str, part: str) -> bytearray:
        """Return the blocks of one part, joined. This is most of the time of a first search."""
        query = "SELECT crc, data FROM arrays WHERE (descriptor, view, part) = (?, ?, ?)"
        joined = bytearray()
        for crc, data in self.db.execute(f"{query} ORDER BY block", (descriptor, view, part)):
            joined += self.checked(crc, data)
        return joined

    def put_block(self, descriptor: int, view: str, part: str, block: int, data: bytes) -> None:
        row = descriptor, view, part, int(block), zlib.crc32(data), data
        self.db.execute("REPLACE INTO arrays VALUES (?, ?, ?, ?, ?, ?)", row)

    def drop_view(self, descriptor: int, view: str) -> None:
        self.db.execute("DELETE FROM arrays WHERE (descriptor, view) = (?, ?)", (descriptor, view))

    def has_old_vectors(self) -> bool:
        return bool(self.one("SELECT EXISTS (SELECT 1 FROM old_vectors)"))

    def old_vectors(self) -> tuple[list[str], np.ndarray]:
        rows = self.db.execute("SELECT * FROM old_vectors").fetchall()
        with self.distrust("a vector"):
            vectors = [np.frombuffer(self.checked(crc, data), "<f4") for _, crc, data in rows]
            return [os.fsdecode(row[0]) for row in rows], np.stack(vectors)

    def checked(self, crc: int, data: bytes) -> bytes:
        """SQLite checks its own structure, but not the contents of a row."""
        if not isinstance(data, bytes) or zlib.crc32(data) != crc:
            raise damaged(self.file, "an entry fails its checksum")
        return data

"""The distinct images in an index, the descriptors that it uses, and their descriptions."""

import json
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .database import Database

IS_PRESENT = "EXISTS (SELECT 1 FROM files WHERE files.image = descriptions.image AND state = 0)"


class Record(NamedTuple):
    """All that made an index's descriptions, and how they are stored and compared."""

    method: str | None  # The name that it was chosen by, if any.
    descriptor: str  # The class's name.
    version: str
    parameters: dict[str, Any]
    n_pixels: int | None  # The working size, which "auto" came to.
    metric: str
    dtype: str
    length: int
    revision: str | None = None  # That of a pretrained model.


def add(db: Database, digest: bytes | None, area: int | None) -> int:
    query = "INSERT INTO images VALUES (NULL, ?, ?, 0)"
    return db.execute(query, (digest, area)).lastrowid or 0


def adopt(db: Database, image: int, digest: bytes, area: int | None) -> bool:
    """Give an image its digest, and tell whether it had none."""
    query = "UPDATE images SET digest = ?, area = ? WHERE id = ? AND digest IS NULL"
    return db.execute(query, (digest, area, image)).rowcount > 0


def with_digest(db: Database, digest: bytes) -> list[int]:
    return db.column("SELECT id FROM images WHERE digest = ?", digest)


def digests(db: Database) -> dict[int, bytes | None]:
    return dict(db.execute("SELECT id, digest FROM images"))


def areas(db: Database, default: int) -> list[int]:
    """Return the area of each file that is present."""
    query = "SELECT coalesce(area, ?) FROM files JOIN images ON id = image WHERE state = 0"
    return db.column(query, default)


def stale(db: Database) -> set[int]:
    """Return the images that an earlier reader described, and may have misread."""
    return set(db.column("SELECT id FROM images WHERE is_stale"))


def drop_unnamed(db: Database, among: Iterable[int] | None) -> int:
    """Forget all of the images that no file has, among some or all. Return how many they were."""
    query = "SELECT id FROM images WHERE NOT EXISTS (SELECT 1 FROM files WHERE image = images.id)"
    if among is None:
        unnamed = db.execute(query).fetchall()
    else:
        unnamed = [[image] for image in among if db.one(f"{query} AND id = ?", image)]
    db.executemany("DELETE FROM images WHERE id = ?", unnamed)
    db.executemany("DELETE FROM features WHERE image = ?", unnamed)
    for descriptor in records(db):
        drop_descriptions(db, descriptor, (image for (image,) in unnamed))
    return len(unnamed)


def records(db: Database) -> dict[int, Record]:
    """Return the descriptor that searches use, then any that is being built to replace it."""
    found = {}
    with db.parsing("its descriptor"):
        for number, text in db.execute("SELECT * FROM descriptors ORDER BY id"):
            record = found[number] = Record(**json.loads(text))
            if record.dtype not in ("i1", "<f4") or not 0 < record.length < 2**24:
                raise ValueError("its values are of an unknown kind")
    return found


def add_record(db: Database, record: Record) -> int:
    query = "INSERT INTO descriptors VALUES (NULL, ?)"
    return db.execute(query, [json.dumps(record._asdict())]).lastrowid or 0


def drop_record(db: Database, descriptor: int) -> None:
    db.execute("DELETE FROM descriptors WHERE id = ?", [descriptor])
    for table in ("descriptions", "arrays"):
        db.execute(f"DELETE FROM {table} WHERE descriptor = ?", [descriptor])


def pack(description: np.ndarray) -> bytes:
    """Compress a description, which also gives it a checksum."""
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(description.tobytes()) + packer.flush()


def put_description(db: Database, descriptor: int, image: int, data: bytes) -> bool:
    """Store a packed description, and tell whether that changed anything."""
    db.execute("UPDATE images SET is_stale = 0 WHERE id = ? AND is_stale", [image])
    if is_new := data != _packed(db, descriptor, image):
        db.execute("REPLACE INTO descriptions VALUES (?, ?, ?)", (descriptor, image, data))
    return is_new


def drop_descriptions(db: Database, descriptor: int, images: Iterable[int]) -> None:
    query = "DELETE FROM descriptions WHERE descriptor = ? AND image = ?"
    db.executemany(query, ((descriptor, int(image)) for image in images))


def descriptions(
    db: Database, descriptor: int, record: Record, images: Iterable[int]
) -> np.ndarray:
    rows, n_bytes = [], np.dtype(record.dtype).itemsize * record.length
    with db.parsing("a description", can_be_repaired=True):
        for image in images:
            unpacker = zlib.decompressobj()
            data = unpacker.decompress(_packed(db, descriptor, int(image)), n_bytes + 1)
            if not unpacker.eof or len(data) != n_bytes:
                raise ValueError("it has the wrong length")
            rows.append(np.frombuffer(data, record.dtype))
    return np.stack(rows)


def described(db: Database, descriptor: int) -> set[int]:
    return set(db.column("SELECT image FROM descriptions WHERE descriptor = ?", descriptor))


def searchable(db: Database, descriptor: int, among: Iterable[int] | None = None) -> np.ndarray:
    """Return the images that are described and have a file that is present.

    All of them come in the order of their first names, and some in the order given.
    """
    if among is None:
        query = (
            "SELECT image FROM descriptions JOIN files USING (image) "
            "WHERE descriptor = ? AND state = 0 GROUP BY image ORDER BY min(name)"
        )
        return np.array(db.column(query, descriptor), np.int32)
    query = f"SELECT 1 FROM descriptions WHERE descriptor = ? AND image = ? AND {IS_PRESENT}"
    return np.array([image for image in among if db.one(query, descriptor, image)], np.int32)


def _packed(db: Database, descriptor: int, image: int) -> bytes:
    query = "SELECT data FROM descriptions WHERE descriptor = ? AND image = ?"
    return db.one(query, descriptor, image)

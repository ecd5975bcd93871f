"""The SQL for files, images, features, keypoints and the inverted file.

A *file* is a path in the folder, or an id in a store. Files with the same bytes share one *image*.
Each image has *features* for the descriptor in use, and *keypoints*, which suit any descriptor.
docs/index-format.md tells which table holds which.
"""

import json
import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._progress import progress
from ..duplicates import Fingerprint
from ..images import Stamp
from ..matching import N_WORDS, SEGMENT_IMAGES, Features, Segment, features_versions
from .database import Database
from .errors import DamagedDataError
from .schema import FORMAT_VERSION

KEY = re.compile("(?:(?P<digest>[0-9a-f]{32})|n(?P<image>[0-9]{1,18}))-[0-9a-f]{8}")
NAMES_A_QUERY = 500  # SQLite limits the number of parameters.
MAX_WAITING = 256  # So many images may wait outside any segment of the inverted file,
MAX_WAITING_IN_UPDATE = 4096  # and so many while an update is still running.
PAST_ANY_SERIAL = 2**62


def checksum(*parts: Any) -> int:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc


def check(crc: int, *parts: bytes) -> None:
    """SQLite checks its own structure, but not the contents of a row."""
    if checksum(*parts) != crc:
        raise ValueError("an entry fails its checksum")


# Files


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

    @property
    def is_searchable(self) -> bool:
        return self.image is not None and self.state == State.PRESENT


class FileFacts(NamedTuple):
    """What a hit tells of a searchable file."""

    image: int
    stamp: Stamp
    digest: bytes | None
    key: str
    size: tuple[int, int] | None


def file_entries(db: Database) -> dict[str, Entry]:
    with db.parsing("a name"):
        return {
            os.fsdecode(row[0]): Entry(Stamp(*row[1:4]), *row[4:])
            for row in db.execute("SELECT * FROM files")
        }


def put_file(db: Database, name: str, entry: Entry) -> None:
    row = os.fsencode(name), *entry.stamp, *entry[1:]
    db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def drop_file(db: Database, name: str) -> bool:
    """Forget a file and its attributes, and tell whether it was known."""
    put_attributes(db, name, {})
    return db.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)]).rowcount > 0


def image_named(db: Database, name: str) -> int | None:
    return db.one("SELECT image FROM files WHERE name = ?", os.fsencode(name))


def names_by_image(db: Database) -> tuple[np.ndarray, list[bytes]]:
    """Return the image of each searchable file, in order, and its name."""
    query = (
        "SELECT image, name FROM files INDEXED BY files_by_image "
        "WHERE image NOT NULL AND state = 0 ORDER BY image, name"
    )
    rows = db.execute(query).fetchall()
    with db.parsing("a name"):
        return np.array([row[0] for row in rows], np.int32), [row[1] + b"" for row in rows]


def facts_of(db: Database, names: list[str]) -> dict[str, FileFacts]:
    """Look up those of some files that are searchable."""
    found: dict[str, FileFacts] = {}
    for start in range(0, len(names), NAMES_A_QUERY):
        part = list(map(os.fsencode, names[start : start + NAMES_A_QUERY]))
        found |= _facts(db, f"name IN ({', '.join('?' * len(part))})", part)
    return found


def facts_by_key(db: Database, key: str) -> dict[str, FileFacts]:
    """Look up the searchable files that have the contents that a key stands for."""
    if not (parts := KEY.fullmatch(key)):
        return {}
    if parts["digest"]:
        return _facts(db, "digest = ?", [bytes.fromhex(parts["digest"])])
    return _facts(db, "id = ?", [int(parts["image"])])


def _facts(db: Database, condition: str, values: list[Any]) -> dict[str, FileFacts]:
    query = (  # A fingerprint starts with the width and the height.
        "SELECT name, id, size, mtime_ns, identity, digest, substr(fingerprint, 1, 8) FROM files "
        "JOIN images ON id = files.image LEFT JOIN features ON id = features.image "
        f"WHERE state = 0 AND {condition}"
    )
    found = {}
    with db.parsing("a name"):
        for name, image, *stamp, digest, sides in db.execute(query, values):
            contents = digest.hex() if digest else f"n{image}"  # Format 1 had no digests.
            key = f"{contents}-{zlib.crc32(name):08x}"
            size = struct.unpack("<II", sides) if sides and len(sides) == 8 else None
            found[os.fsdecode(name)] = FileFacts(image, Stamp(*stamp), digest, key, size)
    return found


def count_files(db: Database, record_id: int) -> dict[str, int]:
    """Count the files of each kind that `Status` has."""
    files, versions = "SELECT count(*) FROM files WHERE image NOT NULL", features_versions()
    usable = f"SELECT image FROM features WHERE version IN ({', '.join('?' * len(versions))})"
    lacking = f"SELECT image FROM descriptions WHERE descriptor = ? EXCEPT {usable} ORDER BY 1"
    return {
        "searchable": db.one(f"{files} AND state = 0"),
        "missing": db.one(f"{files} AND state = 1"),
        "unmatchable": db.one(
            f"{files} AND state = 0 AND image IN ({lacking})", record_id, *versions
        ),
    }


def files_without_features(db: Database, record_id: int) -> list[str]:
    query = (
        "SELECT name FROM files WHERE state = 0 AND image IN (SELECT id FROM images EXCEPT "
        "SELECT image FROM descriptions WHERE descriptor = ? ORDER BY 1)"
    )
    with db.parsing("a name"):
        return sorted(map(os.fsdecode, db.column(query, record_id)))


def put_attributes(db: Database, name: str, attributes: dict[str, Any]) -> None:
    """Keep a store's attributes for an id, or the camera data of a folder's file."""
    if attributes:
        row = os.fsencode(name), json.dumps(attributes)
        db.execute("REPLACE INTO attributes VALUES (?, ?)", row)
    else:
        db.execute("DELETE FROM attributes WHERE name = ?", [os.fsencode(name)])


def each_attributes(db: Database) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of each file that has attributes, with those."""
    with db.parsing("an attribute"):
        for name, text in db.execute("SELECT * FROM attributes"):
            yield os.fsdecode(name), dict(json.loads(text))


# Images


def add_image(db: Database, digest: bytes | None, area: int | None) -> int:
    return db.execute("INSERT INTO images VALUES (NULL, ?, ?, 0)", (digest, area)).lastrowid or 0


def fill_in_digest(db: Database, image: int, digest: bytes, area: int | None) -> bool:
    """Give an image its digest, and tell whether it had none, as in format 1."""
    query = "UPDATE images SET digest = ?, area = ? WHERE id = ? AND digest IS NULL"
    return db.execute(query, (digest, area, image)).rowcount > 0


def images_with_digest(db: Database, digest: bytes) -> list[int]:
    return db.column("SELECT id FROM images WHERE digest = ?", digest)


def image_digests(db: Database) -> dict[int, bytes | None]:
    return dict(db.execute("SELECT id, digest FROM images"))


def file_areas(db: Database, default: int) -> list[int]:
    """Return the number of pixels of each searchable file."""
    query = "SELECT coalesce(area, ?) FROM files JOIN images ON id = image WHERE state = 0"
    return db.column(query, default)


def stale_images(db: Database) -> set[int]:
    """Return the images that an earlier reader decoded, and may have misread."""
    return set(db.column("SELECT id FROM images WHERE is_stale"))


def mark_misread(db: Database, image: int, area: int) -> None:
    """Have an image read again. Its keypoints go, and the inverted file is made without them."""
    db.execute("UPDATE images SET is_stale = 1, area = ? WHERE id = ?", (area, image))
    db.execute("DELETE FROM features WHERE image = ?", [image])
    drop_segments(db)


def searchable_images(
    db: Database, record_id: int, among: Iterable[int] | None = None
) -> np.ndarray:
    """Return the images that have features, and a file that is present.

    All of them come in the order of their first names, and some in the order given.
    """
    if among is None:
        query = (
            "SELECT image FROM descriptions JOIN files USING (image) "
            "WHERE descriptor = ? AND state = 0 GROUP BY image ORDER BY min(name)"
        )
        return np.array(db.column(query, record_id), np.int32)
    query = (
        "SELECT 1 FROM descriptions WHERE descriptor = ? AND image = ? AND "
        "EXISTS (SELECT 1 FROM files WHERE files.image = descriptions.image AND state = 0)"
    )
    return np.array([image for image in among if db.one(query, record_id, image)], np.int32)


def drop_unnamed_images(db: Database, among: Iterable[int] | None) -> int:
    """Forget the images that no file has, among some or all. Return how many they were."""
    query = "SELECT id FROM images WHERE NOT EXISTS (SELECT 1 FROM files WHERE image = images.id)"
    if among is None:
        unnamed = db.execute(query).fetchall()
    else:
        unnamed = [[image] for image in among if db.one(f"{query} AND id = ?", image)]
    db.executemany("DELETE FROM images WHERE id = ?", unnamed)
    db.executemany("DELETE FROM features WHERE image = ?", unnamed)
    for record_id in records(db):
        drop_features(db, record_id, (image for (image,) in unnamed))
    return len(unnamed)


# Descriptors and their features


class Record(NamedTuple):
    """The pipeline that an index keeps. `method` turns it into estimators and back."""

    method: str | None  # The name that it was chosen by, if any.
    descriptor: str  # The class's name.
    version: str
    parameters: dict[str, Any]
    n_pixels: int | None  # The working size, which "auto" came to.
    metric: str
    dtype: str  # That of the stored features.
    length: int
    revision: str | None = None  # That of a pretrained model.
    # Each ranker's class and parameters, the innermost first. None leaves the choice to the index.
    rankers: list[list[Any]] | None = None
    fit: str | None = None  # The digest of a fit that is kept as it was given.

    def as_dict(self) -> dict[str, Any]:
        """Leave out the fields of format 4 where they say nothing."""
        unused = [name for name in ("rankers", "fit") if getattr(self, name) is None]
        return {name: value for name, value in self._asdict().items() if name not in unused}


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
    if record.rankers or record.fit:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    query = "INSERT INTO descriptors VALUES (NULL, ?)"
    return db.execute(query, [json.dumps(record.as_dict())]).lastrowid or 0


def drop_record(db: Database, record_id: int) -> None:
    db.execute("DELETE FROM descriptors WHERE id = ?", [record_id])
    for table in ("descriptions", "arrays"):
        db.execute(f"DELETE FROM {table} WHERE descriptor = ?", [record_id])


def pack(features: np.ndarray) -> bytes:
    """Compress an image's features, which also gives them a checksum."""
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(features.tobytes()) + packer.flush()


def put_features(db: Database, record_id: int, image: int, packed: bytes) -> bool:
    """Store an image's features, and tell whether that changed anything."""
    db.execute("UPDATE images SET is_stale = 0 WHERE id = ? AND is_stale", [image])
    if is_new := packed != _packed_features(db, record_id, image):
        db.execute("REPLACE INTO descriptions VALUES (?, ?, ?)", (record_id, image, packed))
    return is_new


def copy_features(db: Database, source: int, target: int) -> None:
    query = "INSERT INTO descriptions SELECT ?, image, data FROM descriptions WHERE descriptor = ?"
    db.execute(query, (target, source))


def drop_features(db: Database, record_id: int, images: Iterable[int]) -> None:
    query = "DELETE FROM descriptions WHERE descriptor = ? AND image = ?"
    db.executemany(query, ((record_id, int(image)) for image in images))


def read_features(
    db: Database, record_id: int, record: Record, images: Iterable[int]
) -> np.ndarray:
    """Return a row of features for each of some images."""
    rows, n_bytes = [], np.dtype(record.dtype).itemsize * record.length
    with db.parsing("an image's features", can_be_repaired=True):
        for image in images:
            unpacker = zlib.decompressobj()
            data = unpacker.decompress(_packed_features(db, record_id, int(image)), n_bytes + 1)
            if not unpacker.eof or len(data) != n_bytes:
                raise ValueError("they have the wrong length")
            rows.append(np.frombuffer(data, record.dtype))
    return np.stack(rows)


def images_with_features(db: Database, record_id: int) -> set[int]:
    return set(db.column("SELECT image FROM descriptions WHERE descriptor = ?", record_id))


def drop_damaged_features(db: Database, record_id: int, record: Record) -> None:
    for image in images_with_features(db, record_id):
        try:
            read_features(db, record_id, record, [image])
        except DamagedDataError:
            drop_features(db, record_id, [image])


def _packed_features(db: Database, record_id: int, image: int) -> bytes:
    query = "SELECT data FROM descriptions WHERE descriptor = ? AND image = ?"
    return db.one(query, record_id, image)


# Keypoints, with the thumbnail and the fingerprint that are stored beside them


def put_keypoints(db: Database, image: int, fingerprint: bytes, data: bytes, version: str) -> None:
    """An image keeps its place in the inverted file only if its keypoints are of the same kind."""
    if db.one("SELECT version FROM features WHERE image = ?", image) not in features_versions():
        db.execute("DELETE FROM features WHERE image = ?", [image])
    query = (
        "INSERT INTO features VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (image) DO UPDATE SET "
        "version = excluded.version, crc = excluded.crc, fingerprint = excluded.fingerprint, "
        "data = excluded.data"
    )
    db.execute(query, (image, version, checksum(fingerprint, data), fingerprint, data))


def read_keypoints(db: Database, image: int) -> Features | None:
    """Return None if an image has none yet, and raise an error if they are damaged."""
    with db.parsing("an image's keypoints", can_be_repaired=True):
        row = _keypoints_row(db, image)
        return None if row is None else Features.from_bytes(row[1])


def intact_keypoints(db: Database, image: int) -> Features | None:
    with suppress(DamagedDataError):
        return read_keypoints(db, image)
    return None


def intact_fingerprint(db: Database, image: int) -> Fingerprint | None:
    with suppress(DamagedDataError), db.parsing("a fingerprint", can_be_repaired=True):
        row = _keypoints_row(db, image)
        return None if row is None else Fingerprint.from_bytes(row[0])
    return None


def images_with_keypoints(db: Database) -> set[int]:
    """Return the images whose keypoints are of today's version."""
    return set(db.column("SELECT image FROM features WHERE version = ?", features_versions()[0]))


def drop_damaged_keypoints(db: Database) -> None:
    for image in db.column("SELECT image FROM features"):
        try:
            read_keypoints(db, image)
        except DamagedDataError:
            db.execute("DELETE FROM features WHERE image = ?", [image])


def _keypoints_row(db: Database, image: int) -> tuple[bytes, bytes] | None:
    query = "SELECT version, crc, fingerprint, data FROM features WHERE image = ?"
    row = db.execute(query, [image]).fetchone()
    if row is None or row[0] not in features_versions():
        return None
    check(*row[1:])
    return row[2:]


# The inverted file is kept in segments, which are written once and merged as they add up. A segment
# covers the keypoints whose serial numbers run from past `previous` to `last`, and a search inverts
# any later ones in memory. The postings of images that have left stay, unused, until a merge.


def extend_segments(db: Database, is_final: bool = True) -> None:
    """Put the waiting images in a segment, if they are many."""
    segments = db.execute("SELECT previous, n_images FROM segments ORDER BY last").fetchall()
    previous = db.one("SELECT coalesce(max(last), 0) FROM segments")
    n_images = len(_serials_past(db, previous))
    if n_images <= (MAX_WAITING if is_final else MAX_WAITING_IN_UPDATE):
        return
    # Each merge nearly doubles a segment, so an image is rewritten only a few times.
    while segments and segments[-1][1] <= min(1.5 * n_images, SEGMENT_IMAGES - n_images):
        previous, n_merged = segments.pop()
        n_images += n_merged
    db.execute("DELETE FROM segments WHERE last > ?", [previous])
    serials = _serials_past(db, previous)
    for start in range(0, len(serials), SEGMENT_IMAGES):
        last = serials[start : start + SEGMENT_IMAGES][-1]
        (starts, postings), images = _invert(db, previous, last, "Sorting keypoints")
        directory = zlib.compress(np.concatenate([np.diff(starts), images]).astype("<u4").data, 1)
        postings = postings.astype("<u8", copy=False)
        row = last, previous, len(images), checksum(directory, postings), directory, postings.nbytes
        db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, zeroblob(?))", row)
        with db.connection.blobopen("segments", "postings", last) as blob:
            blob.write(postings.data.cast("B") if len(postings) else b"")
        previous = last


def drop_segments(db: Database) -> None:
    db.execute("DELETE FROM segments")


def segments_are_mostly_unused(db: Database) -> bool:
    n_in_segments = db.one("SELECT total(n_images) FROM segments")
    return n_in_segments > 1.5 * db.one("SELECT count(*) FROM features")


def read_segments(db: Database) -> list[tuple[Segment, np.ndarray]]:
    """Return each segment, stored or waiting, with the ids of its images."""
    found, reached = [], 0
    query = "SELECT last, previous, crc, directory FROM segments ORDER BY last"
    with db.parsing("its inverted file", can_be_repaired=True):
        for last, previous, crc, directory in db.execute(query).fetchall():
            kind = db.one("SELECT typeof(postings) FROM segments WHERE last = ?", last)
            if previous != reached or kind != "blob":
                raise ValueError("a segment is missing")
            with db.connection.blobopen("segments", "postings", last, readonly=True) as blob:
                data = blob.read()
            check(crc, directory, data)
            unpacked = zlib.decompressobj().decompress(directory, 4 * (N_WORDS + SEGMENT_IMAGES))
            lengths, images = np.split(np.frombuffer(unpacked, "<u4").astype(int), [N_WORDS])
            segment = Segment(np.append(0, lengths.cumsum()), np.frombuffer(data, "<u8"))
            # The compiled loop does not check bounds.
            if len(lengths) != N_WORDS or segment.starts[-1] != len(segment.postings):
                raise ValueError("a segment has the wrong length")
            found.append((segment, images))
            reached = last
    if waiting := _serials_past(db, reached):
        ends = [reached, *waiting[SEGMENT_IMAGES - 1 : -1 : SEGMENT_IMAGES], PAST_ANY_SERIAL]
        found += [_invert(db, *pair) for pair in pairwise(ends)]
    return found


def _serials_past(db: Database, previous: int) -> list[int]:
    return db.column("SELECT serial FROM features WHERE serial > ? ORDER BY serial", previous)


def _invert(db: Database, previous: int, last: int, title: str = "") -> tuple[Segment, np.ndarray]:
    query = "SELECT image FROM features WHERE serial > ? AND serial <= ? ORDER BY serial"
    images: list[int] = []

    def each_intact() -> Iterator[Features]:
        for image in progress(title, db.column(query, previous, last)):
            if keypoints := intact_keypoints(db, image):
                images.append(image)
                yield keypoints

    return Segment.of(each_intact()), np.array(images, int)

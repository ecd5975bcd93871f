"""What matching and the search for duplicates keep of each image. It is the same for any method."""

from collections.abc import Iterator
from contextlib import suppress

from ...duplicates import Fingerprint
from ...matching import Features, features_versions
from .._errors import DamagedDataError
from .database import Database, check, checksum


def put(db: Database, image: int, fingerprint: bytes, data: bytes, version: str) -> None:
    """An image keeps its place in the inverted file only if its keypoints are of the same kind."""
    if db.one("SELECT version FROM features WHERE image = ?", image) not in features_versions():
        drop(db, image)
    query = (
        "INSERT INTO features VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (image) DO UPDATE SET "
        "version = excluded.version, crc = excluded.crc, fingerprint = excluded.fingerprint, "
        "data = excluded.data"
    )
    db.execute(query, (image, version, checksum(fingerprint, data), fingerprint, data))


def drop(db: Database, image: int) -> None:
    db.execute("DELETE FROM features WHERE image = ?", [image])


def get(db: Database, image: int) -> tuple[Features, Fingerprint] | None:
    query = "SELECT version, crc, fingerprint, data FROM features WHERE image = ?"
    row = db.execute(query, [image]).fetchone()
    if row is None or row[0] not in features_versions():
        return None
    with db.parsing("an image's keypoints", can_be_repaired=True):
        check(*row[1:])
        return Features.from_bytes(row[3]), Fingerprint.from_bytes(row[2])


def intact(db: Database, image: int) -> tuple[Features, Fingerprint] | None:
    with suppress(DamagedDataError):
        return get(db, image)
    return None


def up_to_date(db: Database) -> set[int]:
    return set(db.column("SELECT image FROM features WHERE version = ?", features_versions()[0]))


def between(db: Database, previous: int, last: int) -> Iterator[tuple[int, Features]]:
    """Yield the images whose serial numbers are past one and up to another."""
    query = "SELECT image FROM features WHERE serial > ? AND serial <= ? ORDER BY serial"
    for image in db.column(query, previous, last):
        if found := intact(db, image):
            yield image, found[0]


def drop_damaged(db: Database) -> None:
    for image in db.column("SELECT image FROM features"):
        try:
            get(db, image)
        except DamagedDataError:
            drop(db, image)

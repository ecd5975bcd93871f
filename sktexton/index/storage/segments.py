"""The inverted file, in segments that are written once and merged as they add up.

A segment covers the features whose serial numbers run from past ``previous`` to ``last``. A search
inverts any later ones in memory. The postings of images that have left stay, unused, until a merge.
"""

import zlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...matching import N_WORDS, SEGMENT_IMAGES, Features, Segment
from . import features
from .database import Database, check, checksum

MAX_WAITING = 256  # So many images may wait outside any segment,
MAX_WAITING_IN_UPDATE = 4096  # and so many while an update is still running.
END = 2**62  # Past any serial number.


def extend(db: Database, is_final: bool = True) -> None:
    """Put the waiting images in a segment, if they are many."""
    segments = db.execute("SELECT previous, n_images FROM segments ORDER BY last").fetchall()
    query = "SELECT serial FROM features WHERE serial > ? ORDER BY serial"
    previous = _last(db)
    n_images = len(db.column(query, previous))
    if n_images <= (MAX_WAITING if is_final else MAX_WAITING_IN_UPDATE):
        return
    # Each merge nearly doubles a segment, so an image is rewritten only a few times.
    while segments and segments[-1][1] <= min(1.5 * n_images, SEGMENT_IMAGES - n_images):
        previous, n_merged = segments.pop()
        n_images += n_merged
    db.execute("DELETE FROM segments WHERE last > ?", [previous])
    serials = db.column(query, previous)
    for start in range(0, len(serials), SEGMENT_IMAGES):
        last = serials[start : start + SEGMENT_IMAGES][-1]
        (starts, postings), images = _invert(db, previous, last)
        directory = zlib.compress(np.concatenate([np.diff(starts), images]).astype("<u4").data, 1)
        postings = postings.astype("<u8", copy=False)
        row = last, previous, len(images), checksum(directory, postings), directory, postings.nbytes
        db.execute("INSERT INTO segments VALUES (?, ?, ?, ?, ?, zeroblob(?))", row)
        with db.connection.blobopen("segments", "postings", last) as blob:
            blob.write(postings.data.cast("B") if len(postings) else b"")
        previous = last


def drop_if_mostly_unused(db: Database) -> None:
    n_in_segments = db.one("SELECT total(n_images) FROM segments")
    if n_in_segments > 1.5 * db.one("SELECT count(*) FROM features"):
        drop_all(db)


def drop_all(db: Database) -> None:
    db.execute("DELETE FROM segments")


def load(db: Database) -> list[tuple[Segment, np.ndarray]]:
    """Return each stored segment, with the ids of its images."""
    found, reached = [], 0
    query = "SELECT last, previous, crc, directory FROM segments ORDER BY last"
    with db.parsing("its inverted file", can_be_repaired=True):
        for last, previous, crc, directory in db.execute(query).fetchall():
            if previous != reached or db.one(
                "SELECT typeof(postings) != 'blob' FROM segments WHERE last = ?", last
            ):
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
    return found + _invert_from(db, reached)


def _invert_from(db: Database, previous: int) -> list[tuple[Segment, np.ndarray]]:
    """Invert in memory all the features past a serial number."""
    serials = db.column("SELECT serial FROM features WHERE serial > ? ORDER BY serial", previous)
    ends = [previous, *serials[SEGMENT_IMAGES - 1 : -1 : SEGMENT_IMAGES], END]
    return [_invert(db, *pair) for pair in pairwise(ends)] if serials else []


def _invert(db: Database, previous: int, last: int) -> tuple[Segment, np.ndarray]:
    images: list[int] = []

    def each() -> Iterator[Features]:
        for image, found in features.between(db, previous, last):
            images.append(image)
            yield found

    return Segment.of(each()), np.array(images, int)


def _last(db: Database) -> int:
    return db.one("SELECT coalesce(max(last), 0) FROM segments")

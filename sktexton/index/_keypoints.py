"""The keypoints in an index, and their inverted file.

New keypoints wait in ``unfiled``, and a search inverts those in memory. Once there are many, their
segments of ``postings`` are written afresh. Postings of dropped images stay until then, unused.
"""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..matching import N_WORDS, POSTING, SEGMENT_IMAGES, Features, Segment, in_segments
from ._store import Store

MOST_UNFILED = 500


def put_keypoints(store: Store, image: int, data: bytes) -> None:
    store.db.execute("REPLACE INTO keypoints VALUES (?, ?, ?)", (image, zlib.crc32(data), data))
    store.db.execute("REPLACE INTO unfiled VALUES (?)", [image])
    store.db.execute("UPDATE images SET has_keypoints = 1 WHERE id = ?", [image])


def features_where(store: Store, condition: str, *values: int) -> Iterator[tuple[int, Features]]:
    query = f"SELECT image, crc, data FROM keypoints WHERE {condition}"
    for image, crc, data in store.db.execute(query, values):
        with store.distrust("an image's keypoints"):
            features = Features.from_bytes(store.checked(crc, data))
        yield image, features


def file_keypoints(store: Store, is_final: bool) -> None:
    """Rewrite the segments that have too many unfiled images, and commit each."""
    query = f"SELECT image / {SEGMENT_IMAGES}, count(*) FROM unfiled GROUP BY 1"
    for number, n_unfiled in store.db.execute(query).fetchall():
        # While many more are to come, a segment is rewritten only a few times.
        if n_unfiled > (MOST_UNFILED if is_final else SEGMENT_IMAGES // 4):
            ends = number * SEGMENT_IMAGES, (number + 1) * SEGMENT_IMAGES - 1
            starts, postings = Segment.of(features_where(store, "image BETWEEN ? AND ?", *ends))
            first = number * N_WORDS
            store.db.execute(
                "DELETE FROM postings WHERE word BETWEEN ? AND ?", (first, first + N_WORDS - 1)
            )
            rows = (
                (first + word, postings[starts[word] : starts[word + 1]].tobytes())
                for word in np.flatnonzero(np.diff(starts)).tolist()
            )
            store.db.executemany("INSERT INTO postings VALUES (?, ?)", rows)
            store.db.execute("DELETE FROM unfiled WHERE image BETWEEN ? AND ?", ends)
            store.commit(stay=True)


def unfiled_segments(store: Store) -> dict[int, Segment]:
    return in_segments(dict(features_where(store, "image IN unfiled")))


class StoredKeypoints:
    """The keypoints of some images, a sorted array of ids, as `matches_first` asks for them."""

    def __init__(self, store: Store, images: np.ndarray, unfiled: dict[int, Segment]) -> None:
        self.store, self.images, self.unfiled, self.n_images = store, images, unfiled, len(images)
        self._segments = range(int(images[-1]) // SEGMENT_IMAGES + 1)

    def __contains__(self, image: int) -> bool:
        row = int(self.images.searchsorted(np.int32(image)))
        return row < self.n_images and self.images[row] == image

    def features(self, image: int) -> Features | None:
        return dict(features_where(self.store, "image = ?", image)).get(image)

    def with_digest(self, digest: bytes) -> list[int]:
        return self.store.images_with(digest)

    def lengths(self, words: np.ndarray) -> np.ndarray:
        lengths = np.zeros(len(words), int)
        for number in self._segments:
            if rows := self._select(f"length(data) / {POSTING.itemsize}", number, words):
                positions, counts = zip(*rows, strict=True)
                lengths[list(positions)] += counts
        return sum((segment.lengths(words) for segment in self.unfiled.values()), lengths)

    def look_up(self, words: np.ndarray) -> Iterator[tuple[int, Segment]]:
        for number in self._segments:
            if rows := self._select("data", number, words):
                positions, lists = zip(*rows, strict=True)
                lengths = np.zeros(len(words) + 1, int)
                with self.store.distrust("its inverted file"):
                    lengths[1:][list(positions)] = [len(data) // POSTING.itemsize for data in lists]
                    postings = np.frombuffer(b"".join(lists), POSTING)
                yield number, Segment(lengths.cumsum(), postings)
        for number, segment in self.unfiled.items():
            yield number, segment.look_up(words)

    def _select(self, column: str, segment: int, words: np.ndarray) -> list[tuple[int, Any]]:
        """Return the position of each word that has postings, with a column of its row."""
        query = f"SELECT key, {column} FROM json_each(?) CROSS JOIN postings ON word = value"
        keys = json.dumps((segment * N_WORDS + words).tolist())
        return self.store.db.execute(query, [keys]).fetchall()

"""The arrays of one view of the collection. All of them can be made again from the descriptions."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

from .database import Database, check, checksum

BLOCK_IMAGES = 256  # Rows are stored in blocks of ids, so that one more image rewrites little.
N_NEIGHBORS = 30  # Of each image in the stored graph: all that `GraphReRanker` uses.
COLOR, PATTERN = "color", "pattern"  # The views.


@dataclass
class Summary:
    """What a writer must know of a view without reading its rows."""

    width: int
    n_rows: int
    n_fitted: int  # The rows that there were when its adaptation was fitted.
    n_changes: int = 0  # Those that have come or gone since.
    has_graph: bool = False
    n_unlinked: int = 0  # Those that have come or gone since the graph was updated.


class Rows(NamedTuple):
    """Images by their ids, in order. A neighbour is an id too, or -1 in a row that has none yet."""

    images: np.ndarray
    vectors: np.ndarray
    neighbors: np.ndarray
    distances: np.ndarray

    @classmethod
    def unlinked(cls, images: np.ndarray, vectors: np.ndarray, has_graph: bool) -> Self:
        shape = len(images), N_NEIGHBORS * has_graph
        return cls(images, vectors, np.full(shape, -1, np.int32), np.zeros(shape, np.float32))

    def positions(self, images: np.ndarray) -> np.ndarray:
        """Return the row of each id, or -1."""
        rows = np.full(int(self.images.max(initial=0)) + 2, -1, np.int32)
        rows[self.images] = np.arange(len(self.images))
        return rows.take(images, mode="clip")


class Arrays:
    def __init__(self, db: Database, descriptor: int, view: str) -> None:
        self.db, self._key = db, (descriptor, view)
        vector_type = "<f4" if view == COLOR else "<f2"
        self._types = Rows("<i4", vector_type, "<i4", "<f4")._asdict()  # type: ignore[arg-type]

    def summary(self) -> Summary:
        with self._parsing():
            values = json.loads(self._read("summary"))
            return Summary(**{name: int(value) for name, value in values.items()})  # type: ignore[arg-type]

    def put_summary(self, summary: Summary) -> None:
        self._write("summary", 0, json.dumps(asdict(summary)).encode())

    def learned(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        with self._parsing():  # Compiled loops do not check bounds, so every shape is checked.
            return np.frombuffer(self._read(name), "<f4").reshape(shape)

    def put_learned(self, name: str, values: np.ndarray) -> None:
        self._write(name, 0, values.astype("<f4").tobytes())

    def rows(self, summary: Summary, block: int | None = None) -> Rows:
        """Read all the rows, or those of one block."""
        with self._parsing():
            images, vectors, neighbors, distances = (
                np.frombuffer(self._read(part, block), dtype) for part, dtype in self._types.items()
            )
            if block is None and len(images) != summary.n_rows:
                raise ValueError("some are missing")
            if len(images) and (images[0] < 1 or np.any(np.diff(images) < 1)):
                raise ValueError("they are out of order")
            vectors = vectors.reshape(len(images), summary.width).astype(np.float32, copy=False)
            graph_shape = len(images), N_NEIGHBORS if summary.has_graph else 0
            neighbors, distances = neighbors.reshape(graph_shape), distances.reshape(graph_shape)
            return Rows(images, vectors, neighbors, distances)

    def put_rows(
        self, rows: Rows, changed: np.ndarray, parts: tuple[str, ...] = Rows._fields
    ) -> None:
        """Write the blocks that some ids fall in. ``rows`` must have the whole of each."""
        for block in np.unique(changed // BLOCK_IMAGES).tolist():
            ends = np.searchsorted(rows.images, BLOCK_IMAGES * np.array([block, block + 1]))
            for part in parts:
                values = getattr(rows, part)[slice(*ends)]
                self._write(part, block, values.astype(self._types[part]).tobytes())

    def drop(self) -> None:
        self.db.execute("DELETE FROM arrays WHERE (descriptor, view) = (?, ?)", self._key)

    def _parsing(self) -> AbstractContextManager[None]:
        return self.db.parsing("its vectors", can_be_repaired=True)

    def _read(self, part: str, block: int | None = None) -> bytearray:
        """Return the blocks of one part, joined. This is most of the time of a first search."""
        query = (
            "SELECT crc, data FROM arrays WHERE (descriptor, view, part) = (?, ?, ?) "
            "AND block BETWEEN ? AND ? ORDER BY block"
        )
        joined, ends = bytearray(), (0, 2**31) if block is None else (block, block)
        for crc, data in self.db.execute(query, (*self._key, part, *ends)):
            check(crc, data)
            joined += data
        return joined

    def _write(self, part: str, block: int, data: bytes) -> None:
        row = *self._key, part, block
        if data:
            query = "REPLACE INTO arrays VALUES (?, ?, ?, ?, ?, ?)"
            self.db.execute(query, (*row, checksum(data), data))
        else:
            query = "DELETE FROM arrays WHERE (descriptor, view, part, block) = (?, ?, ?, ?)"
            self.db.execute(query, row)

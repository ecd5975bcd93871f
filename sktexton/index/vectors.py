"""The second stage of an index: the fit, the vectors that it gives, and their neighbour graph.

All of it follows from the stored features, so no image file is read here. Rows are stored in
blocks, and a few changes touch only their own blocks, so they cost the same at any size.
"""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from .._progress import progress
from ..descriptors import ImageTransformer
from ..retrieval import Retriever, without_self
from . import storage
from .database import Database
from .errors import DamagedDataError, IndexFileError
from .method import COLOR, N_NEIGHBORS, Fit, Method, arrays_of_fit, digest_of_fit

BLOCK_IMAGES = 256
BATCH_SIZE = 512
KEPT = "kept"  # A user's fit is stored under this name, apart from all that can be made again.
DRIFT = 0.02  # The share of the collection that may come or go before the fit is redone.
# While files are still being read, a rough fit on at most so many images has to do. It is redone at
# each fourfold growth, until there are that many.
ROUGH_IMAGES, ROUGH_GROWTH = 250, 4
# So many rows may come or go before the stored graph is updated. Until then, each reader does it.
MAX_UNLINKED = 32


@dataclass
class Summary:
    """What a writer must know of a vector space without reading its rows."""

    width: int
    n_rows: int
    n_fitted: int  # The rows that there were when it was fitted.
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
    """The stored arrays of one vector space of one record."""

    def __init__(self, db: Database, record_id: int, space: str) -> None:
        self.db, self.record_id, self.space = db, record_id, space
        vector_type = "<f4" if space == COLOR else "<f2"
        self._types = dict(zip(Rows._fields, ["<i4", vector_type, "<i4", "<f4"], strict=True))

    def summary(self) -> Summary:
        with self.parsing():
            stored = json.loads(self._read("summary").tobytes())
            values: Any = {name: int(value) for name, value in stored.items()}
            return Summary(**values)

    def put_summary(self, summary: Summary) -> None:
        self._write("summary", 0, json.dumps(asdict(summary)).encode())

    def fit(self) -> Fit:
        """Read the arrays of the fit. Format 3 did not keep their shapes, so those are flat."""
        query = "SELECT DISTINCT part FROM arrays WHERE (descriptor, view) = (?, ?)"
        with self.parsing():
            names = set(self.db.column(query, self.record_id, self.space))
            shapes = json.loads(self._read("shapes").tobytes() or "{}")
            return {
                name: np.frombuffer(self._read(name), "<f4").reshape(shapes.get(name, -1))
                for name in (names | shapes.keys()) - {"summary", "shapes", *Rows._fields}
            }

    def put_fit(self, fit: Fit) -> None:
        for name, values in fit.items():
            self._write(name, 0, values.astype("<f4").tobytes())
        self._write("shapes", 0, json.dumps({name: fit[name].shape for name in fit}).encode())

    def rows(self, summary: Summary, block: int | None = None) -> Rows:
        """Read all the rows, or those of one block."""
        with self.parsing():  # Compiled loops do not check bounds, so every shape is checked.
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
        for block in _blocks_of(changed):
            ends = np.searchsorted(rows.images, BLOCK_IMAGES * np.array([block, block + 1]))
            for part in parts:
                values = getattr(rows, part)[slice(*ends)]
                self._write(part, block, values.astype(self._types[part]).tobytes())

    def drop(self) -> None:
        query = "DELETE FROM arrays WHERE (descriptor, view) = (?, ?)"
        self.db.execute(query, (self.record_id, self.space))

    def parsing(self) -> AbstractContextManager[None]:
        return self.db.parsing("its vectors", can_be_repaired=True)

    def _read(self, part: str, block: int | None = None) -> np.ndarray:
        """Return the bytes of one part's blocks. This is most of the time of a first search."""
        rows = "FROM arrays WHERE (descriptor, view, part) = (?, ?, ?) AND block BETWEEN ? AND ?"
        keys = self.record_id, self.space, part, *((0, 2**31) if block is None else (block, block))
        n_bytes = int(self.db.one(f"SELECT total(length(data)) {rows}", *keys))
        joined, end = np.empty(n_bytes, np.uint8), 0  # Growing it would take four times as long.
        for crc, data in self.db.execute(f"SELECT crc, data {rows} ORDER BY block", keys):
            storage.check(crc, data)
            start, end = end, end + len(data)
            joined.data[start:end] = data
        return joined

    def _write(self, part: str, block: int, data: bytes) -> None:
        row = self.record_id, self.space, part, block
        if data:
            query = "REPLACE INTO arrays VALUES (?, ?, ?, ?, ?, ?)"
            self.db.execute(query, (*row, storage.checksum(data), data))
        else:
            query = "DELETE FROM arrays WHERE (descriptor, view, part, block) = (?, ?, ?, ?)"
            self.db.execute(query, row)


def fitted_descriptor(arrays: Arrays, method: Method) -> ImageTransformer:
    """Return the descriptor that maps features into a stored vector space."""
    descriptor, is_kept = method.new_descriptor(arrays.space), method.keeps_fit(arrays.space)
    fit = kept_fit(arrays.db, arrays.record_id, method) if is_kept else arrays.fit()
    with arrays.parsing():
        descriptor.set_fit(fit)
    return descriptor


def kept_fit(db: Database, record_id: int, method: Method) -> Fit:
    """Return the user's fit. Unlike the rest, it cannot be made again from the features."""
    if method.given_fit is not None:
        return method.given_fit
    try:
        fit, record = Arrays(db, record_id, KEPT).fit(), method.record
        if digest_of_fit(record.n_pixels, record.revision, fit) == record.fit:
            return fit
    except DamagedDataError:
        pass
    raise IndexFileError(
        f"The fit that the index {str(db.file)!r} was given is damaged. Pass the fitted estimator "
        "again as `method=`, or give a folder another method."
    )


def converted_features(
    arrays: Arrays, method: Method, images: np.ndarray, convert: Callable[[np.ndarray], Any]
) -> np.ndarray:
    """Convert stored features a batch at a time, since an update takes the most memory here."""
    for batch in _batches(len(images), BATCH_SIZE, "Reading features"):
        features = storage.read_features(arrays.db, arrays.record_id, method.record, images[batch])
        rows = convert(features)
        if batch.start == 0:
            gathered = np.empty((len(images), rows.shape[1]), rows.dtype)
        gathered[batch] = rows
    return gathered


def refit(arrays: Arrays, method: Method, n_jobs: int | None, is_final: bool) -> None:
    """Replace all that is stored of a space. It is fitted as a pipeline is on the sorted files."""
    by_name = storage.searchable_images(arrays.db, arrays.record_id)
    if not len(by_name):
        arrays.drop()
        return arrays.put_summary(Summary(0, 0, 0))
    descriptor = method.new_descriptor(arrays.space)
    is_learned = method.has_second_stage and not method.keeps_fit(arrays.space)
    if is_learned:
        among = by_name if is_final else by_name[:: math.ceil(len(by_name) / ROUGH_IMAGES)]
        sample = among[descriptor.positions_to_fit(len(among))]
        descriptor.fit_on_features(converted_features(arrays, method, sample, np.asarray))
    fit = arrays_of_fit(descriptor) if is_learned else {}
    arrays.drop()
    arrays.put_fit(fit)
    # The fit is read back, so that stored images and later queries go through the same numbers.
    images = np.sort(by_name)
    vectors = _vectors_of(arrays, method, fitted_descriptor(arrays, method), images)
    has_graph = is_final and method.stores_graph(arrays.space, len(images))
    rows = Rows.unlinked(images, vectors, has_graph)
    if has_graph:
        link(rows, method.retriever(n_jobs))
    arrays.put_rows(rows, images)
    # When a rough fit is made depends on the machine's speed, so it must never be the last one.
    n_rows, n_changes = len(images), 0 if is_final else len(images)
    arrays.put_summary(Summary(rows.vectors.shape[1], n_rows, n_rows, n_changes, has_graph))


def follow_changes(
    arrays: Arrays,
    method: Method,
    wanted: np.ndarray,
    unwanted: np.ndarray,
    n_jobs: int | None,
    is_final: bool,
    max_unlinked: int = MAX_UNLINKED,
) -> None:
    """Add the wanted images that a space lacks, and drop the unwanted. Some may be both."""
    summary, before = arrays.summary(), arrays.summary()
    held = _images_near(arrays, summary, np.union1d(wanted, unwanted))
    leaving = np.intersect1d(held, unwanted)
    coming = np.setdiff1d(wanted, np.setdiff1d(held, leaving))
    summary.n_rows += len(coming) - len(leaving)
    summary.n_changes += len(np.union1d(coming, leaving))
    can_learn = method.has_second_stage and not method.keeps_fit(arrays.space)
    if _refit_is_due(summary, is_final, can_learn):
        return refit(arrays, method, n_jobs, is_final)
    _move_rows(arrays, method, summary, coming, leaving)

    wants_graph = method.stores_graph(arrays.space, summary.n_rows)
    is_switched = wants_graph != summary.has_graph and (is_final or summary.has_graph)
    if is_switched or summary.n_unlinked > max_unlinked:
        rows = arrays.rows(summary)
        if is_switched:
            rows = Rows.unlinked(rows.images, rows.vectors, wants_graph)
        changed = link(rows, method.retriever(n_jobs)) if wants_graph else rows.images
        arrays.put_rows(rows, changed, ("neighbors", "distances"))
        summary.has_graph, summary.n_unlinked = wants_graph, 0
    if summary != before:
        arrays.put_summary(summary)


def drop_rows(arrays: Arrays, method: Method, unwanted: np.ndarray) -> None:
    """Take images out of a space that is being replaced. Its descriptor need not be at hand."""
    summary = arrays.summary()
    if len(leaving := np.intersect1d(_images_near(arrays, summary, unwanted), unwanted)):
        summary.n_rows -= len(leaving)
        summary.n_changes += len(leaving)
        _move_rows(arrays, method, summary, leaving[:0], leaving)
        arrays.put_summary(summary)


@config_context(assume_finite=True)
def link(rows: Rows, retriever: Retriever) -> np.ndarray:
    """Make a graph what a fresh search would find. Return the images whose links changed."""
    ids, vectors, neighbors, distances = rows
    is_new = neighbors[:, 0] < 0
    # An image whose features were replaced has moved, so links to it are broken too.
    linked = rows.positions(neighbors)
    is_broken = ((linked < 0) | is_new[linked]).any(axis=1)
    is_changed = is_broken.copy()
    if is_new.any() and not is_broken.all():
        newcomers = clone(retriever).fit(vectors[is_new])
        nearest = newcomers.kneighbors(vectors, 1)[0][:, 0]
        near = np.flatnonzero((nearest < distances[:, -1]) & ~is_broken)
        if len(near):
            lengths, others = newcomers.kneighbors(vectors[near], N_NEIGHBORS)
            lengths = np.hstack([distances[near], lengths], dtype=np.float32)
            others = np.hstack([neighbors[near], ids[is_new][others]])
            order = np.lexsort((others, lengths))[:, :N_NEIGHBORS]
            distances[near] = np.take_along_axis(lengths, order, axis=1)
            neighbors[near] = np.take_along_axis(others, order, axis=1)
            is_changed[near] = True

    among_all, broken = clone(retriever).fit(vectors), np.flatnonzero(is_broken)
    for batch in _batches(len(broken), 16 * BATCH_SIZE, "Finding neighbours"):
        part = broken[batch]
        lengths, others = without_self(among_all.kneighbors(vectors[part], N_NEIGHBORS + 1), part)
        distances[part], neighbors[part] = lengths, ids[others]
    return ids[is_changed]


def _batches(n_images: int, size: int, title: str) -> Iterator[slice]:
    """Yield slices, with a progress bar if there are several."""
    with progress(title * (n_images > size), total=n_images) as bar:
        for start in range(0, n_images, size):
            yield slice(start, start + size)
            bar.update(min(size, n_images - start))


def _refit_is_due(summary: Summary, is_final: bool, can_learn: bool) -> bool:
    if not summary.n_rows or not summary.n_fitted:
        return summary.n_rows > 0
    if is_final:
        return can_learn and summary.n_changes > DRIFT * summary.n_fitted
    is_rough = summary.n_fitted < ROUGH_IMAGES and summary.n_rows > ROUGH_GROWTH * summary.n_fitted
    return can_learn and is_rough


def _move_rows(
    arrays: Arrays, method: Method, summary: Summary, coming: np.ndarray, leaving: np.ndarray
) -> None:
    descriptor: Any = fitted_descriptor(arrays, method) if len(coming) else None
    summary.n_unlinked += summary.has_graph * (len(coming) + len(leaving))
    for block in _blocks_of(np.append(coming, leaving)):
        old = arrays.rows(summary, block)
        parts = [Rows(*(part[~np.isin(old.images, leaving)] for part in old))]
        if len(new := coming[coming // BLOCK_IMAGES == block]):
            vectors = _vectors_of(arrays, method, descriptor, new)
            parts.append(Rows.unlinked(new, vectors, summary.has_graph))
        order = np.argsort(np.concatenate([part.images for part in parts]))
        rows = Rows(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))
        arrays.put_rows(rows, np.array([block * BLOCK_IMAGES]))


def _vectors_of(
    arrays: Arrays, method: Method, descriptor: ImageTransformer, images: np.ndarray
) -> np.ndarray:
    def to_vectors(features: np.ndarray) -> np.ndarray:
        return np.asarray(descriptor.features_to_vectors(features), np.float32)

    return converted_features(arrays, method, images, to_vectors)


def _images_near(arrays: Arrays, summary: Summary, ids: np.ndarray) -> np.ndarray:
    """Return the stored images in the blocks of some ids."""
    blocks = (arrays.rows(summary, block).images for block in _blocks_of(ids))
    return np.concatenate([ids[:0], *blocks])


def _blocks_of(ids: np.ndarray) -> list[int]:
    return np.unique(ids // BLOCK_IMAGES).tolist()

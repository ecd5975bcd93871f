"""One state of an index, as searches keep it in memory.

A `Snapshot` has the names and the status. Its larger parts are read on first use: a `VectorSpace`,
which is the fitted pipeline, the inverted file, and the attributes. `StoredGallery` offers those
to one search.
"""

import os
import re
from collections import OrderedDict
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import config_context

from ..images import ImageSource
from ..matching import Features, InvertedFile
from ..retrieval import Retriever
from . import storage, vectors
from .attributes import Attributes
from .database import Database
from .errors import DamagedDataError, EmptyIndexError, IndexFileError
from .method import Choice, Method, needs_labels
from .results import Status
from .vectors import Arrays

if TYPE_CHECKING:
    from .sources import Source

N_RECENT = 100  # So many images' keypoints stay unpacked for later searches: up to about 30 MB.


class VectorSpace:
    """The stored pipeline, fitted: its descriptor, the vectors, and the rankers over them.

    The rankers are made on first use, which may compile, and so outside any transaction.
    """

    def __init__(self, arrays: Arrays, method: Method, n_jobs: int | None) -> None:
        self.name, self.method, self.n_jobs = arrays.space, method, n_jobs
        summary = arrays.summary()
        self.rows, self._is_linked = arrays.rows(summary), not summary.n_unlinked
        if not len(self.rows.images):
            raise DamagedDataError(f"The index {str(arrays.db.file)!r} has lost its vectors.")
        # The vectors can be exported without the descriptor.
        self.descriptor: Any = method.descriptor and vectors.fitted_descriptor(arrays, method)
        rerankers = method.rerankers(self.name, len(self.rows.images))
        self.labelled_steps = [type(each).__name__ for each in rerankers if needs_labels(each)]
        self._latest_labelled: tuple[bytes, Any] = b"", None

    @cached_property
    @config_context(assume_finite=True)
    def retriever(self) -> Retriever:
        return self.method.retriever(self.n_jobs).fit(self.rows.vectors)

    @cached_property
    def ranker(self) -> Any:
        """The retriever, under those of the re-rankers that need no labels."""
        return self._fit_rankers(None)

    def labelled_ranker(self, labels: np.ndarray) -> Any:
        """Return all the rankers, fitted on a label for each row. The latest is kept."""
        known_labels, ranker = self._latest_labelled
        if known_labels != labels.tobytes():
            ranker = self._fit_rankers(labels)
            self._latest_labelled = labels.tobytes(), ranker
        return ranker

    @cached_property
    def unit(self) -> float:
        """The distance between unrelated images."""
        if self.method.record.metric == "cosine" and self.method.has_unfitted_vectors:
            return 1.0
        rows = np.unique(np.linspace(0, len(self.rows.images) - 1, 16).astype(int)).tolist()
        among = np.array([self.retriever.distances_to(self.rows.vectors[[i]], rows) for i in rows])
        apart = among[np.isfinite(among) & (among > 0)]
        return float(np.median(apart)) if len(apart) else 1.0

    @config_context(assume_finite=True)
    def _fit_rankers(self, labels: np.ndarray | None) -> Any:
        ranker, rows = self.retriever, self.rows
        has_graph = rows.neighbors.size and self.method.stores_graph(self.name, len(rows.images))
        steps = self.method.rerankers(self.name, len(rows.images))
        if self.method.record.rankers is None and not has_graph:
            return ranker  # An update is under way, and the graph comes at its end.
        steps = [step for step in steps if labels is not None or not needs_labels(step)]
        for step in steps:
            ranker = step.set_params(estimator=ranker)
        if has_graph and len(steps) == 1:
            return ranker.fit(rows.vectors, graph=self._graph())
        return ranker.fit(rows.vectors, labels) if steps else ranker

    def _graph(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the stored graph, with any changes that wait linked in memory."""
        rows = self.rows
        if not self._is_linked or rows.positions(rows.neighbors).min() < 0:
            rows = rows._replace(neighbors=rows.neighbors.copy(), distances=rows.distances.copy())
            vectors.link(rows, self.retriever)
        return rows.distances, rows.positions(rows.neighbors)


class Snapshot:
    """What is known of one revision of an index.

    A method that takes ``db`` needs a transaction in which the index is still at that revision.

    Attributes
    ----------
    file_images : ndarray
        The image of each searchable file. Files are numbered in this order throughout a search.
    caveat, caveat_on_matching : str
        What an answer leaves out, without and with matching.
    """

    def __init__(self, db: Database, choice: Choice, n_jobs: int | None = None) -> None:
        self.revision, self.n_jobs = db.get("revision", ""), n_jobs
        self.file_images, self._names = storage.names_by_image(db)
        records = storage.records(db)
        self.record_id, record = next(iter(records.items()), (0, None))
        self.method: Any = record and choice.method_of(record)
        self.status = (
            self._read_status(db, len(records) > 1) if record else Status(revision=self.revision)
        )
        self.caveat, self.caveat_on_matching = self.status.caveat(False), self.status.caveat(True)
        self._refusal = None
        try:
            if record:
                choice.check_same(db, record)
        except IndexFileError as error:  # The status can be told all the same.
            self._refusal = str(error)
        self.recent_keypoints: OrderedDict[int, Features] = OrderedDict()
        self._spaces: dict[str, VectorSpace] = {}
        self._parts: dict[str, Any] = {}

    def check_choice(self) -> None:
        """Raise an error if the user asked for another method than the index has."""
        if self._refusal:
            raise IndexFileError(self._refusal)

    def check_not_empty(self, db: Database) -> None:
        name, status = repr(str(db.file)), self.status
        if status.searchable:
            return
        if status.missing:
            raise EmptyIndexError(
                f"The files of the index {name} are out of reach. Bring them back and run "
                "`update()`, or drop them with `update(prune=True)`."
            )
        if status.damaged:
            raise EmptyIndexError(f"No image of the index {name} can be searched. {self.caveat}")
        message = f"The index {name} holds no images{' yet' if status.pending else ''}."
        if patterns := db.get("exclude"):
            message += f" It excludes {patterns}, until `update(reset_exclude=True)`."
        raise EmptyIndexError(message)

    def files_of(self, image: int) -> range:
        return range(*self.file_images.searchsorted(np.array([image, image + 1], np.int32)))

    def name_of(self, file: int) -> str:
        return os.fsdecode(self._names[file])

    def names_of(self, image: int) -> list[str]:
        return list(map(self.name_of, self.files_of(image)))

    @cached_property
    def natural_order(self) -> np.ndarray:
        """The files as a file manager lists them: apart from case, and with 2 before 10."""

        def sort_key(file: int) -> tuple[str, str]:
            name = self.name_of(file)
            return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name

        return np.array(sorted(range(len(self._names)), key=sort_key), np.intp)

    def space(self, db: Database, name: str) -> VectorSpace:
        if name not in self._spaces:
            if name not in self.method.spaces:
                self.method.require_descriptor(db.file)
                raise ValueError(f"Ignoring colour needs the embedding, not {self.method.name}.")
            arrays = Arrays(db, self.record_id, name)
            self._spaces[name] = VectorSpace(arrays, self.method, self.n_jobs)
        return self._spaces[name]

    def inverted_file(self, db: Database, space: VectorSpace) -> InvertedFile:
        """Every space has the same rows, so one inverted file serves them all."""
        if "inverted" not in self._parts:
            rows = space.rows
            segments = [(each, rows.positions(ids)) for each, ids in storage.read_segments(db)]
            self._parts["inverted"] = InvertedFile(segments, len(rows.images))
        return self._parts["inverted"]

    def network_vectors(self, db: Database, space: VectorSpace) -> np.ndarray:
        """Return what a text query is compared with, for each row."""
        if "network" not in self._parts:
            arrays, convert = (
                Arrays(db, self.record_id, space.name),
                space.descriptor.network_vectors,
            )
            found = vectors.converted_features(arrays, self.method, space.rows.images, convert)
            self._parts["network"] = found
        return self._parts["network"]

    def stored_attributes(self, db: Database) -> dict[str, dict[str, Any]]:
        if "stored" not in self._parts:
            self._parts["stored"] = dict(storage.each_attributes(db))
        return self._parts["stored"]

    def attributes(
        self, stored: dict[str, dict[str, Any]], source: "Source", table: Any, state: Any
    ) -> Attributes:
        """Return each file's attributes. The table is read again if its state has changed."""
        known = self._parts.get("attributes")
        if known is None or known[0] != state:
            names = list(map(os.fsdecode, self._names))
            linked = source.read_table(table, state, names)
            attributes = Attributes(names, stored, linked, source.root is not None)
            known = self._parts["attributes"] = state, attributes
        return known[1]

    def _read_status(self, db: Database, is_being_replaced: bool) -> Status:
        counts = storage.count_files(db, self.record_id)
        lacking = tuple(storage.files_without_features(db, self.record_id))
        counts["searchable"] -= len(lacking)
        with db.parsing("a setting"):
            counts["pending"] = int(db.get("pending", 0))
        if is_being_replaced:  # Those have only the features of the method that is to come.
            counts["pending"], lacking = counts["pending"] + len(lacking), ()
        return Status(
            self.method.name,
            **counts,
            damaged=lacking,
            can_ignore_color=len(self.method.spaces) > 1,
            knows_words=self.method.supports_text,
            revision=self.revision,
        )


class StoredGallery:
    """The `Gallery` of one search. Each read of the file is a short transaction of its own.

    Attributes
    ----------
    is_overtaken : bool
        Whether a writer has dropped keypoints that the search needed, so that it should run again.
    """

    def __init__(
        self,
        db: Database,
        snapshot: Snapshot,
        source: "Source",
        space: VectorSpace,
        inverted: Any,
        ranker: Any,
    ) -> None:
        self._db, self._snapshot, self._source = db, snapshot, source
        self._images = space.rows.images
        self.descriptor, self.retriever, self.unit = space.descriptor, space.retriever, space.unit
        self.ranker, self.inverted = ranker, inverted
        self.is_overtaken = False

    def features(self, row: int) -> Features | None:
        image, recent = int(self._images[row]), self._snapshot.recent_keypoints
        with self._db.transaction():  # Threads take turns in it, which guards `recent` too.
            if image not in recent:
                if (found := storage.read_keypoints(self._db, image)) is None:
                    self.is_overtaken |= self._db.get("revision") != self._snapshot.revision
                    return None
                recent[image] = found
            recent.move_to_end(image)
            if len(recent) > N_RECENT:
                recent.popitem(last=False)
            return recent[image]

    def source(self, row: int) -> ImageSource | None:
        names = self._snapshot.names_of(self._images[row])
        return self._source.path_of(names[0]) if names else None

    def rows_with(self, digest: bytes) -> list[int]:
        with self._db.transaction():
            return rows_of(self._images, storage.images_with_digest(self._db, digest))


def rows_of(row_images: np.ndarray, images: Collection[int | None]) -> list[int]:
    """Return the rows of those of some images that have one."""
    wanted = np.array([image or 0 for image in images], np.int32)
    rows = row_images.searchsorted(wanted).clip(max=len(row_images) - 1)
    return rows[row_images[rows] == wanted].tolist()

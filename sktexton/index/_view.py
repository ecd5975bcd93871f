"""One view of the collection: an adaptation, the vectors that it gives, and their graph.

Every index has a view in colour. That of an embedding has a second, for searches by pattern alone.
"""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.utils import gen_batches

from ..retrieval import GraphReRanker, Retriever, without_self
from ._errors import DamagedDataError
from ._recipe import Recipe
from .storage import images
from .storage.arrays import COLOR, N_NEIGHBORS, Arrays, Rows
from .storage.database import Database

BATCH_SIZE = 512


class View:
    def __init__(self, descriptor: int, recipe: Recipe, name: str) -> None:
        self.descriptor, self.recipe, self.name = descriptor, recipe, name
        self.adapter: Any = None

    def arrays(self, db: Database) -> Arrays:
        return Arrays(db, self.descriptor, self.name)

    def wants_graph(self, n_rows: int) -> bool:
        is_helped = self.name == COLOR and self.recipe.graph_helps
        return is_helped and n_rows in GraphReRanker.HELPFUL_SIZES

    def load_adapter(self, db: Database) -> None:
        adapter = self.recipe.adapter()
        for name, shape in self.recipe.learned_shapes(self.name).items():
            setattr(adapter, name, self.arrays(db).learned(name, shape))
            adapter.n_features_in_ = shape[0]
        self.adapter = adapter

    def fit(self, db: Database, by_name: np.ndarray) -> Rows:
        """Fit the adaptation as a pipeline would on the sorted files, and return their rows."""
        self.adapter = self.recipe.adapter()
        if self.adapter is not None:
            sample = by_name[self.recipe.sample(len(by_name))]
            self.adapter.fit(
                self._gathered(db, sample, lambda d: self.recipe.features(d, self.name))
            )
            for name in self.recipe.learned_shapes(self.name):  # As precise as they are stored.
                setattr(self.adapter, name, getattr(self.adapter, name).astype(np.float32))
        ids = np.sort(by_name)
        return Rows.unlinked(ids, self.vectors_of(db, ids), has_graph=False)

    def vectors_of(self, db: Database, ids: np.ndarray) -> np.ndarray:
        return self._gathered(db, ids, self.project)

    def network_vectors_of(self, db: Database, ids: np.ndarray) -> np.ndarray:
        return self._gathered(db, ids, self.recipe.network_vectors)

    def project(self, descriptions: np.ndarray) -> np.ndarray:
        features = self.recipe.features(descriptions, self.name)
        with config_context(transform_output="default"):
            vectors = features if self.adapter is None else self.adapter.transform(features)
        return vectors.astype(np.float32, copy=False)

    def damaged(self, db: Database, ids: np.ndarray) -> np.ndarray:
        """Return those of some images whose descriptions cannot be read."""
        found = []
        for image in ids.tolist():
            try:
                images.descriptions(db, self.descriptor, self.recipe.record, [image])
            except DamagedDataError:
                found.append(image)
        return np.array(found, np.int32)

    def retriever(self, n_jobs: int | None) -> Retriever:
        return Retriever(metric=self.recipe.record.metric, n_jobs=n_jobs)

    @config_context(assume_finite=True)
    def link(self, rows: Rows, n_jobs: int | None) -> np.ndarray:
        """Make a graph what a fresh search would find. Return the images whose links changed."""
        ids, vectors, neighbors, distances = rows
        is_new = neighbors[:, 0] < 0
        # An image that was described anew has moved, so links to it are broken too.
        linked = rows.positions(neighbors)
        is_broken = ((linked < 0) | is_new[linked]).any(axis=1)
        is_changed = is_broken.copy()
        if is_new.any() and not is_broken.all():
            newcomers = self.retriever(n_jobs).fit(vectors[is_new])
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

        retriever, broken = self.retriever(n_jobs).fit(vectors), np.flatnonzero(is_broken)
        for start in range(0, len(broken), 16 * BATCH_SIZE):
            part = broken[start : start + 16 * BATCH_SIZE]
            lengths, others = without_self(
                retriever.kneighbors(vectors[part], N_NEIGHBORS + 1), part
            )
            distances[part], neighbors[part] = lengths, ids[others]
        return ids[is_changed]

    def _gathered(self, db: Database, ids: np.ndarray, convert: Any) -> np.ndarray:
        """Convert descriptions a batch at a time, since an update takes the most memory here."""
        for batch in gen_batches(len(ids), BATCH_SIZE):
            rows = convert(images.descriptions(db, self.descriptor, self.recipe.record, ids[batch]))
            if batch.start == 0:
                gathered = np.empty((len(ids), rows.shape[1]), rows.dtype)
            gathered[batch] = rows
        return gathered

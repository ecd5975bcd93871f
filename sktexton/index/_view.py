"""One view of the collection: an adaptation, the vectors that it gives, and their graph."""

import json
from typing import Any

import numpy as np
from sklearn import config_context

from ..pipelines import METHODS
from ..retrieval import GraphReRanker, Retriever
from ._recipes import COLOR, Recipe
from ._store import Store

BLOCK_IMAGES = 256  # Arrays are stored in blocks of ids, so that one more image rewrites little.
N_NEAR = GraphReRanker().n_reciprocal


class View:
    """Its rows are those of ``images``, a sorted array of ids. ``neighbors`` holds ids too."""

    def __init__(self, descriptor: int, recipe: Recipe, name: str) -> None:
        self.key, self.recipe, self.name = (descriptor, name), recipe, name
        self.adapter: Any = recipe.adapter()
        self.fitted_on = self.images = np.empty(0, np.int32)
        self._vector_type = "<f4" if name == COLOR else "<f2"
        self.vectors = np.empty((0, recipe.n_components), np.float32)
        self.drop_graph()

    def drop_graph(self) -> None:
        self.neighbors = np.empty((0, N_NEAR), np.int32)
        self.distances = np.empty((0, N_NEAR), np.float32)

    def load(self, store: Store) -> "View":
        def read(part: str, dtype: str, *shape: int) -> np.ndarray:
            return np.frombuffer(store.array(*self.key, part), dtype).reshape(shape or -1)

        with store.distrust("its vectors"):
            self.fitted_on, self.images = read("fitted_on", "<i4"), read("images", "<i4")
            shape = len(self.images), self.recipe.n_components
            self.vectors = read("vectors", self._vector_type, *shape).astype("f4", copy=False)
            self.neighbors = read("neighbors", "<i4", -1, N_NEAR)
            self.distances = read("distances", "<f4", len(self.neighbors), N_NEAR)
            if len(self.neighbors) not in (0, len(self.images)):
                raise ValueError("their graph is of another size")
            if len(self.fitted_on):
                # Compiled loops do not check bounds, so every shape is checked here.
                for name, wanted in self.recipe.learned_shapes(self.name).items():
                    setattr(self.adapter, name, read(name, "<f4", *wanted))
                    self.adapter.n_features_in_ = wanted[0]
        return self

    def save_fit(self, store: Store) -> None:
        """Replace all that is stored of this view."""
        store.drop_view(*self.key)
        parameters = json.dumps(self.adapter.get_params() if self.adapter else {})
        store.put_block(*self.key, "parameters", 0, parameters.encode())
        store.put_block(*self.key, "fitted_on", 0, self.fitted_on.astype("<i4").tobytes())
        for name in self.recipe.learned_shapes(self.name):
            store.put_block(*self.key, name, 0, getattr(self.adapter, name).astype("<f4").tobytes())
        self.save_rows(store, self.images, self.images)

    def save_rows(self, store: Store, changed: np.ndarray, relinked: np.ndarray) -> None:
        """Write the blocks of the images that came or went, and of those with new neighbours."""
        parts = [("images", "<i4", changed), ("vectors", self._vector_type, changed)]
        if len(self.neighbors):
            parts += [("neighbors", "<i4", relinked), ("distances", "<f4", relinked)]
        for part, dtype, images in parts:
            for block in np.unique(images // BLOCK_IMAGES):
                ends = np.searchsorted(self.images, BLOCK_IMAGES * np.array([block, block + 1]))
                rows = getattr(self, part)[slice(*ends)]
                store.put_block(*self.key, part, block, rows.astype(dtype).tobytes())

    def project(self, descriptions: np.ndarray) -> np.ndarray:
        features = self.recipe.features(descriptions, self.name)
        with config_context(transform_output="default"):
            vectors = features if self.adapter is None else self.adapter.transform(features)
        return vectors.astype(np.float32, copy=False)

    def positions(self, images: np.ndarray) -> np.ndarray:
        """Return the row of each id, or -1."""
        rows = np.full(int(self.images.max(initial=0)) + 2, -1, np.int32)
        rows[self.images] = np.arange(len(self.images))
        return rows.take(images, mode="clip")

    def retriever(self, n_jobs: int | None) -> Retriever:
        return Retriever(metric=METHODS[self.recipe.method].metric, n_jobs=n_jobs)

    def ranker(self, n_jobs: int | None) -> Retriever | GraphReRanker:
        retriever = self.retriever(n_jobs)
        with config_context(assume_finite=True):
            if not len(self.neighbors):
                return retriever.fit(self.vectors)
            graph = self.distances, self.positions(self.neighbors)
            return GraphReRanker(retriever).fit(self.vectors, graph=graph)

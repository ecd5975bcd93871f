"""What searches keep in memory of one state of an index. It never writes."""

from typing import Any

import numpy as np

from ..images import open_picture
from ..matching import N_ALIKE, Match, Segment, matches_first
from ..retrieval import combine_queries, nearest_without, rank_without
from ._errors import EmptyIndexError
from ._keypoints import StoredKeypoints, unfiled_segments
from ._queries import Query
from ._recipes import COLOR, PATTERN, Recipe
from ._results import Status
from ._store import Store
from ._view import View


class Snapshot:
    """Each part is loaded when first needed, from a store that is still at this revision."""

    def __init__(self, store: Store, n_jobs: int | None) -> None:
        self.revision, self.n_jobs = store.get("revision"), n_jobs
        self.has_old_vectors = store.has_old_vectors()
        self._chosen = next(iter(store.recipes().items()), None)
        self._views: dict[str, tuple[View, Any]] = {}
        self._unfiled: dict[int, Segment] | None = None

    def status(self, store: Store) -> Status:
        """The writer keeps these counts, since counting would take longer than a search."""
        with store.distrust("its counts"):
            method = self._chosen[1].method if self._chosen else None
            return Status(method, pending=store.get("pending", 0), **store.get("counts", {}))

    def view(self, store: Store, name: str) -> tuple[View, Any]:
        """Return a view, and the ranker that is fitted on it."""
        if name not in self._views:
            if self._chosen and name not in self._chosen[1].views:
                raise ValueError(
                    f"Ignoring colour needs the embedding, not {self._chosen[1].method}."
                )
            view = View(*self._chosen, name).load(store) if self._chosen else None
            if view is None or not len(view.images):
                raise EmptyIndexError(self._why_empty(store))
            with store.distrust("its graph"):
                self._views[name] = view, view.ranker(self.n_jobs)
        return self._views[name]

    def _why_empty(self, store: Store) -> str:
        name, status = repr(str(store.file)), self.status(store)
        if status.missing or self.has_old_vectors:
            task = " Its old vectors must be replaced from them." if self.has_old_vectors else ""
            return (
                f"The files of the index {name} are out of reach, or not yet read.{task} "
                "Bring them back and run `sktexton index FOLDER`, or add --prune to drop them."
            )
        message = f"The index {name} holds no images{' yet' if status.pending else ''}."
        if patterns := store.get("exclude"):
            message += f" It excludes {patterns}, until `sktexton index FOLDER --reset-exclude`."
        return message

    def hits(
        self,
        store: Store,
        liked: list[Query],
        unliked: list[Query],
        n_hits: int,
        left_out: list[int],
        color: bool,
    ) -> list[tuple[int, float, Match | None]]:
        """Return the best images, best first, each with its distance and any match."""
        view, ranker = self.view(store, COLOR if color else PATTERN)
        examples = view.project(np.stack([query.description for query in liked + unliked]))
        query = combine_queries(examples[: len(liked)], examples[len(liked) :])
        rows = np.searchsorted(view.images, np.array(left_out, np.int32)).clip(
            max=len(view.images) - 1
        )
        exclude = rows[view.images[rows] == left_out]
        distances, indices = rank_without(ranker, query, max(n_hits, N_ALIKE), exclude)
        alike = dict(zip(view.images[indices[0]].tolist(), distances[0].tolist(), strict=True))
        asked = [query.matching for query in liked if query.matching]
        if not asked:
            return [(image, alike[image], None) for image in list(alike)[:n_hits]]

        def nearest(views: list[Any]) -> tuple[np.ndarray, np.ndarray]:
            vectors = view.project(np.stack([_describe(view.recipe, each) for each in views]))
            distances, rows = nearest_without(
                getattr(ranker, "estimator_", ranker), vectors, exclude
            )
            return distances, view.images[rows]

        def distance(image: int) -> float:
            vector = view.vectors[view.images.searchsorted(np.int32(image))]
            return alike.get(image, max(1 - float(vector @ query[0] / np.linalg.norm(query)), 0))

        if self._unfiled is None:
            self._unfiled = unfiled_segments(store)
        stored = StoredKeypoints(store, view.images, self._unfiled)
        has_one = len(examples) == 1  # Views of one image cannot stand in for a mix of several.
        hits = matches_first(
            asked, list(alike), stored, left_out, n_hits, nearest if has_one else None
        )
        return [(image, distance(image), match) for image, match in hits.items()]


def _describe(recipe: Recipe, image: Any) -> np.ndarray:
    with open_picture(image) as picture:
        return recipe.describe(picture)

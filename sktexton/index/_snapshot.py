"""What searches keep in memory of one state of an index. It never writes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..retrieval import combine_queries, rank_without
from ._errors import IndexFileError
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
        self._status: Status | None = None

    def recipe(self, store: Store) -> Recipe:
        return self.view(store, COLOR)[0].recipe

    def status(self, store: Store) -> Status:
        if self._status is None:
            count = "SELECT count(*) FROM files WHERE"
            n_old = store.one(f"{count} image IS NULL AND is_missing = 0 AND remark IS NULL")
            self._status = Status(
                searchable=store.one(f"{count} image NOT NULL AND is_missing = 0"),
                pending=max(store.get("pending", 0), n_old),
                missing=store.one(f"{count} is_missing = 1"),
            )
        return self._status

    def view(self, store: Store, name: str) -> tuple[View, Any]:
        """Return a view, and the ranker that is fitted on it."""
        if name not in self._views:
            if self._chosen and name not in self._chosen[1].views:
                raise ValueError(
                    f"Only the embedding can ignore colour; this index uses {self._chosen[1].method}."
                )
            view = View(*self._chosen, name).load(store) if self._chosen else None
            if view is None or not len(view.images):
                raise IndexFileError(self._why_empty(store))
            with store.distrust("its graph"):
                self._views[name] = view, view.ranker(self.n_jobs)
        return self._views[name]

    def _why_empty(self, store: Store) -> str:
        name, status = repr(str(store.file)), self.status(store)
        if status.missing or self.has_old_vectors:
            task = " Its old vectors must be replaced from them." if self.has_old_vectors else ""
            return (
                f"The files of the index {name} are out of reach, or not yet read.{task} Bring them "
                "back and run `sktexton index FOLDER`, or add --prune to drop them."
            )
        return f"The index {name} holds no images{' yet' if status.pending else ''}."

    def look_alikes(
        self,
        store: Store,
        descriptions: np.ndarray,
        n_liked: int,
        n_hits: int,
        left_out: Collection[int],
        color: bool,
    ) -> dict[int, float]:
        """Return the distance of each of the best images, best first."""
        view, ranker = self.view(store, COLOR if color else PATTERN)
        examples = view.project(descriptions)
        query = combine_queries(examples[:n_liked], examples[n_liked:])
        rows = np.searchsorted(view.images, list(left_out)).clip(max=len(view.images) - 1)
        exclude = rows[view.images[rows] == list(left_out)]
        distances, indices = rank_without(ranker, query, n_hits, exclude)
        return dict(zip(view.images[indices[0]].tolist(), distances[0].tolist(), strict=True))

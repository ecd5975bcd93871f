"""Feeds the engine from an index. Each read of the file is a short transaction of its own."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...images import ImageError, open_picture
from ...matching import Engine, Features, MatchQuery, turns_for
from .._results import Hit, Item
from ..storage import features, files, images
from ..storage.arrays import COLOR
from ..storage.connection import transaction
from ..storage.store import Store
from .queries import Box, OwnFiles, Query, read_query
from .snapshot import Snapshot


class Search:
    def __init__(self, store: Store, snapshot: Snapshot, view: str, folder: Path | None) -> None:
        self.store, self.snapshot, self.folder = store, snapshot, folder
        self.loaded = snapshot.views[view]
        self.color = view == COLOR and snapshot.recipe.sees_color
        self.is_overtaken = False  # A writer has dropped keypoints that it needed.

    def run(
        self,
        like: list[Any],
        unlike: list[Any],
        n_hits: int,
        box: Box | None,
        match: bool,
        path_of: Callable[[str], Path | None],
    ) -> list[Hit]:
        loaded, snapshot = self.loaded, self.snapshot
        like = sorted(like, key=lambda source: isinstance(source, Hit | Item))  # Pictures first.
        queries: list[Query] = []
        vectors, left_out = [], set()
        for is_liked, sources in ((True, like), (False, unlike)):
            for i, source in enumerate(sources):
                if isinstance(source, Hit | Item):
                    left_out.add(row := self._row_named(source.id))
                    vectors.append(loaded.rows.vectors[row])
                else:
                    part = box if is_liked and i == 0 else None
                    queries.append(read_query(snapshot.recipe, source, i, part, match and is_liked))
                    vectors.append(loaded.view.project(queries[-1].description[None])[0])
        own = OwnFiles(self.folder, queries)
        left_out |= self._own_rows(own)
        engine = Engine(
            loaded.ranker,
            loaded.retriever,
            loaded.unit,
            self._embed,
            snapshot.inverted,
            self._features,
            self._rows_with,
            turns_for(snapshot.recipe.has_model),
        )
        liked, unliked = np.split(np.array(vectors), [len(like)])
        asked = [query.matching for query in queries if query.matching]
        rejected = self._match_queries(unlike, path_of)
        results = engine.search(
            liked, unliked, asked, n_hits, sorted(left_out), self.color, rejected
        )
        found = [
            (name, result)
            for result in results
            for name in snapshot.names_of(loaded.rows.images[result.row])
            if name not in own
        ]
        return [
            Hit(rank, path_of(name), result.distance, name, result.match, result.is_likely)
            for rank, (name, result) in enumerate(found[:n_hits], 1)
        ]

    def _match_queries(
        self, sources: list[Any], path_of: Callable[[str], Path | None]
    ) -> Iterator[MatchQuery]:
        """Read unwanted images, and the files of unwanted hits. A store has none of those."""
        for source in sources:
            source = path_of(source.id) if isinstance(source, Hit | Item) else source
            with suppress(
                ImageError, OSError
            ):  # A hit's file may have gone. Its look still counts.
                if source is not None:
                    with open_picture(source) as picture:
                        query = MatchQuery(picture)
                    yield query

    def _rows_of(self, ids: list[Any]) -> list[int]:
        held = self.loaded.rows.images
        wanted = np.array([image or 0 for image in ids], np.int32)
        rows = held.searchsorted(wanted).clip(max=len(held) - 1)
        return rows[held[rows] == wanted].tolist()

    def _rows_with(self, digest: bytes) -> list[int]:
        with transaction(self.store):
            return self._rows_of(images.with_digest(self.store, digest))

    def _row_named(self, name: str) -> int:
        with transaction(self.store):
            rows = self._rows_of([files.image_named(self.store, name)])
        if not rows:
            raise ValueError(f"{name!r} is no longer in the index.")
        return rows[0]

    def _own_rows(self, own: OwnFiles) -> set[int]:
        """Return the stored images that have no file but the queries themselves."""
        rows = {row for query in own.queries for row in self._rows_with(query.digest)}
        for name in own.names():  # The file may have changed since it was indexed.
            with transaction(self.store):
                rows.update(self._rows_of([files.image_named(self.store, name)]))
        names_of, ids = self.snapshot.names_of, self.loaded.rows.images
        return {row for row in rows if all(name in own for name in names_of(ids[row]))}

    def _embed(self, views: list[np.ndarray]) -> np.ndarray:
        descriptions = []
        for view in views:
            with open_picture(view) as picture:
                descriptions.append(self.snapshot.recipe.describe(picture))
        return self.loaded.view.project(np.stack(descriptions))

    def _features(self, row: int) -> Features | None:
        read = features.intact if self.snapshot.is_damaged else features.get
        with transaction(self.store):
            found = read(self.store, int(self.loaded.rows.images[row]))
            self.is_overtaken |= not found and self.store.get("revision") != self.snapshot.revision
        return found[0] if found else None

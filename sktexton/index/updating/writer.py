"""Puts readings into an index. Each commit is whole: rows, vectors and inverted file together."""

from contextlib import suppress

import numpy as np

from ...matching import features_versions
from .._errors import DamagedDataError
from .._recipe import Recipe
from .._view import View
from ..storage import features, images, segments
from ..storage.arrays import COLOR, PATTERN, Summary
from ..storage.database import Database
from .adaptation import MAX_UNLINKED, adapt, drop_rows, refit
from .reading import Reading


class Writer:
    """Builds one descriptor's part of an index. Searches use any older one until it is final."""

    def __init__(self, db: Database, recipe: Recipe, n_jobs: int | None) -> None:
        self.db, self.recipe, self.n_jobs = db, recipe, n_jobs
        records = images.records(db)
        known = [number for number, record in records.items() if record == recipe.record]
        if not known:
            for abandoned in list(records)[1:]:
                images.drop_record(db, abandoned)
        self.descriptor = known[0] if known else images.add_record(db, recipe.record)
        self._views = [View(self.descriptor, recipe, name) for name in recipe.views]
        if not known:
            for view in self._views:
                view.arrays(db).put_summary(Summary(0, 0, 0))
        self._redescribed: set[int] = set()

    def put(self, reading: Reading, known_as: int | None = None) -> int:
        """Store what was read of an image, and return its id. It may be known without a digest."""
        db = self.db
        same = images.with_digest(db, reading.digest)
        if not same and known_as and images.adopt(db, known_as, reading.digest, reading.area):
            same = [known_as]
        image = same[0] if same else images.add(db, reading.digest, reading.area)
        description = reading.description
        if description and images.put_description(db, self.descriptor, image, description):
            self._redescribed.add(image)
            db.touched.add(image)
        if reading.features:
            features.put(db, image, reading.fingerprint, reading.features, features_versions()[0])
        return image

    def commit(self) -> None:
        """Make the work so far searchable, and stay the writer."""
        self._adapt(is_final=False)
        segments.extend(self.db, is_final=False)
        self.db.commit(stay=True)

    def finish(self, *, is_thorough: bool) -> None:
        """Adapt in earnest, and drop what is no longer needed. The caller commits.

        A thorough finish looks at the whole index. Any other costs the same at any size.
        """
        db, touched = self.db, set(self.db.touched)
        for descriptor in images.records(db).keys() - {self.descriptor}:
            images.drop_record(db, descriptor)
        self._adapt(is_final=True, max_unlinked=0 if is_thorough else MAX_UNLINKED)
        if images.drop_unnamed(db, None if is_thorough else touched):
            segments.drop_if_mostly_unused(db)
        segments.extend(db)

    def repair(self) -> None:
        """Drop the rows that cannot be read, and make all that is derived from the rest again."""
        db, view = self.db, self._views[0]
        self.recipe.require(db.file)
        described = np.array(sorted(images.described(db, self.descriptor)), np.int32)
        images.drop_descriptions(db, self.descriptor, view.damaged(db, described))
        features.drop_damaged(db)
        for view in reversed(self._views):
            refit(db, view, self.n_jobs, with_graph=True)
        segments.drop_all(db)
        segments.extend(db)

    def _adapt(self, is_final: bool, max_unlinked: int = MAX_UNLINKED) -> None:
        db, touched = self.db, np.array(sorted(self.db.touched), np.int32)
        for descriptor, record in images.records(db).items():
            wanted = images.searchable(db, descriptor, touched.tolist())
            unwanted = np.setdiff1d(touched, wanted)
            if descriptor != self.descriptor:
                images.drop_descriptions(db, descriptor, unwanted)
                for name in (COLOR, PATTERN):
                    with suppress(DamagedDataError):  # It has no such view, or a reader repairs it.
                        drop_rows(db, View(descriptor, Recipe(record, None), name), unwanted)
                continue
            unwanted = np.union1d(unwanted, np.array(list(self._redescribed), np.int32))
            try:
                for view in reversed(self._views):  # The largest arrays are made last.
                    adapt(db, view, wanted, unwanted, self.n_jobs, is_final, max_unlinked)
            except DamagedDataError:
                self.repair()
        db.touched.clear()
        self._redescribed.clear()

"""Keeps a view's arrays in step with the stored descriptions. It never reads an image file.

A few changes touch only their own blocks, so they cost the same in an index of any size.
"""

import numpy as np

from .._view import View
from ..storage import images
from ..storage.arrays import BLOCK_IMAGES, Rows, Summary
from ..storage.database import Database

DRIFT = 0.02  # The share of the collection that may come or go before the adaptation is refitted.
# While files are still being read, a rough fit has to do: it is redone at each fourfold growth.
ROUGH_GROWTH, ROUGH_LIMIT = 4, 1000
# So many rows may come or go before the stored graph is updated. Until then, each reader does it.
MAX_UNLINKED = 32


def refit(db: Database, view: View, n_jobs: int | None, with_graph: bool) -> None:
    """Replace all that is stored of a view."""
    arrays, by_name = view.arrays(db), images.searchable(db, view.descriptor)
    if not len(by_name):
        arrays.drop()
        return arrays.put_summary(Summary(0, 0, 0))
    rows = view.fit(db, by_name)
    if has_graph := with_graph and view.wants_graph(len(by_name)):
        rows = Rows.unlinked(rows.images, rows.vectors, has_graph)
        view.link(rows, n_jobs)
    arrays.drop()
    for name in view.recipe.learned_shapes(view.name):
        arrays.put_learned(name, getattr(view.adapter, name))
    arrays.put_rows(rows, rows.images)
    arrays.put_summary(Summary(rows.vectors.shape[1], len(by_name), len(by_name), 0, has_graph))


def adapt(
    db: Database,
    view: View,
    wanted: np.ndarray,
    unwanted: np.ndarray,
    n_jobs: int | None,
    is_final: bool,
    max_unlinked: int = MAX_UNLINKED,
) -> None:
    """Add the wanted images that a view lacks, and drop the unwanted. Some may be both."""
    arrays = view.arrays(db)
    summary, before = arrays.summary(), arrays.summary()
    held = _held(view, db, summary, np.union1d(wanted, unwanted))
    leaving = np.intersect1d(held, unwanted)
    coming = np.setdiff1d(wanted, np.setdiff1d(held, leaving))
    summary.n_rows += len(coming) - len(leaving)
    summary.n_changes += len(np.union1d(coming, leaving))
    if _is_due(summary, is_final, view.recipe.adapter() is not None):
        return refit(db, view, n_jobs, is_final)
    move_rows(db, view, summary, coming, leaving)

    wants_graph = view.wants_graph(summary.n_rows)
    is_switched = wants_graph != summary.has_graph and (is_final or summary.has_graph)
    if is_switched or summary.n_unlinked > max_unlinked:
        rows = arrays.rows(summary)
        if is_switched:
            rows = Rows.unlinked(rows.images, rows.vectors, wants_graph)
        changed = view.link(rows, n_jobs) if wants_graph else rows.images
        arrays.put_rows(rows, changed, ("neighbors", "distances"))
        summary.has_graph, summary.n_unlinked = wants_graph, 0
    if summary != before:
        arrays.put_summary(summary)


def drop_rows(db: Database, view: View, unwanted: np.ndarray) -> None:
    """Take images out of a view that is being replaced, and whose descriptor may not be at hand."""
    summary = view.arrays(db).summary()
    if len(leaving := np.intersect1d(_held(view, db, summary, unwanted), unwanted)):
        summary.n_rows -= len(leaving)
        summary.n_changes += len(leaving)
        move_rows(db, view, summary, leaving[:0], leaving)
        view.arrays(db).put_summary(summary)


def move_rows(
    db: Database, view: View, summary: Summary, coming: np.ndarray, leaving: np.ndarray
) -> None:
    arrays = view.arrays(db)
    if len(coming) and view.adapter is None:
        view.load_adapter(db)
    summary.n_unlinked += summary.has_graph * (len(coming) + len(leaving))
    for block in np.unique(np.append(coming, leaving) // BLOCK_IMAGES).tolist():
        old = arrays.rows(summary, block)
        parts = [Rows(*(part[~np.isin(old.images, leaving)] for part in old))]
        if len(new := coming[coming // BLOCK_IMAGES == block]):
            parts.append(Rows.unlinked(new, view.vectors_of(db, new), summary.has_graph))
        order = np.argsort(np.concatenate([part.images for part in parts]))
        rows = Rows(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))
        arrays.put_rows(rows, np.array([block * BLOCK_IMAGES]))


def _held(view: View, db: Database, summary: Summary, ids: np.ndarray) -> np.ndarray:
    """Return the images in the blocks of some ids."""
    blocks = np.unique(ids // BLOCK_IMAGES).tolist()
    return np.concatenate(
        [ids[:0], *(view.arrays(db).rows(summary, block).images for block in blocks)]
    )


def _is_due(summary: Summary, is_final: bool, can_learn: bool) -> bool:
    if not summary.n_rows or not summary.n_fitted:
        return summary.n_rows > 0
    if is_final:
        return can_learn and summary.n_changes > DRIFT * summary.n_fitted
    is_rough = summary.n_fitted < ROUGH_LIMIT and summary.n_rows > ROUGH_GROWTH * summary.n_fitted
    return can_learn and is_rough

"""Keeps a view in step with the stored descriptions. It never reads an image file."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.utils import gen_batches

from ..descriptors import NeighborProjection
from ..pipelines import METHODS
from ..retrieval import GraphReRanker, without_self
from ._recipes import COLOR
from ._store import Store
from ._view import N_NEAR, View

DRIFT = 0.02  # The share of the collection that may come or go before the adaptation is refitted.
# While files are still being read, a rough fit has to do: it is redone at each fourfold growth.
ROUGH_GROWTH, ROUGH_LIMIT = 4, 1000
BATCH_SIZE = 512


def adapt(
    store: Store, view: View, images: np.ndarray, n_jobs: int | None, is_final: bool
) -> Callable[[], None]:
    """Bring a view to these images in memory, and return the step that writes it."""
    n_fitted = len(view.fitted_on)
    drift = len(np.setxor1d(images, view.fitted_on, assume_unique=True))
    if is_final:
        is_due = view.adapter is not None and drift > DRIFT * n_fitted
    else:
        is_due = n_fitted < ROUGH_LIMIT and len(images) > ROUGH_GROWTH * n_fitted
    is_refitted = len(images) > 0 and (is_due or n_fitted == 0)
    if is_refitted:
        _fit(store, view, images)

    wants_graph = (
        view.name == COLOR
        and METHODS[view.recipe.method].graph_helps
        and len(images) in GraphReRanker.HELPFUL_SIZES
    )
    loses_graph = len(view.neighbors) > 0 and not wants_graph
    if loses_graph:
        view.drop_graph()
    changed, is_new = np.setxor1d(images, view.images), view.positions(images) < 0
    relinked = changed
    if len(changed):
        _move_rows(store, view, images)
    if wants_graph and (len(changed) if len(view.neighbors) else is_final):
        relinked = np.union1d(changed, _link(view, is_new, n_jobs))
    if is_refitted or loses_graph:
        return partial(view.save_fit, store)
    return partial(view.save_rows, store, changed, relinked)


def _fit(store: Store, view: View, images: np.ndarray) -> None:
    view.fitted_on, view.images, view.vectors = images, images[:0], view.vectors[:0].copy()
    view.drop_graph()
    if view.adapter is not None:
        # The same rows in the same order as a pipeline takes, given the sorted paths.
        by_name = store.searchable(view.key[0], by_name=True)
        sample = by_name[NeighborProjection().sample(len(by_name))]
        # A batch at a time, since the fit is when an update takes the most memory.
        for batch in gen_batches(len(sample), BATCH_SIZE):
            descriptions = store.descriptions(view.key[0], view.recipe, sample[batch])
            rows = view.recipe.features(descriptions, view.name)
            if batch.start == 0:
                features = np.empty((len(sample), rows.shape[1]), rows.dtype)
            features[batch] = rows
        view.adapter.fit(features)


def _move_rows(store: Store, view: View, images: np.ndarray) -> None:
    """Keep the rows of the images that stay, and project the rest. Their links are left blank."""
    rows = view.positions(images)
    new = np.flatnonzero(rows < 0)
    if len(view.images):
        view.vectors = view.vectors[rows]
    else:
        view.vectors = np.empty((len(images), view.vectors.shape[1]), np.float32)
    if len(view.neighbors):
        view.neighbors, view.distances = view.neighbors[rows], view.distances[rows]
        view.neighbors[new] = -1
    view.images = images
    for batch in gen_batches(len(new), BATCH_SIZE) if len(new) else ():
        descriptions = store.descriptions(view.key[0], view.recipe, images[new[batch]])
        view.vectors[new[batch]] = view.project(descriptions)


@config_context(assume_finite=True)
def _link(view: View, is_new: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Make the graph what a fresh search would find. Return the images whose links changed."""
    if not len(view.neighbors):
        view.neighbors = np.full((len(view.images), N_NEAR), -1, np.int32)
        view.distances = np.zeros(view.neighbors.shape, np.float32)
    is_broken = (view.positions(view.neighbors) < 0).any(axis=1)
    is_changed = np.array(is_broken)
    if is_new.any() and not is_broken.all():
        newcomers = view.retriever(n_jobs).fit(view.vectors[is_new])
        nearest = newcomers.kneighbors(view.vectors, 1)[0][:, 0]
        rows = np.flatnonzero((nearest < view.distances[:, -1]) & ~is_broken)
        if len(rows):
            distances, indices = newcomers.kneighbors(view.vectors[rows], N_NEAR)
            distances = np.hstack([view.distances[rows], distances], dtype=np.float32)
            neighbors = np.hstack([view.neighbors[rows], view.images[is_new][indices]])
            order = np.lexsort((neighbors, distances))[:, :N_NEAR]
            view.distances[rows] = np.take_along_axis(distances, order, axis=1)
            view.neighbors[rows] = np.take_along_axis(neighbors, order, axis=1)
            is_changed[rows] = True

    retriever, broken = view.retriever(n_jobs).fit(view.vectors), np.flatnonzero(is_broken)
    for start in range(0, len(broken), 16 * BATCH_SIZE):
        rows = broken[start : start + 16 * BATCH_SIZE]
        distances, indices = without_self(
            retriever.kneighbors(view.vectors[rows], N_NEAR + 1), rows
        )
        view.distances[rows], view.neighbors[rows] = distances, view.images[indices]
    return view.images[is_changed]

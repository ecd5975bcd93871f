"""Sorts a whole index into copies of one picture, or into groups by look."""

from collections import defaultdict
from functools import lru_cache

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from ..matching import Features, find_duplicates
from ..retrieval import Retriever, without_self
from ._errors import damaged
from ._keypoints import features_where
from ._store import Store
from ._view import View

N_NEAR = 5
MOST_CLUSTERED = 5000  # Clustering takes quadratic memory. Further images join their nearest.
GROUP_DISTANCE = 0.75  # The mean cosine distance at which two groups stay apart.


def duplicates(store: Store, view: View, n_jobs: int | None) -> list[list[str]]:
    """Return the names in each group, the copy with the most pixels and then bytes first."""

    @lru_cache(maxsize=64)
    def features(image: int) -> Features:
        for _, found in features_where(store, "image = ?", image):
            return found
        raise damaged(store.file, "an image has lost its keypoints")

    def nearest(images: list[int]) -> tuple[np.ndarray, np.ndarray]:
        rows = view.positions(np.array(images))
        if len(view.neighbors):
            return view.distances[rows, :N_NEAR], view.neighbors[rows, :N_NEAR]
        hits = view.retriever(n_jobs).fit(view.vectors).kneighbors(view.vectors[rows], N_NEAR + 1)
        distances, others = without_self(hits, rows)
        return distances, view.images[others]

    ready = np.intersect1d(view.images, store.column("SELECT id FROM images WHERE has_keypoints"))
    waiting = [{image} for image in np.setdiff1d(view.images, ready).tolist()]
    files = defaultdict(list)
    for name, entry in store.entries().items():
        if not entry.is_missing:
            files[entry.image].append((-entry.stamp.size, name))

    def content(image: int) -> float:
        left, top, right, bottom = features(image).box  # A border adds no pixels worth having.
        return (right - left) * (bottom - top)

    groups = []
    for images in find_duplicates(ready.tolist(), features, nearest) + waiting:
        # Areas within a few percent count as equal, and then the larger file has lost less.
        areas = {image: content(image) if len(images) > 1 else 1 for image in images}
        most = max(areas.values())
        copies = sorted((-round(10 * areas[i] / most), *file) for i in images for file in files[i])
        if len(copies) > 1:
            groups.append([copy[-1] for copy in copies])
    return sorted(groups, key=lambda names: (-len(names), names))


def groups(store: Store, view: View, n_jobs: int | None) -> list[list[str]]:
    """Return the names in each group, the largest group and its most typical image first."""
    by_name = view.positions(store.searchable(view.key[0], by_name=True))
    rows = np.random.default_rng(0).permutation(by_name[by_name >= 0])
    sample, labels = view.vectors[rows[:MOST_CLUSTERED]], np.zeros(len(rows), int)
    if len(sample) > 1:
        clusterer = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=GROUP_DISTANCE
        )
        labels = clusterer.fit_predict(np.maximum(1 - sample @ sample.T, 0))
    if len(rows) > len(sample):
        retriever = Retriever(1, metric="cosine", n_jobs=n_jobs).fit(sample)
        labels = labels[retriever.kneighbors(view.vectors[rows])[1][:, 0]]
    found = []
    for members in np.split(
        rows[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1]
    ):
        vectors = view.vectors[members]
        typical = view.images[members[np.argsort(-vectors @ vectors.sum(axis=0), kind="stable")]]
        found.append([name for image in typical for name in store.names_of(image)])
    return sorted(filter(None, found), key=lambda names: (-len(names), names))

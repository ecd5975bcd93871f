"""Sorts a whole index into copies of one picture, or into groups by look."""

import math
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import silhouette_score

from ..descriptors.embedding import is_grey
from ..matching import N_NEAR, Features, find_duplicates
from ..retrieval import Retriever, without_self
from ._errors import damaged
from ._keypoints import features_where
from ._ownership import path_in
from ._store import Store
from ._view import View

MOST_CLUSTERED = 5000  # Clustering takes quadratic memory. Further images join their nearest.
CUTS = 0.75, 0.6, 0.45, 0.3  # Mean cosine distances at which two groups may stay apart.
COARSENESS = 0.2  # Many small groups must earn their number with a clearly better silhouette.


def duplicates(
    store: Store, view: View, n_jobs: int | None, folder: Path | None
) -> list[list[str]]:
    """Return the names in each group, the best copy first; of equals, the largest file."""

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

    def codes(image: int) -> np.ndarray:
        return store.descriptions(view.key[0], view.recipe, [image])[0]

    ready = np.intersect1d(view.images, store.column("SELECT id FROM images WHERE has_keypoints"))
    waiting = [{image} for image in np.setdiff1d(view.images, ready).tolist()]
    files = defaultdict(list)
    for name, entry in store.entries().items():
        if not entry.is_missing:
            # Of identical files, "a (copy).jpg" comes after "a.jpg".
            files[entry.image].append((-entry.stamp.size, len(Path(name).name), name))

    def flaws(images: set[int]) -> dict[int, tuple[Any, ...]]:
        """Colour counts most, then pixels inside any border (to a tenth), then having no border."""
        if len(images) == 1:
            return dict.fromkeys(images, ())
        found = {image: features(image) for image in images}
        inside = {i: (f.box[2] - f.box[0]) * (f.box[3] - f.box[1]) for i, f in found.items()}
        greys = map(is_grey, map(codes, images))
        most = max(inside.values())
        return {
            i: (
                grey,
                -round(10 * inside[i] / most),
                -round(10 * inside[i] / math.prod(found[i].size)),
            )
            for i, grey in zip(images, greys, strict=True)
        }

    source = (lambda image: path_in(folder, files[image][0][-1], store.file)) if folder else None
    groups: list[list[Any]] = []
    for images in find_duplicates(ready.tolist(), features, nearest, codes, source) + waiting:
        copies = sorted((*flaw, *file) for i, flaw in flaws(images).items() for file in files[i])
        if len(copies) > 1:
            groups.append([copy[-1] for copy in copies])
    return sorted(groups, key=lambda names: (-len(names), names))


def groups(store: Store, view: View, n_jobs: int | None) -> list[list[str]]:
    """Return the names in each group, the largest group and its most typical image first."""
    by_name = view.positions(store.searchable(view.key[0], by_name=True))
    rows = np.random.default_rng(0).permutation(by_name[by_name >= 0])
    sample = view.vectors[rows[:MOST_CLUSTERED]]
    labels = _clusters(np.maximum(1 - sample @ sample.T, 0))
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


def _clusters(distances: np.ndarray) -> np.ndarray:
    """Cluster at each of the CUTS, and keep the labels with the best silhouette."""
    from sklearn.cluster import AgglomerativeClustering  # Slow to load, and no search needs it.

    if len(distances) == 1:
        return np.zeros(1, int)
    np.fill_diagonal(distances, 0)

    def silhouette(labels: np.ndarray) -> float:
        is_defined = 0 < labels.max() < len(labels) - 1
        return silhouette_score(distances, labels, metric="precomputed") if is_defined else 0

    clusterer = AgglomerativeClustering(None, metric="precomputed", linkage="average")
    found = {
        cut: clusterer.set_params(distance_threshold=cut).fit_predict(distances) for cut in CUTS
    }
    return found[max(CUTS, key=lambda cut: silhouette(found[cut]) + COARSENESS * cut)]

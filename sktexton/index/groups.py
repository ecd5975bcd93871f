"""Sorts a whole index into groups of visually similar images."""

import numpy as np
from sklearn.preprocessing import normalize, scale

from .._progress import progress
from ..retrieval import Retriever
from .snapshot import Snapshot, VectorSpace

MAX_CLUSTERED = 5000  # Clustering takes quadratic memory. Further images join their nearest.
# These two were set by hand.
CUTS = 0.75, 0.6, 0.45, 0.3  # Mean cosine distances at which two groups may stay apart.
COARSENESS = 0.2  # Many small groups must earn their number with a clearly better silhouette.


def groups_of(snapshot: Snapshot, space: VectorSpace) -> list[list[str]]:
    """Return the names in each group, the largest group and its most typical image first."""
    ids, vectors = space.rows.images, _directions(space)
    names = list(map(snapshot.names_of, ids))
    rows = np.random.default_rng(0).permutation(sorted(range(len(ids)), key=names.__getitem__))
    sample = vectors[rows[:MAX_CLUSTERED]]
    labels = _clusters(np.maximum(1 - sample @ sample.T, 0))
    if len(rows) > len(sample):
        retriever = Retriever(1, metric="cosine", n_jobs=snapshot.n_jobs).fit(sample)
        labels = labels[retriever.kneighbors(vectors[rows])[1][:, 0]]
    found = []
    ends = np.bincount(labels).cumsum()[:-1]
    for members in np.split(rows[np.argsort(labels, kind="stable")], ends):
        typicality = vectors[members] @ vectors[members].sum(axis=0)
        found.append(
            [name for i in members[np.argsort(-typicality, kind="stable")] for name in names[i]]
        )
    return sorted(filter(None, found), key=lambda group: (-len(group), group))


def _directions(space: VectorSpace) -> np.ndarray:
    """Return unit vectors, whose cosine is about 0 for unrelated images."""
    if space.method.has_unfitted_vectors and space.method.has_second_stage:
        return space.rows.vectors  # A learned projection has centred them.
    return normalize(scale(np.arcsinh(space.rows.vectors, dtype=float))).astype(np.float32)


def _clusters(distances: np.ndarray) -> np.ndarray:
    """Cluster at each of the CUTS, and keep the labels with the best silhouette."""
    from sklearn.cluster import AgglomerativeClustering  # Slow to load, and no search needs it.
    from sklearn.metrics import silhouette_score

    if len(distances) == 1:
        return np.zeros(1, int)
    np.fill_diagonal(distances, 0)

    def silhouette(labels: np.ndarray) -> float:
        is_defined = 0 < labels.max() < len(labels) - 1
        return silhouette_score(distances, labels, metric="precomputed") if is_defined else 0

    clusterer = AgglomerativeClustering(None, metric="precomputed", linkage="average")
    found, scores = {}, {}
    for cut in progress("Grouping", CUTS, unit="step"):
        found[cut] = clusterer.set_params(distance_threshold=cut).fit_predict(distances)
        scores[cut] = silhouette(found[cut]) + COARSENESS * cut
    return found[max(CUTS, key=scores.__getitem__)]

"""Re-ranking by shared neighbours, without labels."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array
from sklearn.preprocessing import normalize

from .._validation import check_integer
from ._base import ReRanker, promote
from .retriever import Retriever

N_POOLED = 3  # An image's neighbourhood is pooled with those of its nearest few.
OVERLAP_WEIGHT = 2.0


class GraphReRanker(ReRanker):
    """Re-rank the top `K` hits by how much of the query's neighbourhood they share.

    An image's neighbourhood is those of its `n_reciprocal` nearest images that count it among
    their own nearest (k-reciprocal neighbours). It takes no labels, and works with any distance.
    The nearest hit stays first, so a copy of the query is never outvoted.

    Parameters
    ----------
    estimator : estimator with ``kneighbors``, default=None
        Gives the first ranking and the graph. None is ``Retriever(metric="cosine")``.
    K : int, default=100
        The number of hits that are reordered.
    n_reciprocal : int, default=30
        The most images in a neighbourhood. It is also held to an eighth of the collection.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    neighborhoods_ : sparse array of shape (n_stored, n_stored)
        A row of unit length for each stored vector.
    labels_ : ndarray of shape (n_stored,) or None
        They serve `predict` and the scorers, never the ranking.

    Examples
    --------
    The query lies between two groups. Re-ranking keeps it with that of its nearest hits:

    >>> from sktexton import GraphReRanker, Retriever
    >>> stored = [[1.0], [2.0], [3.0], [-2.5], [-3.2], [-3.4], [-3.5]]
    >>> retriever = Retriever(metric="euclidean")
    >>> retriever.fit(stored).kneighbors([[0]], 3, return_distance=False)
    array([[0, 1, 3]])
    >>> GraphReRanker(retriever, n_reciprocal=2).fit(stored).kneighbors([[0]], 3, False)
    array([[0, 1, 2]])
    """

    def __init__(self, estimator: Any = None, K: int = 100, *, n_reciprocal: int = 30) -> None:
        self.estimator = estimator
        self.K = K
        self.n_reciprocal = n_reciprocal

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store vectors of shape (n_samples, n_features), and find their neighbourhoods."""
        check_integer(self.n_reciprocal, "n_reciprocal", 1)
        self._fit_estimator(X, y, Retriever(metric="cosine"))
        n_stored = self.n_samples_fit_
        itself = eye_array(n_stored, format="csr", dtype=np.float32)
        self._radii, self._mutual, self.neighborhoods_ = np.zeros(n_stored), itself, itself
        # Neighbourhoods that span much of a small collection would all overlap.
        self._n_near = min(self.n_reciprocal, max(n_stored // 8, 2), n_stored - 1)
        if self._n_near:
            distances, indices = self.estimator_.kneighbors(None, self._n_near)
            nearest = self._sparse(indices)
            self._radii = distances[:, -1].copy()
            self._mutual = normalize(nearest * nearest.T + itself, "l1")
            self.neighborhoods_ = self._pooled(self._mutual, indices)
        return self

    def _sparse(self, indices: np.ndarray, held: Any = True) -> csr_array:
        rows, columns = np.nonzero(np.broadcast_to(held, indices.shape))
        ones, shape = np.ones(len(rows), np.float32), (len(indices), self.n_samples_fit_)
        return csr_array((ones, (rows, indices[rows, columns])), shape)

    def _pooled(self, own: csr_array, indices: np.ndarray) -> csr_array:
        pool = self._sparse(indices[:, : min(N_POOLED, self._n_near)])
        return normalize(own + pool @ self._mutual, "l1").sqrt()

    def _order(self, queries: Any, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        nearest = indices[:, : self._n_near]
        is_mutual = distances[:, : self._n_near] <= self._radii[nearest]
        own = self._pooled(normalize(self._sparse(nearest, is_mutual), "l1"), indices)
        overlap = np.column_stack(
            [(own * self.neighborhoods_[hit]).sum(axis=1) for hit in indices.T]
        )
        overlap[:, 0] = overlap.max(axis=1)  # The nearest hit stays first.
        return promote(distances, OVERLAP_WEIGHT * overlap)

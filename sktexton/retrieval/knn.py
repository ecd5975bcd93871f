"""The re-ranking of Azhar, Minarno and Munarko."""

from typing import Any, Self

import numpy as np

from ._base import ReRanker, class_codes
from .retriever import Retriever


class KNNReRanker(ReRanker):
    """Re-rank the top `K` hits by a vote on their labels, as Azhar et al. do.

    The hits are grouped by the label of the stored image. Larger groups come first, and equal
    ones in the order of their best hit. The query's own label is never used. The vote favours
    large classes, so it suits collections whose classes are of one size.

    Parameters
    ----------
    estimator : estimator with ``kneighbors``, default=None
        Gives the first ranking. None is ``Retriever()``.
    K : int, default=30
        The number of hits that vote. It must exceed r to change precision at r.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    labels_ : ndarray of shape (n_stored,)
    classes_ : ndarray of shape (n_classes,)

    References
    ----------
    .. [1] Y. Azhar, A. E. Minarno and Y. Munarko, "Re-ranking image retrieval on multi texton
       co-occurrence descriptor using k-nearest neighbor".

    Examples
    --------
    >>> from sktexton import KNNReRanker
    >>> ranker = KNNReRanker(K=3).fit([[1], [2], [3], [4]], ["a", "b", "b", "a"])
    >>> ranker.kneighbors([[0]], return_distance=False)
    array([[1, 2, 0, 3]])
    """

    _needs_labels = True

    def __init__(self, estimator: Any = None, K: int = 30) -> None:
        self.estimator = estimator
        self.K = K

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store vectors of shape (n_samples, n_features) and their labels, which are required."""
        self._fit_estimator(X, y, Retriever())
        codes = class_codes(self)  # An image with no label is a group of its own.
        self._codes = np.where(codes < 0, len(self.classes_) + np.cumsum(codes < 0) - 1, codes)
        return self

    def _order(self, queries: Any, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
        groups = self._codes[indices] + self.n_samples_fit_ * np.arange(len(indices))[:, None]
        _, best_hit, group, size = np.unique(
            groups.ravel(), return_index=True, return_inverse=True, return_counts=True
        )
        group = group.reshape(indices.shape)
        return np.lexsort((best_hit[group], -size[group]))

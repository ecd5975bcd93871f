"""Precision, recall and mean average precision of ranked labels."""

import numpy as np
from numpy.typing import ArrayLike

from .._validation import check_integer


def precision_at_r(y_true: ArrayLike, y_ranked: ArrayLike, r: int | None = None) -> float:
    """The share of the first `r` hits that have the query's label, averaged over queries.

    Parameters
    ----------
    y_true : array-like of shape (n_queries,)
        The label of each query.
    y_ranked : array-like of shape (n_queries, n_hits)
        The labels of its hits, best first.
    r : int, default=None
        The scope, by default `n_hits`. Hits that are missing count as misses.

    Returns
    -------
    precision : float
        From 0 to 1.

    Examples
    --------
    >>> from sktexton.metrics import precision_at_r
    >>> precision_at_r(["a", "b"], [["a", "a", "b"], ["a", "b", "b"]], r=2)
    0.75
    """
    relevant = _relevance(y_true, y_ranked)
    r = _scope(r, relevant)
    return float(relevant[:, :r].sum(axis=1).mean() / r)


def recall_at_r(
    y_true: ArrayLike,
    y_ranked: ArrayLike,
    r: int | None = None,
    *,
    n_relevant: ArrayLike | None = None,
) -> float:
    """The share of a query's class that is among its first `r` hits, averaged over queries.

    Parameters
    ----------
    y_true : array-like of shape (n_queries,)
        The label of each query.
    y_ranked : array-like of shape (n_queries, n_hits)
        The labels of its hits, best first.
    r : int, default=None
        The scope, by default `n_hits`.
    n_relevant : int or array-like of shape (n_queries,), default=None
        How many right answers each query has; one with none scores 0. Without it, `y_ranked`
        must rank the whole collection.

    Returns
    -------
    recall : float
        From 0 to 1.

    Examples
    --------
    >>> from sktexton.metrics import recall_at_r
    >>> recall_at_r(["a"], [["a", "b", "a"]], r=2, n_relevant=4)
    0.25
    """
    relevant = _relevance(y_true, y_ranked)
    found = relevant[:, : _scope(r, relevant)].sum(axis=1)
    return float(np.mean(found / _divisors(y_true, y_ranked, relevant, n_relevant)))


def mean_average_precision(
    y_true: ArrayLike,
    y_ranked: ArrayLike,
    r: int | None = None,
    *,
    n_relevant: ArrayLike | None = None,
) -> float:
    """The precision at each right answer's rank, averaged over answers and then over queries.

    A right answer that is not among the first `r` hits adds 0, as in trec_eval.

    Parameters
    ----------
    y_true, y_ranked, r, n_relevant
        As for `recall_at_r`.

    Returns
    -------
    mean_average_precision : float
        From 0 to 1.

    Examples
    --------
    >>> from sktexton.metrics import mean_average_precision
    >>> mean_average_precision(["a"], [["a", "b", "b", "a"]])  # (1/1 + 2/4) / 2
    0.75
    """
    relevant = _relevance(y_true, y_ranked)
    top = relevant[:, : _scope(r, relevant)]
    sums = np.sum(top.cumsum(axis=1) / np.arange(1, top.shape[1] + 1), axis=1, where=top)
    return float(np.mean(sums / _divisors(y_true, y_ranked, relevant, n_relevant)))


def _relevance(y_true: ArrayLike, y_ranked: ArrayLike) -> np.ndarray:
    labels, ranked = np.asarray(y_true), np.asarray(y_ranked)
    if labels.ndim != 1 or ranked.ndim != 2 or not 0 < len(labels) == len(ranked):
        raise ValueError(
            "y_true must have the shape (n_queries,) and y_ranked (n_queries, n_hits); "
            f"got {labels.shape} and {ranked.shape}."
        )
    if ranked.size and isinstance(labels[0], str) != isinstance(ranked[0, 0], str):
        raise ValueError("y_true and y_ranked mix text and numbers. Were indices given as labels?")
    return ranked == labels[:, None]


def _scope(r: int | None, relevant: np.ndarray) -> int:
    r = max(relevant.shape[1], 1) if r is None else r
    check_integer(r, "r", 1)
    return r


def _divisors(
    y_true: ArrayLike, y_ranked: ArrayLike, relevant: np.ndarray, n_relevant: ArrayLike | None
) -> np.ndarray:
    n_listed = relevant.sum(axis=1)
    if n_relevant is None:
        # Whole rankings all hold the same labels, once any left-out query is put back.
        candidates = np.asarray(y_ranked), np.column_stack([y_true, y_ranked])
        if not any((rows == rows[0]).all() for rows in map(np.sort, candidates)):
            raise ValueError("y_ranked does not rank the whole collection, so pass n_relevant.")
        return np.maximum(n_listed, 1)
    counts = np.asarray(n_relevant)
    if counts.shape not in ((), n_listed.shape) or (counts < n_listed).any():
        raise ValueError("n_relevant needs a count for each query, no less than its right hits.")
    return np.maximum(counts, 1)

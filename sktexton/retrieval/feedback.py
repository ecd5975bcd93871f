"""One query made of several images: more like these, less like those."""

from typing import Any

import numpy as np

from .._validation import check_integer
from ._base import rank_without
from .retrieve import ranker_and_queries

PUSH = 0.3  # The weight of the unwanted images, where the wanted ones weigh 1.


def retrieve_like(
    estimator: Any,
    like: Any,
    unlike: Any = None,
    n_neighbors: int = 12,
    *,
    exclude: Any = (),
    return_distance: bool = True,
) -> Any:
    """Rank the stored images for one query that is made of several.

    The query is the mean of the `like` vectors, moved away from the mean of the `unlike` ones
    (Rocchio's method). For a round of feedback, pass the first query and its right hits as
    `like`, its wrong hits as `unlike`, and all of those hits as `exclude`.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `retrieve` takes.
    like : list of images
        At least one.
    unlike : list of images, default=None
    n_neighbors : int, default=12
    exclude : array-like of int, default=()
        Positions of stored images to leave out, such as those already seen.
    return_distance : bool, default=True

    Returns
    -------
    distances : ndarray of shape (n_hits,)
        Only if `return_distance`.
    indices : ndarray of shape (n_hits,)

    Examples
    --------
    >>> from sktexton import Retriever, retrieve_like
    >>> retriever = Retriever(metric="euclidean").fit([[0], [2], [4], [6]])
    >>> retrieve_like(retriever, like=[[3], [5]], n_neighbors=1)
    (array([0.]), array([2]))
    >>> retrieve_like(retriever, [[3], [5]], unlike=[[1]], n_neighbors=2, return_distance=False)
    array([3, 2])
    """
    check_integer(n_neighbors, "n_neighbors", 1)
    if like is None or not len(like):
        raise ValueError("like must hold at least one image.")
    exclude = list(exclude)
    if exclude and np.asarray(exclude).dtype.kind not in "iu":
        raise ValueError("exclude must hold the positions of stored images, as integers.")
    ranker, liked = ranker_and_queries(estimator, like)
    has_unlike = unlike is not None and len(unlike)
    unliked = ranker_and_queries(estimator, unlike)[1] if has_unlike else ()
    query = combine_queries(np.asarray(liked), np.asarray(unliked))
    if hasattr(liked, "columns"):  # The ranker was fitted on named columns, and expects them.
        query = type(liked)(dict(zip(liked.columns, query.T, strict=True)))
    distances, indices = rank_without(ranker, query, int(n_neighbors), exclude)
    return (distances[0], indices[0]) if return_distance else indices[0]


def combine_queries(liked: np.ndarray, unliked: np.ndarray) -> np.ndarray:
    """Return one query row, on the scale of the given ones."""
    query = liked.mean(axis=0, keepdims=True)
    if len(unliked):
        query = (query - PUSH * unliked.mean(axis=0)) / (1 - PUSH)
        # A feature that no example takes below zero may be a count, which cannot go there.
        if min(liked.min(), unliked.min()) >= 0:
            query = np.maximum(query, 0)
    return query

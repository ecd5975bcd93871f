"""Scores several methods on one labelled collection, query by query."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.model_selection import check_cv
from sklearn.utils import (
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
    get_tags,
)

from .._validation import check_flag, check_integer
from ..duplicates import saved_again
from ..images import as_image_list
from ..retrieval import (
    Retriever,
    check_held_out,
    learns_from_labels,
    precision_sums,
    rank_without,
    ranker_and_queries,
)
from .ranking import normalized_ranks
from .results import Evaluation, measures_at


class Split(NamedTuple):
    stored: np.ndarray
    queries: np.ndarray
    n_answers: np.ndarray  # For each query, the right hits that there are to find.


def evaluate(
    methods: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    r: int | Sequence[int] | None = None,
    cv: Any = None,
    groups: Any = None,
    drop_copies: bool = True,
    max_queries: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Score pipelines on the same queries, none of which counts as its own hit.

    Parameters
    ----------
    methods : dict of str to estimator
        Rankers, or pipelines that end in one. Clones of them are fitted. A value may also be
        vectors with a row for each of `X`, which are ranked by cosine, or a pair of such vectors
        and the estimator to give them to.
    X : list of images, or array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        A hit is right if it has the query's label. An image with no right hit to find is no query.
    r : int or list of int, default=None
        The scope of precision and recall, or several. None is 12, or fewer for small classes.
    cv : int, splitter or iterable of splits, default=None
        Each training part is stored, and its test part queries it. None stores all the images and
        leaves each out in turn, which is refused for a method that learns from labels.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that takes them, such as ``GroupKFold``.
    drop_copies : bool, default=True
        Leave out an image that is an earlier one, resized or saved again, since it is a free hit.
        Of vectors, only equal ones count. False keeps a published set whole.
    max_queries : int, default=None
        Draw no more queries than this from each split. Each ranks the whole collection.
    random_state : int, RandomState or None, default=0
        Seeds that draw.
    n_jobs : int, default=None
        The number of threads that look for copies.

    Returns
    -------
    rows : Evaluation

    Examples
    --------
    >>> from sktexton import Retriever
    >>> from sktexton.metrics import evaluate
    >>> rows = evaluate({"L1": Retriever()}, [[1], [2], [2], [8], [9]], list("aaabb"))
    >>> len(rows), rows.copies, rows.summary()[0]
    (4, [2], {'method': 'L1', 'measure': 'precision', 'mean': 1.0, 'low': 1.0, 'high': 1.0})
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError("methods must be a dict from names to estimators, and not be empty.")
    check_flag(drop_copies, "drop_copies")
    check_integer(1 if max_queries is None else max_queries, "max_queries", 1)
    is_list = isinstance(r, Iterable) and not isinstance(r, str)
    scopes: list[Any] = list(r) if is_list else [1 if r is None else r]  # type: ignore[arg-type]
    for scope in scopes or [r]:
        check_integer(scope, "r", 1)
    X, y, rng = _as_rows(X), column_or_1d(y), check_random_state(random_state)
    check_consistent_length(X, y)
    if any(label is None or label != label for label in y.tolist()):
        raise ValueError("y has blank labels. Leave those images out.")
    inputs = {name: _input_of(name, method, X) for name, method in methods.items()}
    methods = {name: method for name, (_, method) in inputs.items()}
    kinds = {get_tags(method).input_tags.pairwise for data, method in inputs.values() if data is X}
    are_distances, *mixed = kinds or {False}
    if mixed:
        raise ValueError("Methods on precomputed distances need a call of their own.")
    copies = _copies(X, are_distances, n_jobs) if drop_copies else []
    kept = np.setdiff1d(np.arange(len(y)), copies)

    classes = np.unique(y, return_inverse=True)[1]
    parts = None if cv is None else check_cv(cv, y, classifier=True).split(X, y, groups)
    splits = list(_splits(parts, kept, classes, max_queries, rng))
    if not splits:
        raise ValueError("No query has a right hit to find: a class needs two different images.")
    all_answers = np.concatenate([split.n_answers for split in splits])
    scopes = (
        [min(12, int(np.median(all_answers)))] if r is None else [*map(int, dict.fromkeys(scopes))]
    )
    r = scopes if is_list else scopes[0]

    rows, labels = [], y.tolist()
    for name, method in methods.items():
        for stored, asked, n_answers in splits:
            rankings = _rankings(
                method, inputs[name][0], y, stored, asked, is_held_out=cv is not None
            )
            for query, n, hits in zip(asked.tolist(), n_answers, rankings, strict=True):
                values = _scores(classes[hits] == classes[query], n, scopes, all_answers.max())
                scores = dict(zip(measures_at(r), map(float, values), strict=True))
                rows.append({"method": name, "query": query, "label": labels[query], **scores})
    learners = [str(name) for name, method in methods.items() if learns_from_labels(method)]
    protocol = (
        f"{_sizes(splits, classes, cv is not None)} A query does not count as its own hit. "
        + (f"Copies left out: {len(copies)}. " if drop_copies else "Copies count as hits. ")
        + "Labels are used only to score"
        + (f", but {', '.join(learners)} also used those of stored images." if learners else ".")
    )
    return Evaluation(rows, protocol, r, copies)


def _sizes(splits: list[Split], classes: np.ndarray, is_held_out: bool) -> str:
    n_queries, sizes = sum(len(s.queries) for s in splits), [len(s.stored) for s in splits]
    n_classes = len(set(classes[np.concatenate([split.stored for split in splits])]))
    if not is_held_out:
        return f"Leave-one-out: {n_queries} queries among {sizes[0]} images in {n_classes} classes."
    kind = f"Held out, in {len(splits)} splits" if splits[1:] else "Held out"
    n_stored = f"{min(sizes)} to {max(sizes)}" if min(sizes) < max(sizes) else sizes[0]
    return f"{kind}: {n_queries} queries against {n_stored} stored images in {n_classes} classes."


def _splits(
    parts: Iterable[Any] | None,
    kept: np.ndarray,
    classes: np.ndarray,
    max_queries: int | None,
    rng: np.random.RandomState,
) -> Iterator[Split]:
    """Yield the kept images of each training and test part. None is leave-one-out."""
    positions, is_held_out = np.arange(len(classes)), parts is not None
    for train, test in [(kept, kept)] if parts is None else parts:
        stored = np.intersect1d(positions[train], kept)
        asked = np.intersect1d(positions[test], kept)
        if is_held_out and np.isin(asked, stored).any():
            raise ValueError("A split of cv stores some of its own queries.")
        n_answers = np.bincount(classes[stored], minlength=len(classes))[classes]
        if not is_held_out:
            n_answers -= 1
        asked = np.sort(rng.permutation(asked[n_answers[asked] > 0])[:max_queries])
        if len(asked):
            yield Split(stored, asked, n_answers[asked])


def _as_rows(X: Any) -> Any:
    """Return a matrix of vectors, or else a list of images."""
    if issparse(X):
        raise TypeError("Sparse vectors cannot be ranked. Use X.toarray().")
    rows = np.asarray(X) if hasattr(X, "__array__") else X
    first = np.asarray(rows[0] if len(rows) else None)
    are_vectors = first.ndim == 1 and first.dtype.kind in "biuf"
    return np.array(list(rows)) if are_vectors else as_image_list(X)


def _input_of(name: str, method: Any, X: Any) -> tuple[Any, Any]:
    """Return what a method is given, and its estimator."""
    if hasattr(method, "fit"):
        return X, method
    if isinstance(method, str):
        raise ValueError(f"{method!r} is a name. Pass make_retrieval_pipeline({method!r}).")
    is_pair = isinstance(method, tuple) and len(method) == 2 and hasattr(method[1], "fit")
    vectors, estimator = method if is_pair else (method, Retriever(metric="cosine"))
    vectors = check_array(vectors, input_name=str(name))
    if len(vectors) != len(X):
        raise ValueError(f"{name!r} has {len(vectors)} vectors, and X has {len(X)} images.")
    return vectors, estimator


def _copies(X: Any, are_distances: bool, n_jobs: int | None) -> list[int]:
    if isinstance(X, list):
        return saved_again(X, n_jobs)
    if are_distances:  # Between copies, they may be 0 only to within rounding.
        return np.flatnonzero(np.tril(1e-6 * X.max() >= X, -1).any(axis=1)).tolist()
    return np.setdiff1d(np.arange(len(X)), np.unique(X, axis=0, return_index=True)[1]).tolist()


def _rankings(
    method: Any, X: Any, y: np.ndarray, stored: np.ndarray, asked: np.ndarray, is_held_out: bool
) -> Iterator[np.ndarray]:
    """Yield each query's whole ranking, one at a time, as positions in X."""

    def part(rows: np.ndarray) -> Any:
        if isinstance(X, list):
            return [X[row] for row in rows]
        return X[np.ix_(rows, stored)] if get_tags(method).input_tags.pairwise else X[rows]

    fitted = clone(method).fit(part(stored), y[stored])
    ranker, queries = ranker_and_queries(fitted, part(asked))
    if not is_held_out:
        ranker_and_queries(fitted, None)  # It refuses a step that learned from labels.
    check_held_out(ranker, queries)
    for row, query in enumerate(asked):
        own = [] if is_held_out else [stored.searchsorted(query)]
        yield stored[rank_without(ranker, queries[row : row + 1], len(stored), own)[1][0]]


def _scores(
    is_right: np.ndarray, n_answers: int, scopes: list[int], most_answers: int
) -> list[Any]:
    n_found = np.array([is_right[:r].sum() for r in scopes])
    return [
        *n_found / scopes,
        *n_found / n_answers,
        precision_sums(is_right[None])[0] / n_answers,
        normalized_ranks(is_right[None], np.array([n_answers]), most_answers)[0],
    ]

"""The ranking measures as scorers for ``GridSearchCV`` and ``cross_validate``."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d, gen_batches

from .._validation import check_integer
from ..retrieval.retrieve import ranker_and_queries
from .ranking import mean_average_precision, precision_at_r, recall_at_r

BATCH_HITS = 2**22  # The most hits that are held at once for held-out queries.


@dataclass(frozen=True, repr=False)
class RankingScorer:
    """Called as ``scorer(estimator, X, y)``. A class, since a closure would not pickle."""

    measure: Callable[..., float]
    r: int | None

    def __post_init__(self) -> None:
        if self.r is not None or self.measure is not mean_average_precision:
            check_integer(self.r, "r", 1)

    def __repr__(self) -> str:
        return f"{self.measure.__name__}_scorer({self.r})"

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        scores, sizes = [], []
        for labels, ranked, n_relevant in ranked_labels(estimator, X, y, self.r):
            counts = {} if self.measure is precision_at_r else {"n_relevant": n_relevant}
            scores.append(self.measure(labels, ranked, self.r, **counts))
            sizes.append(len(labels))
        return float(np.average(scores, weights=sizes))


def ranked_labels(
    estimator: Any, X: Any, y: Any, n_hits: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of the queries' labels, their hits' labels, and their numbers of answers."""
    ranker, queries = ranker_and_queries(estimator, X)
    stored = stored_labels(ranker)
    if y is None and X is not None:
        raise ValueError("Scoring needs the queries' labels, y.")
    y = column_or_1d(stored if y is None else y)
    check_consistent_length(stored if X is None else queries, y)
    class_sizes = Counter(stored.tolist())
    n_relevant = np.array([class_sizes[label] for label in y.tolist()])
    n_hits = n_hits or len(stored)
    if X is None:
        yield y, stored[ranker.kneighbors(None, n_hits, False)], n_relevant - (stored == y)
        return
    for batch in gen_batches(len(y), max(BATCH_HITS // n_hits, 1)):
        yield y[batch], stored[ranker.kneighbors(queries[batch], n_hits, False)], n_relevant[batch]


def stored_labels(ranker: Any) -> np.ndarray:
    if not hasattr(ranker, "labels_"):
        raise TypeError(
            f"{type(ranker).__name__} does not expose the stored labels. "
            "End the pipeline in sktexton's Retriever instead."
        )
    if ranker.labels_ is None:
        raise ValueError(f"{type(ranker).__name__} was fitted without labels: pass y to fit.")
    return ranker.labels_


def precision_at_r_scorer(r: int) -> RankingScorer:
    """Make a scorer of `precision_at_r`.

    Call it as ``scorer(estimator, X, y)`` on anything that `retrieve` takes, or pass it as
    ``scoring``. With ``X=None`` it scores leave-one-out on the stored images.

    Examples
    --------
    >>> from sktexton import Retriever
    >>> from sktexton.metrics import precision_at_r_scorer
    >>> retriever = Retriever().fit([[1], [2], [9]], ["a", "a", "b"])
    >>> precision_at_r_scorer(2)(retriever, [[1], [8]], ["a", "b"])
    0.75
    """
    return RankingScorer(precision_at_r, r)


def recall_at_r_scorer(r: int) -> RankingScorer:
    """Make a scorer of `recall_at_r`. It is used like `precision_at_r_scorer`."""
    return RankingScorer(recall_at_r, r)


def mean_average_precision_scorer(r: int | None = None) -> RankingScorer:
    """Make a scorer of `mean_average_precision`, over whole rankings unless `r` is given.

    It is used like `precision_at_r_scorer`. Leave-one-out holds all the rankings at once, so on
    a large collection give `r` or held-out queries.
    """
    return RankingScorer(mean_average_precision, r)

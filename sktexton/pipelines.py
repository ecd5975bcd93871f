"""Ready-made pipelines: each descriptor with its own distance."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from ._validation import check_choice
from .descriptors import (
    MTCDTransformer,
    MTHTransformer,
    TCMTransformer,
    TextonEmbedding,
    TFIIFTransformer,
)
from .retrieval import GraphReRanker, LabelReRanker, Retriever

METHODS: dict[str, tuple[Callable[..., Any], str]] = {
    "embedding": (TextonEmbedding, "cosine"),
    "mth": (MTHTransformer, "weighted_l1"),
    "mtcd": (MTCDTransformer, "modified_canberra"),
    "tcm": (TCMTransformer, "weighted_l1"),
    "tfiif": (partial(TFIIFTransformer, smooth_iif=True, sublinear_tf=True), "cosine"),
}
RERANKERS = {"graph": GraphReRanker, "labels": LabelReRanker}


def make_retrieval_pipeline(
    method: str = "embedding", refine: str | None = None, n_jobs: int | None = None
) -> Pipeline:
    """Build a pipeline of a descriptor and a ranker with that descriptor's distance.

    Parameters
    ----------
    method : {"embedding", "mth", "mtcd", "tcm", "tfiif"}, default="embedding"
        "tfiif" has ``smooth_iif`` and ``sublinear_tf`` on, since they score far better.
    refine : {None, "graph", "labels"}, default=None
        "graph" re-ranks by `GraphReRanker`, with no labels. "labels" re-ranks by
        `LabelReRanker`, which needs a label for each stored image and none for a query.
    n_jobs : int, default=None
        The number of threads in each step. -1 is all of them.

    Returns
    -------
    pipeline : Pipeline
        Its steps are named "describe" and "rank".

    Examples
    --------
    >>> from sktexton import make_retrieval_pipeline
    >>> make_retrieval_pipeline("mth")
    Pipeline(steps=[('describe', MTHTransformer()), ('rank', Retriever())])
    """
    check_choice(method, "method", list(METHODS))
    check_choice(refine, "refine", [None, *RERANKERS])
    descriptor, metric = METHODS[method]
    ranker = Retriever(metric=metric, n_jobs=n_jobs)
    if refine is not None:
        ranker = RERANKERS[refine](ranker)
    return Pipeline([("describe", descriptor(n_jobs=n_jobs)), ("rank", ranker)])

"""Ready-made pipelines: each descriptor with its own distance."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.pipeline import Pipeline

from .descriptors import MTCDTransformer, MTHTransformer, TCMTransformer, TFIIFTransformer
from .retrieval import Retriever

METHODS: dict[str, tuple[Callable[..., Any], str]] = {
    "mth": (MTHTransformer, "weighted_l1"),
    "mtcd": (MTCDTransformer, "modified_canberra"),
    "tcm": (TCMTransformer, "weighted_l1"),
    "tfiif": (partial(TFIIFTransformer, smooth_iif=True, sublinear_tf=True), "cosine"),
}


def make_retrieval_pipeline(method: str, n_jobs: int | None = None) -> Pipeline:
    """Build a pipeline of a descriptor and a `Retriever` with that descriptor's distance."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}; got {method!r}.")
    descriptor, metric = METHODS[method]
    ranker = Retriever(metric=metric, n_jobs=n_jobs)
    return Pipeline([("describe", descriptor(n_jobs=n_jobs)), ("rank", ranker)])

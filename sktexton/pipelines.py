"""The one list of methods, and ready-made pipelines of them.

``--help`` shows the list, so the estimators are imported only when a pipeline is made.
"""

from collections.abc import Collection
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import sktexton

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


class Method(NamedTuple):
    estimator: str
    metric: str
    settings: tuple[tuple[str, Any], ...] = ()

    def descriptor(self, **parameters: Any) -> Any:
        return getattr(sktexton, self.estimator)(**dict(self.settings), **parameters)


METHODS = {
    "embedding": Method("TextonEmbedding", "cosine"),
    "hybrid": Method("TextonEmbedding", "cosine", (("model", "facebook/dinov2-small"),)),
    "siglip": Method("TextonEmbedding", "cosine", (("model", "google/siglip2-base-patch16-224"),)),
    "mth": Method("MTHTransformer", "weighted_l1"),
    "mtcd": Method("MTCDTransformer", "modified_canberra"),
    "tcm": Method("TCMTransformer", "weighted_l1"),
    "tfiif": Method("TFIIFTransformer", "cosine", (("smooth_iif", True), ("sublinear_tf", True))),
    "color_histogram": Method("ColorHistogram", "cityblock"),
    "lbp": Method("LocalBinaryPatterns", "cityblock"),
}
WITHOUT_DOWNLOAD = [name for name in METHODS if "model" not in dict(METHODS[name].settings)]
# Bounds for the papers' descriptors: a crowd of icons must not shrink the pictures to nothing, and
# camera photos need not be decoded in full.
MIN_AREA, MAX_AREA = 64 * 64, 250_000


def working_area(descriptor: Any, areas: Collection[int]) -> int:
    """Choose ``n_pixels`` for a folder of images of these areas, if a descriptor leaves it open."""
    n_pixels = descriptor.n_pixels
    if n_pixels == "auto":
        n_pixels = min(max(median(areas or [0]), MIN_AREA), MAX_AREA)
    return int(n_pixels)


def make_retrieval_pipeline(
    method: str = "embedding", refine: str | None = None, n_jobs: int | None = None
) -> "Pipeline":
    """Build a pipeline of a descriptor and a ranker with that descriptor's distance.

    Parameters
    ----------
    method : str, default="embedding"
        Also "hybrid" and "siglip"; the papers' "mth", "mtcd", "tcm" and "tfiif"; and the baselines
        "color_histogram" and "lbp". "hybrid" and "siglip" each put a pretrained network beside
        the embedding, and need the ``neural`` extra.
        "tfiif" has ``smooth_iif`` and ``sublinear_tf`` on, since they score far better.
    refine : {None, "graph", "labels", "match"}, default=None
        "graph" re-ranks by `GraphReRanker`, with no labels. "labels" re-ranks by
        `LabelReRanker`, which needs a label for each stored image and none for a query.
        "match" adds the evidence of keypoints, as an index does. It needs one of the first three.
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
    from sklearn.pipeline import Pipeline

    from ._validation import check_choice
    from .matching import MatchableEmbedding, MatchReRanker
    from .retrieval import GraphReRanker, LabelReRanker, Retriever

    rerankers = {"graph": GraphReRanker, "labels": LabelReRanker}
    check_choice(method, "method", list(METHODS))
    check_choice(refine, "refine", [None, *rerankers, "match"])
    if refine == "match":
        check_choice(method, "method, with refine='match',", ["embedding", "hybrid", "siglip"])
        describe = MatchableEmbedding(**dict(METHODS[method].settings), n_jobs=n_jobs)
        return Pipeline([("describe", describe), ("rank", MatchReRanker(n_jobs=n_jobs))])
    ranker = Retriever(metric=METHODS[method].metric, n_jobs=n_jobs)
    if refine is not None:
        ranker = rerankers[refine](ranker)
    return Pipeline([("describe", METHODS[method].descriptor(n_jobs=n_jobs)), ("rank", ranker)])

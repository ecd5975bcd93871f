"""The one list of methods. It imports nothing, so that ``--help`` can show it at once."""

from typing import Any, NamedTuple

import sktexton


class Method(NamedTuple):
    estimator: str
    metric: str
    settings: tuple[tuple[str, Any], ...] = ()
    graph_helps: bool = True  # Whether `GraphReRanker` raises its precision, so an index uses it.

    def descriptor(self, **parameters: Any) -> Any:
        return getattr(sktexton, self.estimator)(**dict(self.settings), **parameters)


METHODS = {
    "embedding": Method("TextonEmbedding", "cosine"),
    "mth": Method("MTHTransformer", "weighted_l1"),
    "mtcd": Method("MTCDTransformer", "modified_canberra"),
    "tcm": Method("TCMTransformer", "weighted_l1", graph_helps=False),
    "tfiif": Method("TFIIFTransformer", "cosine", (("smooth_iif", True), ("sublinear_tf", True))),
}

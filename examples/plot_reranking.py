"""
Before and after re-ranking
===========================

``refine="graph"`` moves up the hits that share the query's neighbourhood. It uses no labels, and
works with any descriptor: here, MTH. The two queries shown are those that it helps the most and
the least.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktexton import make_retrieval_pipeline, retrieve
from sktexton.datasets import load_samples
from sktexton.plotting import ReRankingDisplay

images, labels = load_samples(return_X_y=True)
is_query = np.arange(len(images)) % 4 == 1
stored, y_stored = images[~is_query], labels[~is_query]
queries, y_query = images[is_query], labels[is_query]

n_right = {}
for refine in (None, "graph"):
    pipeline = make_retrieval_pipeline("mth", refine).fit(stored, y_stored)
    hits = retrieve(pipeline, queries, 8, return_distance=False)
    n_right[refine] = (y_stored[hits] == y_query[:, None]).sum(axis=1)
    print(f"refine={refine!r}: P@8 on held-out queries is {n_right[refine].mean() / 8:.1%}")

shown = np.argsort(n_right["graph"] - n_right[None])[[-1, 0]]
ReRankingDisplay.from_estimator(pipeline, stored, queries[shown], y_query[shown])
plt.show()

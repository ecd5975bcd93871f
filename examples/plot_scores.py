"""
Compare descriptors
===================

Each tile is a query in turn, left out of its own hits. A tile has 15 right answers, so precision
must fall from there on.
"""

import matplotlib.pyplot as plt

from sktexton import make_retrieval_pipeline
from sktexton.datasets import load_samples
from sktexton.plotting import ClassPrecisionDisplay, ScopeDisplay

samples = load_samples()
pipelines = {
    method: make_retrieval_pipeline(method).fit(samples.data, samples.target)
    for method in ("embedding", "mth", "mtcd", "tfiif", "tcm")
}
ScopeDisplay.from_estimators(pipelines)

# %%
# The tiles of a texture find each other. Those of a scene have less in common.

ClassPrecisionDisplay.from_estimator(pipelines["embedding"], target_names=samples.target_names)
plt.show()

"""
Search by example
=================

Every fourth tile of the samples is held out as a query, and the rest are stored. The labels only
mark the hits right or wrong.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktexton import make_retrieval_pipeline
from sktexton.datasets import load_samples
from sktexton.plotting import RetrievalDisplay

images, labels = load_samples(return_X_y=True)
is_query = np.arange(len(images)) % 4 == 1
stored, queries = images[~is_query], images[is_query]
pipeline = make_retrieval_pipeline().fit(stored, labels[~is_query])

shown = [1, 17, 21]
RetrievalDisplay.from_estimator(pipeline, stored, queries[shown], labels[is_query][shown])
plt.show()

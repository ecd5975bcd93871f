"""
Tune k and K
============

``k`` is the constant in the weighted L1 distance, and ``K`` the number of hits that vote. The score
is precision at 5 on held-out queries. The vote uses the labels of the stored images.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sktexton import KNNReRanker, MTCDTransformer, Retriever
from sktexton.datasets import load_samples
from sktexton.metrics import precision_at_r_scorer
from sktexton.plotting import GridSearchDisplay

pipeline = Pipeline([("mtcd", MTCDTransformer()), ("rank", KNNReRanker(Retriever()))])
grid = {"rank__estimator__k": [1, 10, 100, 1000], "rank__K": [1, 10, 15, 30]}
search = GridSearchCV(pipeline, grid, scoring=precision_at_r_scorer(5), cv=4)
search.fit(*load_samples(return_X_y=True))

GridSearchDisplay.from_search(search)
plt.show()

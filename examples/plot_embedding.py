"""
The stages of the embedding
===========================

The image is resampled, and each small window of it is assigned to its nearest textons. The feature
vector records how the windows of each texton differ from it. A projection, which is learned from
the collection without labels, then shortens that to 256 values.
"""

import matplotlib.pyplot as plt
from skimage import data

from sktexton import TextonEmbedding
from sktexton.datasets import load_samples
from sktexton.plotting import EmbeddingDisplay

embedding = TextonEmbedding().fit(load_samples().data)
EmbeddingDisplay.from_estimator(embedding, data.coffee())
plt.show()

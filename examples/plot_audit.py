"""
Audit a labelled data set
=========================

Before you train on a set of images, look for three common faults: near-duplicates, which leak from
the training part into the test part; wrong labels; and images that do not belong. Here all three
are planted in the built-in samples, so that you can see whether they are found.
"""

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageOps
from skimage import data
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import LocalOutlierFactor

from sktexton import TextonEmbedding, make_retrieval_pipeline, near_duplicate_groups
from sktexton.datasets import load_samples

samples = load_samples()
images, labels = list(map(Image.fromarray, samples.data)), samples.target_names[samples.target]

copied = [2, 37, 70, 101]
images += [
    ImageOps.scale(images[2], 0.7),
    ImageOps.mirror(images[37]),
    ImageOps.crop(images[70], 6),
    images[101].rotate(90),
]
foreign = [data.text(), data.checkerboard(), data.colorwheel()]
images += [ImageOps.fit(Image.fromarray(each), images[0].size).convert("RGB") for each in foreign]
labels = np.concatenate([labels, labels[copied], labels[[0, 20, 40]]])
mislabelled = [5, 41, 60]
labels[mislabelled] = labels[[100, 150, 10]]


def show(positions, titles, heading):
    figure, row = plt.subplots(1, len(positions), figsize=(10, 2.1), layout="constrained")
    figure.suptitle(heading)
    for axes, position, title in zip(row, positions, titles, strict=True):
        axes.imshow(images[position])
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()


# %%
# Near-duplicates
# ---------------
#
# ``near_duplicate_groups`` gives one number to all the versions of a picture. Besides the four
# planted pairs, it finds two tiles of plain sky that are all but equal.

groups = near_duplicate_groups(images)
repeated = [i for i in np.argsort(groups, kind="stable") if np.sum(groups == groups[i]) > 1]
show(repeated, [f"image {i}\ngroup {groups[i]}" for i in repeated], "Near-duplicates")

# %%
# A split that does not leak
# --------------------------
#
# A splitter that takes those groups keeps each on one side. An ordinary one does not.

cv = StratifiedGroupKFold(4, shuffle=True, random_state=0)
for splitter, given in (StratifiedKFold(4, shuffle=True, random_state=0), None), (cv, groups):
    splits = splitter.split(images, labels, given)
    n_leaks = sum(np.isin(groups[test], groups[train]).sum() for train, test in splits)
    print(f"{type(splitter).__name__}: {n_leaks} test images have a version in the training part")

# %%
# Likely wrong labels
# -------------------
#
# Each image is classified by a pipeline that has seen neither it nor its near-duplicates. A label
# is suspect if another class gets a higher probability. The most suspect come first, and a person
# should decide on each.

classifier = make_retrieval_pipeline(refine="labels")
chances = cross_val_predict(
    classifier, images, labels, groups=groups, cv=cv, method="predict_proba"
)
classes, given = np.unique(labels, return_inverse=True)
doubt = chances.max(axis=1) - chances[np.arange(len(images)), given]
suspects, guesses = np.argsort(-doubt)[: np.sum(doubt > 0)], classes[chances.argmax(axis=1)]
titles = [f"image {i}\nlabelled {labels[i]}\nlooks like {guesses[i]}" for i in suspects]
show(suspects, titles, "Suspect labels")
print(f"Planted wrong labels: {mislabelled}. Suspect: {suspects.tolist()}.")

# %%
# Outliers
# --------
#
# An outlier lies further from its neighbours than they do from theirs. The features are used
# without the learned projection, which would drop just what sets such an image apart. The factor
# only ranks images for a person to look at: an unusual tile of a photo scores high too.

features = TextonEmbedding(adapt=False).fit_transform(images)
factors = -LocalOutlierFactor(10, metric="cosine").fit(features).negative_outlier_factor_
outliers = np.argsort(-factors)[:8]
show(outliers, [f"image {i}\nfactor {factors[i]:.2f}" for i in outliers], "The strongest outliers")
print(f"Planted outliers: {[196, 197, 198]}. The strongest: {outliers.tolist()}.")
plt.show()

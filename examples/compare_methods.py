"""Score the embedding beside the papers' descriptors and two baselines, on held-out queries.

Usage: python examples/compare_methods.py DATA_FOLDER [--parts]

The queries are every 10th file of Corel-10k, every 5th of Wang and every 6th of Batik300.
Everything is fitted on the rest, and only the rest is searched, so a query is never its own hit.
Only the "labels" columns use labels, and only those of the stored images.

--parts leaves out one part of the embedding at a time. It is for choosing settings, so it never
touches those queries: it splits the stored images again in the same way.
"""

import argparse
from pathlib import Path

import numpy as np
from skimage.color import rgb2gray
from skimage.feature import local_binary_pattern
from skimage.util import img_as_ubyte
from sklearn.preprocessing import FunctionTransformer

from sktexton import Retriever, TextonEmbedding, read_image, retrieve_like
from sktexton.datasets import load_batik300, load_corel, load_wang
from sktexton.metrics import precision_at_r_scorer
from sktexton.pipelines import METHODS, RERANKERS

# The loader, the folder, the step between queries, and the scope.
SETS = {
    "Corel-10k P@12": (load_corel, "corel10k", 10, 12),
    "Wang P@20": (load_wang, "wang", 5, 20),
    "Batik300 P@5": (load_batik300, "batik300", 6, 5),
}


def without(block):
    return {"_block_weights": TextonEmbedding._block_weights | {block: 0}}


PARTS = {
    "All parts": {},
    "No colour histogram": without("colors"),
    "No fixed textons": without("fixed"),
    "No learned 4x4 textons": without("small"),
    "No learned 8x8 textons": without("large"),
    "No neighbours in the projection": {"_n_neighbors": 0},
    "No altered copies in the projection": {"_n_copies": 0},
}


def color_histogram(rgb):
    return np.bincount(((rgb >> 5) @ [64, 8, 1]).ravel(), minlength=512)


def binary_patterns(rgb):
    codes = local_binary_pattern(img_as_ubyte(rgb2gray(rgb)), 8, 1, "nri_uniform")
    return np.bincount(codes.astype(int).ravel(), minlength=59)


def baseline(histogram):
    def describe(paths):
        counts = np.array([histogram(read_image(path)) for path in paths])
        return counts / counts.sum(axis=1, keepdims=True)

    return FunctionTransformer(describe), "cityblock"


def split(paths, labels, step):
    is_query = np.arange(len(paths)) % step == 0
    return (paths[~is_query], labels[~is_query]), (paths[is_query], labels[is_query])


def describe(descriptor, stored, queries):
    vectors = descriptor.fit_transform(stored[0])
    return (vectors, stored[1]), (descriptor.transform(queries[0]), queries[1])


def feedback(retriever, stored, queries, n=12):
    """Return the precision of the next n hits without, and with, marks on the first n."""
    (X, y), right = stored, []
    for query, label in zip(*queries, strict=True):
        seen, unseen = np.split(retriever.kneighbors([query], 2 * n, False)[0], 2)
        like, unlike = [query, *X[seen[y[seen] == label]]], X[seen[y[seen] != label]]
        hits = retrieve_like(retriever, like, unlike, n, exclude=seen, return_distance=False)
        right.append([y[unseen] == label, y[hits] == label])
    return np.mean(right, axis=(0, 2))


def print_table(heading, rows):
    print(f"\n| {heading} | {' | '.join(SETS)} |\n{'|---' * (1 + len(SETS))}|")
    for name, cells in rows.items():
        figures = (" / ".join(f"{100 * score:.1f}" for score in cell) for cell in cells)
        print(f"| {name} | {' | '.join(figures)} |")


def compare(folder):
    methods = {name: (make(n_jobs=-1), metric) for name, (make, metric) in METHODS.items()}
    methods["Colour histogram"] = baseline(color_histogram)
    methods["Local binary patterns"] = baseline(binary_patterns)
    rows = {name: [] for name in methods}
    marks = {}
    for title, (load, subfolder, step, r) in SETS.items():
        images = split(*load(folder / subfolder, return_X_y=True), step)
        for name, (descriptor, metric) in methods.items():
            stored, queries = describe(descriptor, *images)
            retriever = Retriever(metric=metric, n_jobs=-1)
            rankers = [retriever, *(reranker(retriever) for reranker in RERANKERS.values())]
            rows[name].append([precision_at_r_scorer(r)(x.fit(*stored), *queries) for x in rankers])
            if name == "embedding" and r >= 12:  # The first hits leave none of a batik's class.
                marks[title.split()[0]] = feedback(retriever, stored, queries)
    print_table('None / "graph" / "labels"', rows)
    print()
    for name, (before, after) in marks.items():
        print(f"{name}, 12 hits not yet seen: {before:.1%}, and {after:.1%} after feedback")


def compare_parts(folder):
    rows = {name: [] for name in PARTS}
    for load, subfolder, step, r in SETS.values():
        stored, _ = split(*load(folder / subfolder, return_X_y=True), step)
        images = split(*stored, step - 1)
        for name, changes in PARTS.items():
            embedding = type("Variant", (TextonEmbedding,), changes)(n_jobs=-1)
            inner, queries = describe(embedding, *images)
            retriever = Retriever(metric="cosine", n_jobs=-1).fit(*inner)
            scope = min(r, np.bincount(inner[1]).max())  # A batik has four photos left.
            rows[name].append([precision_at_r_scorer(scope)(retriever, *queries)])
    print_table("Inner split (Batik300 at P@4)", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("--parts", action="store_true")
    arguments = parser.parse_args()
    (compare_parts if arguments.parts else compare)(arguments.data_folder)

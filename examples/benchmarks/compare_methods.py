"""Score the embedding beside the papers' descriptors and two baselines, on held-out queries.

Usage: python compare_methods.py DATA_FOLDER [methods] [parts] [altered] [rotated]
           [neural] [held_out] [objects] [cost]
           [--method NAME] [--sets FOLDER ...]

The queries are every 10th file of Corel-10k, every 5th of Wang and DTD-10, and every 6th of
Batik300. Everything is fitted on the rest, and only the rest is searched, so a query is never its
own hit. Only the "labels" columns use labels, and only those of the stored images.

"parts" leaves out parts of the learned projection. It is for choosing settings, so it never touches
those queries: it splits the stored images again in the same way. "altered" scores the embedding on
re-saved, letterboxed and recoloured pictures, and "rotated" on rotated queries.
"neural" needs the "onnx" extra, and a quarter of an hour on two cores.

--method puts another method in the embedding's place in "altered", "rotated" and these three.
"held_out" scores it alone, and "objects" gives its top-1 accuracy on photos of stored objects, with
no keypoints. "cost" gives its CPU time for an image, over the embedding's.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from alterations import any_angle, border, colourway, from_three_sources, jpeg, open_rgb
from tasks import Grocery, product_of
from threadpoolctl import threadpool_limits

from sktexton import (
    GraphReRanker,
    ImageIndex,
    LabelReRanker,
    NeighborProjection,
    Retriever,
    TextonEmbedding,
    clear_cache,
    make_retrieval_pipeline,
    retrieve,
)
from sktexton.datasets import load_batik300, load_corel, load_folder, load_wang
from sktexton.metrics import precision_at_r_scorer
from sktexton.pipelines import METHODS, WITHOUT_DOWNLOAD

# The loader, the folder, the step between queries, and the cut-off.
SETS = {
    "Corel-10k P@12": (load_corel, "corel10k", 10, 12),
    "Wang P@20": (load_wang, "wang", 5, 20),
    "Batik300 P@5": (load_batik300, "batik300", 6, 5),
    "DTD-10 P@20": (load_folder, "dtd10", 5, 20),
}
NETWORK_WIDTH = 384  # The length of a DINOv2-small vector.

PARTS = {
    "The defaults": {},
    "`n_iter=1`": {"n_iter": 1},
    "`n_iter=0`: no neighbours": {"n_iter": 0},
    "No projection": None,
}


def split(paths, labels, step):
    is_query = np.arange(len(paths)) % step == 0
    return (paths[~is_query], labels[~is_query]), (paths[is_query], labels[is_query])


def describe(descriptor, stored, queries):
    vectors = descriptor.fit_transform(stored[0])
    return (vectors, stored[1]), (descriptor.transform(queries[0]), queries[1])


def print_table(heading, rows, columns=SETS):
    print(f"\n| {heading} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for name, cells in rows.items():
        figures = (" / ".join(f"{100 * score:.1f}" for score in cell) for cell in cells)
        print(f"| {name} | {' | '.join(figures)} |")


def compare(folder):
    methods = {
        name: (METHODS[name].descriptor(n_jobs=-1), METHODS[name].descriptor().default_metric)
        for name in WITHOUT_DOWNLOAD
    }
    rows = {name: [] for name in methods}
    for load, subfolder, step, r in SETS.values():
        images = split(*load(folder / subfolder, return_X_y=True), step)
        for name, (descriptor, metric) in methods.items():
            stored, queries = describe(descriptor, *images)
            retriever = Retriever(metric=metric, n_jobs=-1)
            rankers = [retriever, GraphReRanker(retriever), LabelReRanker(retriever)]
            rows[name].append([precision_at_r_scorer(r)(x.fit(*stored), *queries) for x in rankers])
    print_table('None / "graph" / "labels"', rows)


def compare_neural(folder):
    """The network is slow, so it sees each image once, for both rows."""
    rows = defaultdict(list)
    side_by_side = METHODS["hybrid"].descriptor(n_jobs=-1).set_params(adapt=False)
    for load, subfolder, step, r in SETS.values():
        both = describe(side_by_side, *split(*load(folder / subfolder, return_X_y=True), step))
        network = [(vectors[:, -NETWORK_WIDTH:], labels) for vectors, labels in both]
        hybrid = describe(NeighborProjection(), *both)
        for name, (stored, queries) in [("DINOv2-small", network), ("hybrid", hybrid)]:
            retriever = Retriever(metric="cosine").fit(*stored)
            rows[name].append([precision_at_r_scorer(r)(retriever, *queries)])
    print_table("No labels", rows)


def compare_held_out(folder, method):
    scores = []
    for load, subfolder, step, r in SETS.values():
        (stored, y), queries = split(*load(folder / subfolder, return_X_y=True), step)
        pipeline = make_retrieval_pipeline(method, n_jobs=-1).fit(stored, y)
        scores.append([precision_at_r_scorer(r)(pipeline, *queries)])
    print_table("No labels", {method: scores})


def object_tasks(folder):
    """Yield each task's name, its stored paths, its queries, and what gives a path's object."""
    grocery = Grocery(folder)
    products = grocery.cartons + grocery.produce
    yield "Grocery", grocery.photos(products), grocery.photos(products, "queries"), product_of

    def number(path):
        return int(path.stem.removeprefix("ukbench")) // 4

    photos = [p for p in sorted(folder.glob("objects/ukbench/*.jpg")) if number(p) % 3]
    yield "UKBench", photos[::4], [p for i, p in enumerate(photos) if i % 4], number

    def name(path):
        return path.name.partition("-")[0]

    views = (sorted(folder.glob(f"objects/eth80/{part}/*.jpg")) for part in ("stored", "queries"))
    yield "ETH-80", *([p for p in each if not name(p).endswith("3")] for each in views), name


def compare_objects(folder, method):
    """A third of UKBench's objects and a fifth of ETH-80's are neither stored nor asked for."""
    scores = {}
    for name, stored, queries, object_of in object_tasks(folder):
        pipeline = make_retrieval_pipeline(method, n_jobs=-1).fit(stored)
        firsts = [stored[hit] for hit in retrieve(pipeline, queries, 1)[1][:, 0]]
        is_right = [object_of(a) == object_of(b) for a, b in zip(firsts, queries, strict=True)]
        scores[f"{name} ({len(queries)} queries)"] = [np.mean(is_right)]
    print_table("Top-1 accuracy", {method: scores.values()}, scores)


@threadpool_limits.wrap(limits=1)
def compare_cost(folder, method):
    """The two take turns, and each decodes the files, extracts features and projects them."""
    for load, subfolder, _, _ in SETS.values():
        paths = load(folder / subfolder, return_X_y=True)[0]
        paths, times = paths[:: max(len(paths) // 50, 1)], []
        for descriptor in 5 * [METHODS[n].descriptor().fit(paths) for n in (method, "embedding")]:
            clear_cache()
            start = time.process_time()
            descriptor.transform(paths)
            times.append(time.process_time() - start)
        ratio = np.median(np.divide(times[::2], times[1::2]))
        print(f"An image of {subfolder} costs {ratio:.2f} times as much as with the embedding")


def compare_rotated(folder, method):
    """Rotate the queries, and search through an index."""
    sets = {name: each for name, each in SETS.items() if each[1] != "corel10k"}
    rows, rng = defaultdict(list), np.random.default_rng(0)
    for load, subfolder, step, r in sets.values():
        (stored, y), (asked, y_asked) = split(*load(folder / subfolder, return_X_y=True), step)
        images = list(map(open_rgb, asked))
        quarters = [image.rotate(90 * rng.integers(1, 4), expand=True) for image in images]
        rotated = images, quarters, [any_angle(image, rng) for image in images]
        for upright in True, False:
            pipeline = make_retrieval_pipeline(method, n_jobs=-1).set_params(
                describe__upright=upright
            )
            pipeline.fit(stored, y)
            scores = [precision_at_r_scorer(r)(pipeline, each, y_asked) for each in rotated]
            rows[f"A pipeline, `upright={upright}`"].append(scores)
        with store_of(stored, method) as store:
            found = ([positions(store.search([image], r)) for image in each] for each in rotated)
            rows["An index"].append([np.mean(y[each] == y_asked[:, None]) for each in found])
    print_table("Upright / right angles / any angle", rows, sets)


@contextmanager
def store_of(paths, method=None):
    with tempfile.TemporaryDirectory() as scratch:
        store = ImageIndex(None, Path(scratch, "store.db"), method=method)
        store.add(paths, list(map(str, range(len(paths)))))
        yield store


def positions(hits):
    return np.array([int(hit.id) for hit in hits])


def compare_parts(folder):
    rows = {name: [] for name in PARTS}
    for load, subfolder, step, r in SETS.values():
        stored, _ = split(*load(folder / subfolder, return_X_y=True), step)
        described = describe(TextonEmbedding(adapt=False, n_jobs=-1), *split(*stored, step - 1))
        for name, options in PARTS.items():
            inner, queries = described
            if options is not None:
                inner, queries = describe(NeighborProjection(**options), *described)
            retriever = Retriever(metric="cosine", n_jobs=-1).fit(*inner)
            cutoff = min(r, np.bincount(inner[1]).max())  # A batik has four photos left.
            rows[name].append([precision_at_r_scorer(cutoff)(retriever, *queries)])
    print_table("Inner split (Batik300 at P@4)", rows)


def compare_altered(folder, method):
    rows, rng = defaultdict(list), np.random.default_rng(0)
    for load, subfolder, step, r in SETS.values():
        paths, labels = load(folder / subfolder, return_X_y=True)
        if subfolder == "corel10k":
            paths, labels = paths[labels % 5 == 0], labels[labels % 5 == 0]
        (stored, y), (asked, y_asked) = split(paths, labels, step)
        images, score = list(map(open_rgb, asked)), precision_at_r_scorer(r)
        pipeline = make_retrieval_pipeline(method, n_jobs=-1).fit(stored, y)
        rows["Clean"].append([score(pipeline, asked, y_asked)])
        rows["Letterboxed queries"].append(
            [score(pipeline, [border(x, rng) for x in images], y_asked)]
        )
        copies = pipeline[0].transform([jpeg(open_rgb(path), 75) for path in stored])
        distances = 1 - np.sum(copies * pipeline[1].vectors_, axis=1)
        is_first = pipeline[1].kneighbors(copies, 1)[0][:, 0] > distances - 1e-4
        rows["A quality-75 copy is first / within 0.1"].append(
            [is_first.mean(), np.mean(distances < 0.1)]
        )

        pipeline.set_params(describe__color=False).fit(stored, y)
        recoloured = [colourway(image, rng) for image in images]
        rows["Colourways, `color=False`: top-1 accuracy"].append(
            [precision_at_r_scorer(1)(pipeline, recoloured, y_asked)]
        )

        mixed, sources = from_three_sources(list(map(open_rgb, paths)))
        (kept, y), (others, y_asked) = split(np.arange(len(paths)), labels, step)
        pipeline = make_retrieval_pipeline(method, n_jobs=-1).fit([mixed[i] for i in kept])
        hits = retrieve(pipeline, [mixed[i] for i in others], r)[1]
        shares = [
            np.mean(y[hits] == y_asked[:, None]),
            np.mean(sources[kept][hits] == sources[others, None]),
        ]
        rows["Mixed sources / hits from the query's source"].append(shares)
    print_table("Altered (of Corel-10k, every fifth class)", rows)


TABLES = {
    "methods": compare,
    "parts": compare_parts,
    "neural": compare_neural,
}
TABLES_OF_A_METHOD = {
    "altered": compare_altered,
    "rotated": compare_rotated,
    "held_out": compare_held_out,
    "objects": compare_objects,
    "cost": compare_cost,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("tables", nargs="*", metavar="|".join(TABLES | TABLES_OF_A_METHOD))
    parser.add_argument("--method", default="embedding", choices=METHODS)
    parser.add_argument("--sets", nargs="+", choices=[each[1] for each in SETS.values()])
    arguments = parser.parse_args()
    for name, (_, subfolder, _, _) in list(SETS.items()):
        if arguments.sets and subfolder not in arguments.sets:
            del SETS[name]
    for name in arguments.tables or ["methods"]:
        if name in TABLES:
            TABLES[name](arguments.data_folder)
        else:
            TABLES_OF_A_METHOD[name](arguments.data_folder, arguments.method)

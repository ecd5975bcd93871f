"""Measure tags, one hit for each product, and re-ranking by a column, through an index.

Usage: python benchmark_catalogue.py DATA_FOLDER [tags|unstocked|cloths|labels ...] [--method NAME]

"tags" stores the Grocery Store photos, and asks with its validation photos and with every fifth of
Wang's. "cloths" stocks small shops of Batik300's cloths, and asks with another photo of each cloth.
"labels" has the split of compare_methods.py on Corel-10k. Only stored labels are used.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from tasks import Grocery, product_of

from sktexton import ImageIndex
from sktexton.datasets import load_batik300, load_corel, load_folder, load_wang

METHOD = None  # That of --method.


def store_of(file, paths, rows):
    store = ImageIndex(None, file, method=METHOD)
    store.add(paths, list(map(str, range(len(paths)))), rows)
    return store


def tags(folder, file):
    photos, queries = (load_folder(folder / "grocery" / part) for part in ("photos", "queries"))
    rows = [{"product": name} for name in photos.target_names[photos.target]]
    store, truth = store_of(file, photos.data, rows), queries.target_names[queries.target]
    found = store.tag(queries.data, "product")
    is_right, confidences = np.array([(t.guess, t.confidence) for t in found], object).T
    is_right, is_tagged = is_right == truth, np.array([tag.label is not None for tag in found])
    print(f"Tagged: {is_tagged.mean():.1%}, and {is_right[is_tagged].mean():.1%} of those rightly")
    for part in np.array_split(np.argsort(confidences), min(4, len(found))):
        print(
            f"At a confidence of {confidences[part].mean():.2f}: {is_right[part].mean():.0%} right"
        )
    distractors = store.tag(load_wang(folder / "wang").data[::5], "product")
    print(
        f"Wang's photos that get a tag: {np.mean([t.label is not None for t in distractors]):.1%}"
    )


def unstocked(folder, file):
    """Store the photos of every second product, and ask with those of the other cartons."""
    shop = Grocery(folder)
    stored = shop.photos(shop.stocked)
    store = store_of(file, stored, [{"product": product_of(path)} for path in stored])
    found = store.tag(
        shop.photos(shop.unstocked, "queries") + shop.photos(shop.unstocked)[3::6], "product"
    )
    print(f"Unstocked cartons that get a tag: {np.mean([t.label is not None for t in found]):.1%}")


def cloths(folder, file):
    paths, rng = load_batik300(folder / "batik300").data.reshape(-1, 6), np.random.default_rng(0)
    for n_photos in (4, 1):
        right, distractors = [], []
        for n_cloths in (3, 10, 25):
            stocked = rng.permutation(len(paths))[: min(n_cloths, len(paths) - 1)]
            rows = [{"cloth": int(cloth)} for cloth in stocked.repeat(n_photos)]
            store = store_of(file, paths[stocked, :n_photos].ravel(), rows)
            for cloth, tag in enumerate(store.tag(paths[:, 5], "cloth")):
                if cloth in stocked:
                    right.append(tag.label == cloth)
                else:
                    distractors.append(tag.label is not None)
            file.unlink()
        print(
            f"With {n_photos} photos of each cloth: {np.mean(right):.1%} of the stocked are tagged "
            f"rightly, and {np.mean(distractors):.1%} of the others get a tag"
        )


def labels(folder, file):
    paths, y = load_corel(folder / "corel10k", return_X_y=True)
    is_query = np.arange(len(y)) % 10 == 0
    rows = [{"all": c, "half": c if i % 2 else None} for i, c in enumerate(y[~is_query])]
    store = store_of(file, paths[~is_query], rows)
    for column in (None, "half", "all"):
        is_right = [
            hit.attributes["all"] == label
            for path, label in zip(paths[is_query], y[is_query], strict=True)
            for hit in store.search([path], match=False, labels=column)
        ]
        print(f"Corel-10k P@12 with match=False and labels={column!r}: {np.mean(is_right):.1%}")


TABLES = {"tags": tags, "unstocked": unstocked, "cloths": cloths, "labels": labels}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("tables", nargs="*", metavar="|".join(TABLES))
    parser.add_argument("--method")
    arguments = parser.parse_args()
    METHOD = arguments.method
    for name in arguments.tables or TABLES:
        with tempfile.TemporaryDirectory() as scratch:
            TABLES[name](arguments.data_folder, Path(scratch, "store.db"))

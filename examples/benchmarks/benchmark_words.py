"""Score and time text queries, with SigLIP 2.

Usage: python benchmark_words.py DATA_FOLDER INDEX_FOLDER [words] [look_alikes] [speed]

It needs the "onnx" extra, and half an hour on two cores. The indexes are kept in INDEX_FOLDER, so
a second run is quick. Labels are used only to score.
"""

import argparse
import csv
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from benchmark import race
from compare_methods import split

from sktexton import ImageIndex, PretrainedEmbedding, make_retrieval_pipeline
from sktexton.datasets import load_corel
from sktexton.descriptors import SIGLIP
from sktexton.descriptors.pretrained.networks import PictureNetwork
from sktexton.images import is_image_name
from sktexton.metrics import precision_at_r_scorer

WANG = "African people,beach,buildings,buses,dinosaurs,elephants,flowers,horses,mountains,food"
# These are taken to be in none of the sets. They are model-labelled, from the sets' class names.
ABSENT = (
    "giraffe,penguin,laptop,submarine,guitar,tiger,helicopter,a wedding cake,an astronaut,"
    "a red tractor,a cat on a sofa,toothbrush,piano,a tennis match,shark,traffic light,panda,"
    "washing machine,a blue umbrella in the rain,owl,zebra,train,airplane,motorcycle"
)
ABSENT_FOOD = "bread,cheese,strawberry,broccoli,beer,coffee,eggs,grapes,rice,chocolate,cherry,fish"


def indexed(folder, kept):
    (
        index := ImageIndex(folder, kept / f"{folder.name}.db", method="siglip", verbose=True)
    ).update()
    return index


def nameless(folder, kept):
    """Return a store of a folder's pictures and their names. Its ids give no subject away."""
    paths = sorted(path for path in folder.rglob("*") if is_image_name(path.name))
    store = ImageIndex(None, kept / f"{folder.name}-store.db", method="siglip")
    for start in range(0, len(paths), 100):
        ids = list(map(str, range(len(paths))[start : start + 100]))
        if not (store.index_file.exists() and store.look_up(ids)):  # A stopped run goes on.
            store.add(paths[start : start + 100], ids)
    return store, [path.relative_to(folder).as_posix() for path in paths]


def words(folder, kept):
    """Each subject is a class's own name, or a product's."""
    with (folder / "grocery/products.csv").open() as file:
        products = {row["file"]: row["product"].replace("-", " ") for row in csv.DictReader(file)}
    sets = {
        "wang": (lambda name: WANG.split(",")[int(Path(name).stem) // 100], 20),
        "dtd10": (lambda name: Path(name).parent.name, 20),
        "grocery/catalogue": (products.get, 1),
    }
    print("| Set | Precision | Notice: present | with one picture of it | No notice: absent |")
    for name, (subject_of, r) in sets.items():
        index, names = nameless(folder / name, kept)
        least_cosine = index.get_transformer().pretrained_model().min_text_cosine
        precisions, notices, alone = [], [], []
        for subject in dict.fromkeys(map(subject_of, names)):
            hits = index.search(text=subject, n_neighbors=len(names))
            precisions.append(
                np.mean([subject_of(names[int(hit.id)]) == subject for hit in hits[:r]])
            )
            notices.append(hits.nothing_fits)
            # Were it the only picture of its class, the best of the other classes would remain.
            cosines = np.array([1 - hit.distance for hit in hits])
            is_own = np.array([subject_of(names[int(hit.id)]) == subject for hit in hits])
            alone += list(np.maximum(cosines[is_own], cosines[~is_own].max()) < least_cosine)
        lists = [ABSENT, ABSENT_FOOD] if r == 1 else [ABSENT]
        missed = (
            [not index.search(text=t).nothing_fits for t in each.split(",")] for each in lists
        )
        shares = ", and ".join(f"{sum(each)} of {len(each)}" for each in missed)
        print(
            f"| {name} | P@{r} {100 * np.mean(precisions):.1f} | {sum(notices)} of {len(notices)} "
            f"| {np.mean(alone):.0%} | {shares} |",
            flush=True,
        )


def look_alikes(folder, _):
    """Take every fifth file of every second class. Every tenth of those is a held-out query."""
    paths, labels = load_corel(folder / "corel10k", return_X_y=True)
    kept = np.flatnonzero(labels % 2 == 0)[::5]
    stored, queries = split(paths[kept], labels[kept], 10)
    for method in ("embedding", "hybrid", "siglip"):
        pipeline = make_retrieval_pipeline(method, n_jobs=-1).fit(*stored)
        score = precision_at_r_scorer(12)(pipeline, *queries)
        print(f"A tenth of Corel-10k, {method}: P@12 {100 * score:.1f}", flush=True)


def speed(folder, kept):
    """The pictures get random vectors in place of the network's, which would take an hour."""
    rng = np.random.default_rng(0)
    with mock.patch.object(PictureNetwork, "describe", lambda net, _: rng.normal(size=net.width)):
        index = indexed(folder / "corel10k", kept)
    embedding = PretrainedEmbedding(SIGLIP).fit([np.zeros((8, 8, 3))])
    jobs = partial(index.search, text="a red bus"), partial(embedding.transform_text, ["a red bus"])
    ours, alone = race(*jobs, rounds=20)
    n_images = index.status().searchable
    print(
        f"Words among {n_images:,}: {1000 * ours:.0f} ms, {ours / alone:.2f} times the text model"
    )


SECTIONS = {section.__name__: section for section in (words, look_alikes, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("index_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data_folder, arguments.index_folder)

"""Measure an index of many small pictures: its build, its size, its searches and its duplicates.

Usage: python examples/benchmark_index.py DATA_FOLDER [N_IMAGES]

Each picture is a blend of two random 96x96 parts of Wang photos, and one in a hundred has a copy.
It needs Linux or macOS. Builds are in processor seconds, on all cores; searches are on one core.
"""

import argparse
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from alterations import COPIES
from benchmark import decode, in_new_process, python, race, row
from PIL import Image

from sktexton import ImageIndex, Retriever, TextonEmbedding
from sktexton.datasets import load_wang
from sktexton.web.collection import Collection
from sktexton.web.server import create_app


def make_folder(folder, photos, n_images, rng):
    def part():
        y, x = rng.integers(160, size=2)
        return photos[rng.integers(len(photos))][y : y + 96, x : x + 96] // 2

    for i in range(n_images):
        (subfolder := folder / str(i // 1000)).mkdir(exist_ok=True)
        if i % 100 != 1:
            image = Image.fromarray(part() + part())
        else:
            image = COPIES[i // 100 % len(COPIES)](image, rng)
        image.save(subfolder / f"{i}.jpg", quality=90)


def processor_seconds(job):
    start = time.process_time()
    return job(), time.process_time() - start


def build(folder):
    seconds = processor_seconds(ImageIndex(folder).update)[1]
    (folder / ".seconds").write_text(str(seconds))


def measure(folder, queries, n_images):
    memory = in_new_process(build, folder)[1].split(", ")[1]
    first, index = float((folder / ".seconds").read_text()), ImageIndex(folder, n_jobs=1)
    row("The first index", f"{first:.0f} processor s, {memory}")
    row("On disk", f"{index.index_file.stat().st_size / n_images / 1000:.1f} kB an image")
    for i in range(2):  # The first also loads the compiled loops.
        Image.fromarray(decode(queries[0])[i : 96 + i, :96]).save(folder / f"new{i}.jpg")
        seconds = processor_seconds(index.update)[1]
    row("Adding one image", f"{seconds / first:.2%} of the first index")

    vectors, rounds = index.vectors()[1], 4 if n_images >= 1000 else 1
    retriever, embedding = Retriever(metric="cosine").fit(vectors), TextonEmbedding().fit(queries)
    jobs = [
        lambda query: index.search([query], match=False),
        lambda query: retriever.kneighbors(embedding.transform([query])),
        lambda query: index.search([query]),
        decode,
    ]
    alike, plain, matching, unit = race(
        *(lambda job=job: list(map(job, queries)) for job in jobs), rounds=rounds
    )
    row("A warm look-alike search", f"{alike / plain:.2f} times describing and `Retriever`")
    row("A warm search with matching", f"{matching / unit:.0f} decodes")
    search = partial(python, "-m", "sktexton", "search", folder, queries[0], "--no-update")
    *commands, floor = race(
        search("--no-match"),
        search(),
        python("-c", "import sklearn.neighbors, numba"),
        rounds=rounds,
    )
    ratios = " / ".join(f"{seconds / floor:.2f}" for seconds in commands)
    row(
        "`search --no-update`, without / with matching",
        f"{ratios} times importing scikit-learn and Numba",
    )

    with closing(Collection(folder, None)) as collection:
        while collection.update.is_running:
            time.sleep(0.1)
        client, items = (
            create_app(collection, "token").test_client(),
            collection.catalog.page(0, 10),
        )
        client.get("/?token=token")
        click, warm, last_page = race(
            lambda: [client.get(f"/search?q={item.key}") for item in items],
            lambda: [collection.index.search([item.path], 48) for item in items],
            lambda: client.get(f"/?page={n_images}"),
            rounds=rounds,
        )
    row("A click in the browser", f"{click / warm:.2f} times the warm search")
    row("The last page of pictures", f"{1000 * last_page:.0f} ms")

    groups, seconds = processor_seconds(index.duplicates)
    n_right = sum(len(g) == 2 and {p.stem[-2:].zfill(2) for p in g} == {"00", "01"} for g in groups)
    row(
        "Duplicates",
        f"{seconds:.0f} processor s; {n_right} of {n_images // 100} pairs, "
        f"{len(groups) - n_right} other groups",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("n_images", type=int, nargs="?", default=10_000)
    arguments = parser.parse_args()
    paths = load_wang(arguments.data_folder / "wang").data
    with tempfile.TemporaryDirectory() as scratch:
        make_folder(
            Path(scratch), list(map(decode, paths)), arguments.n_images, np.random.default_rng(0)
        )
        measure(Path(scratch), list(paths[::100]), arguments.n_images)

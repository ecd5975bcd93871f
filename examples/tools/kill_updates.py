"""Kill updates of a folder, and writes to a store, at random moments, and check what is left.

Usage: python kill_updates.py [N_KILLS] [--method METHOD]

After each kill, the index must search just the images that it says it does. A store must be as it
was before the write, or as it should be after it. A folder must have lost no image, and is then
updated. Each result is compared with a fresh build. It needs Linux or macOS.
"""

import argparse
import multiprocessing
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from sktexton import ImageIndex
from sktexton.datasets import load_samples
from sktexton.index import PartialIndexWarning

N_IMAGES, N_CHANGED = 16, 4


def blends(tiles, rng, n_images):
    return [a // 2 + b // 2 for a, b in rng.choice(tiles, (n_images, 2))]


def is_killed(job, seconds, rng):
    """Run a job in a child, which has the compiled loops already, and kill it at some moment."""
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join(rng.uniform(0, 1.3 * seconds))
    child.kill()
    child.join()
    return child.exitcode < 0


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def is_whole(index, query):
    hits = index.search([query], 99, match=False)
    return len(hits) == index.status().searchable == len(index.vectors()[0])


def is_like_a_fresh_build(index, images, scratch):
    (file := scratch / "fresh.db").unlink(missing_ok=True)
    (fresh := ImageIndex(None, file, method=index.method)).add(list(images.values()), list(images))
    (names, vectors), (fresh_names, fresh_vectors) = index.vectors(), fresh.vectors()
    if names.tolist() != fresh_names.tolist():
        return False
    query = next(reversed(images.values()))[:, ::-1]
    hits = [
        [(hit.id, bool(hit.match)) for hit in each.search([query], 1)] for each in (index, fresh)
    ]
    return np.allclose(vectors, fresh_vectors, atol=1e-4) and hits[0] == hits[1]


def kill_updates(scratch, tiles, method, n_kills, rng):
    def change():
        for path in list(images)[:N_CHANGED] if len(images) >= N_IMAGES else ():
            (folder / path).unlink()
            del images[path]
        for image in blends(tiles, rng, N_IMAGES - len(images)):
            Image.fromarray(image).save(folder / (name := f"{rng.integers(10**9)}.png"))
            images[name] = image

    (folder := scratch / "folder").mkdir()
    index, images = ImageIndex(folder, method=method), {}
    for _ in range(2):
        change()
        seconds = timed(index.update)
    n_killed = n_wrong = 0
    while n_killed < n_kills:
        before = set(images)
        change()
        n_killed += is_killed(index.update, seconds, rng)
        is_right = is_whole(index, tiles[0]) and before & set(images) <= set(index.vectors()[0])
        index.update()
        n_wrong += not (is_right and is_like_a_fresh_build(index, images, scratch))
    print(f"{n_killed} killed updates: {n_wrong} differ from a fresh build.")


def kill_writes(scratch, tiles, method, n_kills, rng):
    store = ImageIndex(None, scratch / "store.db", method=method)
    images = dict(zip(map(str, range(N_IMAGES)), blends(tiles, rng, N_IMAGES), strict=True))
    seconds = timed(lambda: store.add(list(images.values()), list(images)))
    n_killed = n_wrong = 0
    while n_killed < n_kills:
        ids = list(map(str, rng.choice(2 * N_IMAGES, N_CHANGED, replace=False)))
        if len(images) > N_IMAGES:
            ids = list(images)[:N_CHANGED]
            write, after = (
                partial(store.remove, ids),
                {k: v for k, v in images.items() if k not in ids},
            )
        else:
            added = dict(zip(ids, blends(tiles, rng, N_CHANGED), strict=True))
            write, after = partial(store.add, list(added.values()), ids), images | added
        vectors = store.vectors()[1]
        n_killed += is_killed(write, seconds / 1.3, rng)
        images = images if np.array_equal(vectors, store.vectors()[1]) else after
        n_wrong += not (is_whole(store, tiles[0]) and is_like_a_fresh_build(store, images, scratch))
    print(f"{n_killed} killed writes to a store: {n_wrong} differ from a fresh build.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_kills", type=int, nargs="?", default=200)
    parser.add_argument("--method", default="embedding")
    arguments, tiles = parser.parse_args(), load_samples().data[48:]
    warnings.simplefilter("ignore", PartialIndexWarning)
    for run in (kill_updates, kill_writes):
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch), tiles, arguments.method, arguments.n_kills, np.random.default_rng(0))

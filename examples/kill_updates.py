"""Kill updates at random moments, and report what was lost.

Usage: python examples/kill_updates.py [N_KILLS]

Before each update, a few files are added, renamed and deleted. After each kill, the index must open
and still hold every image that it held before, unless its file has gone. It needs Linux or macOS.
"""

import argparse
import multiprocessing
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from sktexton import ImageIndex
from sktexton.datasets import load_samples
from sktexton.index import IndexFileError, PartialIndexWarning


def update(folder, orders):
    """Load the compiled loops first, so that the kill falls on the update itself."""
    with tempfile.TemporaryDirectory() as scratch:
        ImageIndex(None, Path(scratch, "warm.db"), n_jobs=1).add(np.eye(64)[None], ["a"])
    orders.send("ready")
    ImageIndex(folder).update()


def change(folder, tiles, rng):
    files = rng.permutation(sorted(folder.glob("*.jpg")))
    for path in files[40:]:
        path.unlink()
    files[0].rename(folder / f"{rng.integers(10**9)}.jpg")
    add(folder, tiles, rng, 6)


def add(folder, tiles, rng, n_images):
    for a, b in rng.choice(tiles, (n_images, 2)):
        Image.fromarray(a // 2 + b // 2).save(folder / f"{rng.integers(10**9)}.jpg")


def run(folder, n_kills):
    rng, tiles, index = np.random.default_rng(0), load_samples().data, ImageIndex(folder)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sktexton.index"])
    add(folder, tiles, rng, 40)
    index.update()
    change(folder, tiles, rng)
    start = time.perf_counter()
    index.update()
    duration, held = time.perf_counter() - start, set(index.vectors()[0])
    n_killed = n_lost = n_unusable = 0
    while n_killed < n_kills:
        change(folder, tiles, rng)
        ours, theirs = context.Pipe()
        child = context.Process(target=update, args=(folder, theirs))
        child.start()
        ours.recv()
        child.join(rng.uniform(0, 1.2 * duration))
        child.kill()
        child.join()
        n_killed += child.exitcode < 0
        try:
            index.search([tiles[0]], match=False)
            before, held = held, set(index.vectors()[0])
            n_lost += sum((folder / name).exists() for name in before - held)
        except IndexFileError:
            n_unusable += 1
    index.update(prune=True)
    n_wrong = len(set(index.vectors()[0]) ^ {path.name for path in folder.glob("*.jpg")})
    print(f"{n_killed} kills: {n_unusable} left an index that could not be searched, and {n_lost}")
    print(
        f"indexed images were lost. After one more update, {n_wrong} files differ from the folder."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n_kills", type=int, nargs="?", default=200)
    warnings.simplefilter("ignore", PartialIndexWarning)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), parser.parse_args().n_kills)

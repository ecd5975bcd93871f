"""Measure the search for duplicates: what it finds, what it must not list, and what it costs.

Usage: python benchmark_duplicates.py DATA_FOLDER [SECTION ...] [--scale SHARE]

The copies are made here, from real pictures. It needs Linux or macOS.
"""

import argparse
import math
import shutil
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from alterations import COPIES, jpeg, open_rgb, part, quality, shrunk
from benchmark import in_new_process
from benchmark_index import make_folder, processor_seconds
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from sktexton import ImageIndex


def grainy(image, rng, sigma):
    return Image.fromarray(rng.normal(np.asarray(image), sigma).clip(0, 255).astype(np.uint8))


def enlarged(image, rng):
    return ImageOps.scale(image, rng.uniform(1.1, 3), int(rng.integers(6)))


def marked(image, rng):
    ImageDraw.Draw(image := image.copy()).text(np.divide(image.size, 2), "x", "red", font_size=12)
    return shrunk(image, rng)


# Neither these nor their originals are spare. Each is given as a copy is.
EDITS = {
    "enlarged PNG": lambda image, rng: (enlarged(image, rng), "png", {}),
    "enlarged JPEG": lambda image, rng: (enlarged(image, rng), "jpg", quality(rng, 70, 98)),
    "PNG of a copy": lambda image, rng: (jpeg(image, 95), "png", {}),
    "blurred": lambda image, rng: (image.filter(ImageFilter.GaussianBlur(1)), "jpg", {}),
    "cropped": lambda image, rng: (part(image, 0.95, rng), "jpg", {}),
    "marked and smaller": lambda image, rng: (marked(image, rng), "jpg", {}),
}


def sets_in(folder, index_file=None):
    index = ImageIndex(folder, index_file, method="color_histogram")  # It plays no part.
    index.update()
    return index.duplicates()


def originals(folder, scale):
    """Return about 200 real pictures, from those of the sets that are there."""
    paths = sorted(folder.glob("wang/*.jpg"))[3::10] + sorted(folder.glob("batik300/*"))[3::12]
    paths += sorted(folder.glob("things/*/queries/*"))[3::6]
    paths += sorted(folder.glob("grocery/queries/*/*"))[3::8]
    return paths[:: math.ceil(1 / scale)]


def spare_in(scratch, paths, make):
    """Put a changed picture beside each one. Return the sets, as the names of their pictures."""
    rng, here = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=scratch))
    for i, path in enumerate(paths):
        shutil.copy(path, here / f"{i}.original.jpg")
        image, suffix, options = make(open_rgb(path), rng)
        image.save(here / f"{i}.changed.{suffix}", **options)
    return [[path.stem for path in found] for found in sets_in(here)]


def planted(folder, scratch, scale):
    paths = originals(folder, scale)
    right = [[f"{i}.original", f"{i}.changed"] for i in range(len(paths))]
    for kind, make in COPIES.items():
        sets = spare_in(scratch, paths, make)
        wrong = [found for found in sets if found not in right]
        print(f"{kind}: {len(sets) - len(wrong)} of {len(paths)} are spare. Other sets: {wrong}")


def edits(folder, scratch, scale):
    paths = originals(folder, scale)
    for kind, make in EDITS.items():
        print(f"{kind}, {len(paths)} pairs. Sets: {spare_in(scratch, paths, make)}", flush=True)


def tripod(folder, scratch, scale):
    """Two shots with no camera data, which differ only in their simulated sensor noise."""
    rng, paths = np.random.default_rng(0), originals(folder, scale)[::2]
    for sigma, (zoom, second_quality) in product((1, 2, 3), [(1, 92), (1, 75), (0.75, 85)]):
        here = Path(tempfile.mkdtemp(dir=scratch))
        for i, scene in enumerate(map(open_rgb, paths)):
            grainy(scene, rng, sigma).save(here / f"{i} a.jpg", quality=92)
            second = ImageOps.scale(grainy(scene, rng, sigma), zoom)
            second.save(here / f"{i} b.jpg", quality=second_quality)
        kind = f"Noise of {sigma}, the second at {zoom} times the size and quality {second_quality}"
        print(f"{kind}: {len(sets_in(here))} of {len(paths)} pairs are sets", flush=True)


def growth(folder, scratch, scale):
    """Time it on blends of Wang's photos, of which one in 100 is a copy."""
    photos = [np.asarray(open_rgb(path)) for path in sorted(folder.glob("wang/*.jpg"))]
    for n_files in int(10_000 * scale), int(100_000 * scale):
        (here := scratch / str(n_files)).mkdir()
        make_folder(here, photos, n_files, np.random.default_rng(0))
        (index := ImageIndex(here, method="color_histogram")).update()
        sets, seconds = processor_seconds(index.duplicates)
        print(f"{n_files} blends: {len(sets)} sets, {seconds:.1f} processor s", flush=True)


def published(folder, scratch, scale):
    """List every set, to be looked at."""
    for name in ("batik300", "dtd10", "grocery"):
        if (folder / name).is_dir():
            sets = sets_in(folder / name, scratch / f"{name}.db")
            print(f"{name}: {len(sets)} sets", *([m.id for m in s.members] for s in sets), sep="\n")


def hard(folder, scratch, scale):
    """Stripes and checks in many dyes, none a copy of another."""
    rng, (y, x) = np.random.default_rng(0), np.indices((128, 128))
    for n_files in (int(100 * scale), int(1000 * scale), int(10_000 * scale)):
        (here := scratch / str(n_files)).mkdir()
        for i in range(n_files):
            pitch, dye = rng.choice([8, 16, 32]), rng.integers(200, size=3)
            is_dyed = (x // pitch + i % 2 * (y // pitch)) % 2
            Image.fromarray(np.where(is_dyed[..., None], dye, 240).astype(np.uint8)).save(
                here / f"{i}.png"
            )
        (index := ImageIndex(here, method="color_histogram")).update()
        sets, seconds = processor_seconds(index.duplicates)
        print(f"{n_files} stripes and checks: {len(sets)} sets, {seconds:.1f} processor s")


def large(folder, scratch, scale):
    size = tuple(int(side * scale**0.5) for side in (4000, 3000))
    rng = np.random.default_rng(0)
    for i, (path, make) in enumerate(zip(originals(folder, 1), COPIES.values(), strict=False)):
        grainy(open_rgb(path).resize(size), rng, 4).save(scratch / f"{i}.jpg", quality=92)
        image, suffix, options = make(open_rgb(scratch / f"{i}.jpg"), rng)
        image.save(scratch / f"{i} copy.{suffix}", **options)
    ImageIndex(scratch).update()
    print(
        f"Six pairs of {np.prod(size) / 1e6:.0f} megapixels: "
        f"{in_new_process(count_sets, scratch)[1]}"
    )


def count_sets(folder):
    print(f"{len(ImageIndex(folder).duplicates())} sets", flush=True)


SECTIONS = {f.__name__: f for f in (planted, edits, tripod, published, growth, hard, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1.0, help="Shrinks the made-up inputs.")
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](arguments.data_folder, Path(scratch), arguments.scale)

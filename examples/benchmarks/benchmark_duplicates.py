"""Measure the search for duplicates: what it finds, what it must not list, and what it costs.

Usage: python benchmark_duplicates.py DATA_FOLDER [SECTION ...] [--scale SHARE]

The copies are made here, from real pictures. It needs Linux or macOS.
"""

import argparse
import math
import os
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from alterations import COPIES, open_rgb, part, quality
from benchmark import in_new_process
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from sktexton import ImageIndex


def grainy(image, rng, sigma):
    return Image.fromarray(rng.normal(np.asarray(image), sigma).clip(0, 255).astype(np.uint8))


def enlarged(image, rng):
    return ImageOps.scale(image, rng.uniform(1.1, 3), int(rng.integers(6)))


def marked(image, rng):
    """Write a watermark that is opaque or translucent, at some place."""
    layer = Image.new("RGBA", image.size)
    ink = [(255, 255, 255, 140), (255, 255, 255, 255), (220, 0, 0, 255)][rng.integers(3)]
    place = rng.uniform(0.05, 0.6, 2) * image.size
    ImageDraw.Draw(layer).text(place, "sample", ink, font_size=image.width // 10)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def edit(change):
    return lambda image, rng: (change(image, rng), "jpg", quality(rng, 70, 98))


# Each is given as a copy is.
EDITS = {
    "enlarged": edit(enlarged),
    "blurred": edit(lambda image, rng: image.filter(ImageFilter.GaussianBlur(rng.uniform(1, 3)))),
    "watermarked": edit(marked),
    "cropped": edit(lambda image, rng: part(image, rng.uniform(0.6, 0.95), rng)),
    "with a border": edit(lambda image, rng: ImageOps.expand(image, image.width // 9, "white")),
    "grey": edit(lambda image, rng: image.convert("L")),
    "mirrored": edit(lambda image, rng: ImageOps.mirror(image)),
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


def planted(folder, scratch, scale):
    """Put a changed picture beside each original. Their dates are equal, and neither has EXIF."""
    paths = originals(folder, scale)
    print(f"| Of {len(paths)} | Spare | Near-duplicates | The original is first | Called |")
    for kind, make in (COPIES | EDITS).items():
        rng, here = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=scratch))
        for i, path in enumerate(paths):
            shutil.copy(path, here / f"{i}.original.jpg")
            image, suffix, options = make(open_rgb(path), rng)
            image.save(here / f"{i}.changed.{suffix}", **options)
        for path in here.iterdir():
            os.utime(path, (1e9, 1e9))
        n_spare = sum(len(found) - 1 for found in sets_in(here))
        n_found, n_first, words = 0, 0, Counter()
        for found in ImageIndex(here).duplicates(similar=True):
            numbers, roles = zip(*(path.stem.split(".") for path in found), strict=True)
            n_found += (n_pairs := len(numbers) - len(set(numbers)))
            n_first += n_pairs * (roles[0] == "original")
            words.update([", ".join(found.members[1].differences)] * (len(found) == 2))
        print(
            f"| {kind} | {n_spare} | {n_found} | {n_first} | {words.most_common(3)} |", flush=True
        )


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
        start = time.process_time()
        sets, seconds = index.duplicates(), time.process_time() - start
        print(f"{n_files} stripes and checks: {len(sets)} sets, {seconds:.1f} processor s")


def large(folder, scratch, scale):
    size = tuple(int(side * scale**0.5) for side in (4000, 3000))
    rng = np.random.default_rng(0)
    for i, (path, make) in enumerate(zip(originals(folder, 1), COPIES.values(), strict=False)):
        grainy(open_rgb(path).resize(size), rng, 4).save(scratch / f"{i}.jpg", quality=92)
        image, suffix, options = make(open_rgb(scratch / f"{i}.jpg"), rng)
        image.save(scratch / f"{i} copy.{suffix}", **options)
    ImageIndex(scratch).update()
    _, seconds, peak = in_new_process(count_sets, scratch)
    print(
        f"Six pairs of {np.prod(size) / 1e6:.0f} megapixels: {seconds:.0f} s, {peak / 1e9:.2f} GB"
    )


def count_sets(folder):
    print(f"{len(ImageIndex(folder).duplicates(similar=True))} sets of near-duplicates", flush=True)


SECTIONS = {f.__name__: f for f in (planted, published, hard, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1.0, help="Shrinks the made-up inputs.")
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[name](arguments.data_folder, Path(scratch), arguments.scale)

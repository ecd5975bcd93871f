"""Time whole jobs as users run them: by the command, from Python and over HTTP.

Usage: python benchmark_jobs.py DATA_FOLDER [SECTION ...] [--sizes 1000 10000 100000] [--rounds 2]

"ratios" runs some jobs on real pictures, each beside a yardstick from the same run. "growth" runs
every job at each size. Its pictures are simulated: each blends two warped 96x96 parts of Wang
photos, and one in a hundred is a copy. Its queries are simulated phone photos of stored pictures.

It needs the "bench" extra and Linux, and takes about half an hour on two cores.
"""

import argparse
import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import psutil
from alterations import COPIES, open_rgb, phone
from benchmark import decode, in_new_process
from benchmark_matching import Ours, beside_sift
from PIL import Image
from sklearn.model_selection import GridSearchCV
from tasks import Grocery, one_thing, products
from threadpoolctl import threadpool_info, threadpool_limits
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

import sktexton
from sktexton.datasets import load_corel, load_wang
from sktexton.matching import Features
from sktexton.metrics import precision_at_r_scorer

N_QUERIES = 200  # In a batch.
N_CALLS = 20  # A job that takes milliseconds is the mean of so many calls.
N_CLIENTS = 8
TOKEN = secrets.token_hex()
COMMAND = sys.executable, "-m", "sktexton"


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float
    processor_seconds: float = 0.0

    def __str__(self):
        shown = f"{self.seconds:.{1 if self.seconds < 10 else 0}f} s"
        shown = f"{1000 * self.seconds:.0f} ms" if self.seconds < 1 else shown
        return f"{shown}, {self.peak_bytes / 1e9:.2f} GB"


def peak_of(process):
    """Add up the most memory that a running process, and each of its children, has ever held."""
    total = 0
    with suppress(psutil.Error, OSError, IndexError):
        for each in [process, *process.children(recursive=True)]:
            status = Path(f"/proc/{each.pid}/status").read_text()
            total += 1024 * int(status.split("VmHWM:")[1].split()[0])
    return total


def command(*arguments, n_cores=None):
    """Run the command to its end, on all the cores or on so many."""
    cores = sorted(os.sched_getaffinity(0))[:n_cores]
    pinned = ["taskset", "-c", ",".join(map(str, cores)), *COMMAND, *map(str, arguments)]
    before, start, peak = os.times(), time.perf_counter(), 0
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(pinned, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            peak = max(peak, peak_of(process))
            time.sleep(0.05)
        errors.seek(0)
        assert process.returncode == 0, errors.read()
    return Cost(time.perf_counter() - start, peak, sum(os.times()[2:4]) - sum(before[2:4]))


def mean_seconds(call, items):
    """The first call loads the index, and is not counted."""
    call(items[0])
    start = time.perf_counter()
    for item in items[1:]:
        call(item)
    return (time.perf_counter() - start) / (len(items) - 1)


def copy_of(paths, folder):
    folder.mkdir()
    for path in paths:
        shutil.copy(path, folder)
    return folder


# Real pictures, each job beside a yardstick


def describing(folder):
    """Return the processor seconds that the embedding takes for a folder's files, on one core."""
    paths, embedding = sorted(folder.rglob("*.jpg")), sktexton.TextonEmbedding(adapt=False)
    embedding.fit_transform(paths[:3])
    sktexton.clear_cache()
    with threadpool_limits(1):
        start = time.process_time()
        embedding.transform(paths)
        return time.process_time() - start


def camera_photos(folder, photos, size):
    """Write 24 large JPEGs, each a mosaic with some grain. Return their cheapest decoding."""
    rng, paths = np.random.default_rng(0), [folder / f"{i}.jpg" for i in range(24)]
    folder.mkdir()
    for path in paths:
        parts = [photos[i][:256, :256] for i in rng.integers(len(photos), size=24)]
        mosaic = np.reshape(parts, (4, 6, 256, 256, 3)).swapaxes(1, 2).reshape(1024, 1536, 3)
        grain = rng.integers(-5, 6, (*size[::-1], 1), np.int16)
        values = Image.fromarray(mosaic).resize(size) + grain
        Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(path, quality=92)

    def decode_eighths():
        start = time.process_time()
        for path in paths:
            with Image.open(path) as image:
                image.draft(None, (size[0] // 8, size[1] // 8))
                image.load()
        return time.process_time() - start

    return decode_eighths


def first_index(folder):
    (folder / ".sktexton.db").unlink(missing_ok=True)
    return command("index", folder)


def first_update(folder):
    (folder / ".sktexton.db").unlink(missing_ok=True)
    start = time.process_time()
    sktexton.ImageIndex(folder).update()
    return time.process_time() - start


def ratios(data, scratch, sizes, rounds):
    def row(job, yardstick, ours, theirs):
        """The two take turns, so that a slow spell hits both, and each keeps its best time."""
        theirs, ours = np.min([(theirs(), ours()) for _ in range(rounds)], axis=0)
        print(f"| {job} | {yardstick} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |")

    print("| Job | Yardstick | Seconds | Its seconds | Ratio |\n|---|---|---|---|---|")
    shop = Grocery(data)
    cartons = np.random.default_rng(0).permutation(shop.photos(shop.cartons))[:N_QUERIES]
    stock = copy_of(shop.catalogue, scratch / "catalogue")
    command("index", stock, "--table", shop.folder / "products.csv")
    for name, *options in ["search --each"], ["tag", "--column", "product"]:
        batch = partial(command, *name.split(), stock, *cartons, *options)
        batch()  # It may have to compile.
        row(
            f"`{name}` by {len(cartons)} photos of cartons, on one core",
            "The same on two cores",
            lambda batch=batch: batch(n_cores=1).seconds,
            lambda batch=batch: batch(n_cores=2).seconds,
        )

    corel = load_corel(data / "corel10k").data
    half, dtd = copy_of(corel[: len(corel) // 2], scratch / "half"), data / "dtd10"
    for job, folder, run in [
        ("`evaluate` on DTD-10", dtd, partial(command, "evaluate")),
        ("A first `index` of half of Corel-10k", half, first_index),
        ("`duplicates --similar` on it", half, partial(command, "duplicates", "--similar")),
    ]:
        ours = partial(run, folder)
        row(job, "Describing", lambda f=ours: f().processor_seconds, partial(describing, folder))

    photos = list(map(decode, load_wang(data / "wang").data[::10]))
    size = (4000, 3000) if sizes[-1] >= 1000 else (200, 150)
    decoding = camera_photos(scratch / "camera", photos, size)
    ours = partial(first_update, scratch / "camera")
    row("A first `update` of 24 simulated camera photos", "Decoding at 1/8", ours, decoding)

    at_a_shelf = shop.photos(shop.cartons, "queries")
    for job, task in {
        "A photo of a carton, among 81": products(shop.catalogue, list(cartons)),
        "The same in front of a shelf": products(shop.catalogue, at_a_shelf),
        "A photo of a DVD, among 32": one_thing(data, "dvds"),
        "A photo of a building, among 32": one_thing(data, "buildings"),
    }.items():
        with threadpool_limits(1):
            (engine := Ours(task.stored)).first(task.queries[0].image)
            theirs, ours = beside_sift(task, engine)
        print(f"| {job} | SIFT | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |")

    print("\n| Part of that index of Corel-10k | kB an image |\n|---|---|")
    for part, n_bytes in parts_of(half).items():
        print(f"| {part} | {n_bytes / (len(corel) // 2) / 1000:.1f} |")


def parts_of(folder):
    """Return the bytes of each part of a folder's index, and those of its pictures."""
    with closing(sqlite3.connect(folder / ".sktexton.db")) as db:

        def total(column, rows):
            return db.execute(f"SELECT total(length({column})) FROM {rows}").fetchone()[0]

        packed = (data for (data,) in db.execute("SELECT data FROM features"))
        thumbnails = sum(len(Features.from_bytes(d).packed_thumbnail) for d in packed)
        parts = {
            "Keypoints": total("data", "features") - thumbnails,
            "The inverted file": total("postings", "segments") + total("directory", "segments"),
            "Thumbnails and fingerprints": thumbnails + total("fingerprint", "features"),
            "Features": total("data", "descriptions"),
            "Vectors and their graph": total("data", "arrays WHERE part NOT LIKE '%!_' ESCAPE '!'"),
            "The learned projections": total("data", "arrays WHERE part LIKE '%!_' ESCAPE '!'"),
        }
    size = (folder / ".sktexton.db").stat().st_size
    pictures = sum(path.stat().st_size for path in folder.glob("*.jpg"))
    rest = {"Names, and unused space": size - sum(parts.values())}
    return parts | rest | {"In all": size, "The pictures themselves": pictures}


# Simulated pictures, at each size


def make_folder(folder, photos, n_images, rng):
    """Each picture is in one of ten subfolders, by the first of the two photos that it blends."""

    def part(number):
        """Each is squeezed and rotated anew, or else most of a large folder would overlap."""
        along, across = np.exp(1j * rng.uniform(0, 2 * np.pi, 2))
        squeeze = rng.uniform(0, 0.6) * across
        x, y = along + squeeze, 1j * (along - squeeze)
        corner = complex(*rng.uniform(80, 176, 2)) - 48 * (x + y)
        matrix = x.real, y.real, corner.real, x.imag, y.imag, corner.imag
        warped = photos[number].transform((96, 96), Image.AFFINE, matrix, Image.BILINEAR)
        return (np.asarray(warped) ^ np.uint8(rng.choice([0, 255]))) // 2

    for i in range(n_images):
        if i % 100 != 1:
            first, second = rng.integers(len(photos), size=2)
            path = folder / str(10 * first // len(photos)) / f"{i}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(part(first) + part(second)).save(path, quality=90)
        else:
            make_copy = list(COPIES.values())[i // 100 % len(COPIES)]
            image, suffix, options = make_copy(open_rgb(path), rng)
            image.save(path.with_name(f"{i}.{suffix}"), **options)


def by_the_command(folder, paths, queries, store):
    yield "`index`, the first time", command("index", folder)
    yield "`index`, with no change", command("index", folder)
    shutil.copy(queries[0], folder / "0" / "new.jpg")
    yield "`index`, with one new file", command("index", folder)
    # A store differs from a folder's index by one setting, which spares a second build.
    shutil.copy(folder / ".sktexton.db", store)
    with closing(sqlite3.connect(store)) as db, db:
        db.execute("UPDATE settings SET value = 'false' WHERE name = 'has_folder'")

    names = [*(path.relative_to(folder) for path in paths), Path("0/new.jpg")]
    rows = (f"{name},{i // 5},{i % 1000},{name.parent}" for i, name in enumerate(names))
    (table := folder / "stock.csv").write_text("\n".join(["file,product,price,kind", *rows]))
    yield "`index --table`", command("index", folder, "--table", table)
    for name, *options in [
        ("search", queries[1]),
        ("search --no-update", queries[1]),
        ("search --each", *queries),
        ("tag", *queries, "--column", "kind"),
        ("list --where", "price=7"),
        ("duplicates",),
        ("duplicates --similar",),
        ("groups",),
        ("export", folder / "vectors.npz"),
        ("evaluate --method mth",),
    ]:
        verb, *flags = name.split()
        many = f", by {len(queries)} photos" * (len(options) >= len(queries))
        yield f"`{name}`{many}", command(verb, folder, *flags, *options)


def fit_and_search(paths, queries):
    sktexton.retrieve(sktexton.make_retrieval_pipeline(n_jobs=-1).fit(paths), queries)


def grid_search(paths, queries):
    held_out = np.arange(len(paths)) % (len(paths) // min(N_QUERIES, len(paths) // 2)) == 0
    search = GridSearchCV(
        sktexton.make_retrieval_pipeline("mth", n_jobs=-1),
        {"rank__k": [1, 10, 100]},
        scoring=precision_at_r_scorer(5),
        cv=[(np.flatnonzero(~held_out), np.flatnonzero(held_out))],
    )
    search.fit(paths, [path.parent.name for path in paths])


def leakage_groups(paths, queries):
    sktexton.near_duplicate_groups(paths, n_jobs=-1)


def warm_calls(folder, store, queries, absent):
    index, shop = sktexton.ImageIndex(folder), sktexton.ImageIndex(None, store)
    wrong = {query: index.search([query])[-1:] for query in queries}
    calls = {
        "`search`": lambda query: index.search([query]),
        "`search(match=False)`": lambda query: index.search([query], match=False),
        "`search(box=...)`": lambda query: index.search([query], box=(4, 4, 44, 44)),
        "`search(unlike=...)`": lambda query: index.search([query], unlike=wrong[query]),
        "`search(where=...)`": lambda query: index.search([query], where={"price": slice(0, 99)}),
        "`search(per=...)`": lambda query: index.search([query], per="product"),
        "`search(labels=...)`": lambda query: index.search([query], labels="kind"),
        "`search(color=False)`": lambda query: index.search([query], color=False),
        "`tag`": lambda query: index.tag([query], "kind"),
        "`select(containing=...)`": lambda query: index.select(containing=query.stem, limit=48),
        "`add` to a store": lambda query: shop.add([query], [query.name]),
        "`remove` from it": lambda query: shop.remove([query.name]),
    }
    times = {"`search`, by an absent photo": mean_seconds(calls["`search`"], absent)}
    return times | {name: mean_seconds(call, queries) for name, call in calls.items()}


def from_python(folder, paths, queries, store, absent):
    for name, job in {
        f"`Pipeline.fit`, and `retrieve` by {len(queries)} photos": fit_and_search,
        "`GridSearchCV` of MTH, three candidates": grid_search,
        "`near_duplicate_groups`": leakage_groups,
    }.items():
        yield name, Cost(*in_new_process(job, paths, queries)[1:])
    times, _, peak = in_new_process(warm_calls, folder, store, queries[: N_CALLS + 1], absent)
    yield from ((name, Cost(seconds, peak)) for name, seconds in times.items())


@contextmanager
def serving(*arguments):
    """Give a function that sends one request to `sktexton serve`, and one that tells its peak."""

    def ask(method, path, photo=None):
        body, headers = None, {"Authorization": f"Bearer {TOKEN}"}
        if photo:
            with photo.open("rb") as file:
                boundary, body = encode_multipart({"image": FileStorage(file, photo.name)})
            headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
        with closing(HTTPConnection(address, timeout=600)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            assert reply.status < 300, reply.read()
            return reply.read()

    options = {"env": os.environ | {"SKTEXTON_TOKEN": TOKEN}, "stdout": subprocess.PIPE}
    line = [*COMMAND, "serve", *arguments, "--no-browser", "--port", "0"]
    with psutil.Popen(line, stderr=subprocess.DEVNULL, **options) as server:
        try:
            address = urlsplit(server.stdout.readline().decode().split()[-1]).netloc
            yield ask, partial(peak_of, server)
        finally:
            server.terminate()


def over_http(folder, queries, store):
    start, few = time.perf_counter(), queries[: N_CALLS + 1]
    with serving(folder) as (ask, peak):
        ask("POST", "/api/search", queries[0])
        yield "`serve`, up to its first answer", Cost(time.perf_counter() - start, peak())
        while json.loads(ask("GET", "/api/status"))["updating"]:
            time.sleep(0.2)
        pictures = json.loads(ask("GET", "/api/pictures"))["pictures"]
        keys = [picture["key"] for picture in pictures[: len(few)]]
        for name, call, items in [
            ("`POST /api/search`", partial(ask, "POST", "/api/search"), few),
            ("A click on a picture in the page", lambda k: ask("GET", f"/search?q={k}"), keys),
            ("A page of pictures", lambda n: ask("GET", f"/?page={n + 1}"), range(len(few))),
            ("A thumbnail", lambda key: ask("GET", f"/api/pictures/{key}"), keys),
        ]:
            yield name, Cost(mean_seconds(call, items), peak())
    with serving(store, "--writable") as (ask, peak), ThreadPoolExecutor(N_CLIENTS) as clients:
        search = partial(ask, "POST", "/api/search")
        seconds = mean_seconds(lambda photos: list(clients.map(search, photos)), [queries] * 2)
        yield f"A store: {len(queries)} searches from {N_CLIENTS} clients", Cost(seconds, peak())
        seconds = mean_seconds(lambda photo: ask("PUT", f"/api/images/{photo.stem}", photo), few)
        yield "`PUT /api/images`", Cost(seconds, peak())


def growth(data, scratch, sizes, rounds):
    wang, costs = load_wang(data / "wang").data, {}
    photos, absent = list(map(open_rgb, wang)), [*(data / "things").glob("books/queries/*")]
    for size in sizes:
        here, rng = scratch / str(size), np.random.default_rng(0)
        make_folder(folder := here / "pictures", photos, size, rng)
        paths, store = sorted(folder.glob("*/*")), here / "store.db"
        queries = [here / f"{i}.jpg" for i in range(min(N_QUERIES, sizes[0] // 2))]
        for query, path in zip(queries, rng.permutation(paths), strict=False):
            phone(open_rgb(path), rng).save(query)
        for interface, jobs in {
            "The command": by_the_command(folder, paths, queries, store),
            "Python": from_python(folder, paths, queries, store, sorted(absent)[: N_CALLS + 1]),
            "HTTP": over_http(folder, queries, store),
        }.items():
            for job, cost in jobs:
                print(size, job, cost, file=sys.stderr)
                costs.setdefault(interface, {}).setdefault(job, []).append(cost)
        shutil.rmtree(here)
    for interface, jobs in costs.items():
        headings = [interface, *(f"{size:,} images" for size in sizes), "Growth"]
        print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        for job, by_size in jobs.items():
            steps = [np.divide(large[:2], small[:2]) for small, large in pairwise(by_size)]
            worst = "{:.1f}, {:.1f}".format(*np.max(steps, axis=0)) if steps else ""
            print(f"| {job} | {' | '.join(map(str, by_size))} | {worst} |")


SECTIONS = {section.__name__: section for section in (ratios, growth)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=2)
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    kernels = {each.get("architecture") for each in threadpool_info() if each["user_api"] == "blas"}
    print(f"{len(os.sched_getaffinity(0))} cores. The kernel of BLAS: {kernels}.\n")
    for section in given.sections or SECTIONS:
        with tempfile.TemporaryDirectory() as temporary:
            SECTIONS[section](
                given.data_folder.resolve(), Path(temporary), given.sizes, given.rounds
            )

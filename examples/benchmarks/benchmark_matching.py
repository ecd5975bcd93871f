"""Score and time matching through the index, beside OpenCV's SIFT and a perceptual hash.

Usage: python benchmark_matching.py DATA_FOLDER [SECTION ...] [--weights FOLDER] [--method NAME]

The things, objects, catalogue and grocery sections use real photos. In the others, a query is an
altered picture. No query is stored, and no labels are used but to score. With --weights, which is
where make_confidence.py wrote, each kind is scored by a model that was fitted without it. It needs
the "bench" and "plot" extras.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from alterations import QUERIES, draped, hue_turned, open_rgb, phone
from benchmark import decode, decode_all, race
from designs import bill, card, screenshot, watermarked
from PIL import Image
from tasks import OBJECTS, THINGS, Grocery, one_thing, products, several_things
from threadpoolctl import threadpool_limits

from sktexton import ImageIndex
from sktexton.datasets import load_batik300, load_corel, load_wang
from sktexton.matching import confidence

N_QUERIES = 50  # Of each kind.
WEIGHTS = None  # The folder of --weights.
METHOD = None  # That of --method.
SCORED = []  # The rows of facts that reliability.png shows.


class Ours:
    def __init__(self, images, n_jobs=1):
        self.scratch = tempfile.TemporaryDirectory()
        self.index = ImageIndex(
            None, Path(self.scratch.name, "index.db"), method=METHOD, n_jobs=n_jobs
        )
        self.index.add(images, list(map(str, range(len(images)))))

    def first(self, image):
        return int(self.index.search([image])[0].id)


class Sift:
    """RootSIFT, 400 points, an inverted file of 4,096 learned words, and RANSAC on the best few."""

    def __init__(self, paths, n_checked=20):
        import cv2
        from sklearn.cluster import MiniBatchKMeans
        from sklearn.feature_extraction.text import TfidfTransformer

        cv2.setNumThreads(1)
        self.cv2, self.sift, self.n_checked = cv2, cv2.SIFT_create(400), n_checked
        self.stored = [self.describe(open_rgb(path)) for path in paths]
        sample = np.vstack([values[::8] for _, values in self.stored])
        options = {"init": "random", "n_init": 1, "max_iter": 2, "random_state": 0}
        self.words = MiniBatchKMeans(min(4096, len(sample)), **options).fit(sample)
        counts = [self.count(values) for _, values in self.stored]
        self.weighting = TfidfTransformer(sublinear_tf=True).fit(counts)
        self.inverted = self.weighting.transform(counts).T.tocsr()

    def describe(self, image):
        points, values = self.sift.detectAndCompute(np.asarray(image.convert("L")), None)
        values = values if points else np.ones((1, 128), np.float32)
        return np.float32([p.pt for p in points] or [(0, 0)]), np.sqrt(
            values / values.sum(1)[:, None]
        )

    def count(self, values):
        return np.bincount(self.words.predict(values), minlength=self.words.n_clusters)

    def first(self, image):
        places, values = self.describe(image)
        votes = (self.weighting.transform([self.count(values)]) @ self.inverted).toarray()[0]

        def n_agreeing(i):
            cosines = values @ self.stored[i][1].T
            best = cosines.argmax(axis=1)
            is_mutual = cosines.argmax(axis=0)[best] == np.arange(len(best))
            if cosines.shape[1] > 1:  # Lowe's ratio test.
                second, first = np.partition(cosines, -2)[:, -2:].T
                is_mutual &= 1 - first < 0.8**2 * (1 - second)
            if is_mutual.sum() < 4:
                return 0
            pairs = places[is_mutual], self.stored[i][0][best[is_mutual]]
            return np.count_nonzero(self.cv2.findHomography(*pairs, self.cv2.USAC_FAST, 4)[1])

        return max(np.argsort(-votes)[: self.n_checked], key=n_agreeing)


class Hash:
    def __init__(self, paths):
        from imagehash import phash

        self.bits = lambda image: phash(image).hash.ravel()
        self.stored = np.array([self.bits(open_rgb(path)) for path in paths])

    def first(self, image):
        return np.sum(self.stored != self.bits(image), axis=1).argmin()


def decode_seconds(folder):
    paths = load_wang(folder / "wang").data[::10]
    return race(lambda: decode_all(paths))[0] / len(paths)


def score(name, make, paths, truth, unit):
    start, rng = time.process_time(), np.random.default_rng(0)
    engine = make(list(paths))
    building, searching, shares = time.process_time() - start, 0, []
    for alter in QUERIES.values():
        chosen = rng.choice(len(paths), min(N_QUERIES, len(paths) // 6), replace=False)
        queries = [alter(open_rgb(paths[i]), rng) for i in chosen]
        start = time.process_time()
        shares.append(np.mean(truth[list(map(engine.first, queries))] == truth[chosen]))
        searching += (time.process_time() - start) / len(chosen) / len(QUERIES)
    costs = f"{building / len(paths) / unit:.0f} / {searching / unit:.0f}"
    print(f"| {name} | {' | '.join(f'{100 * s:.0f}' for s in shares)} | {costs} |", flush=True)


def finding(folder, sets):
    print(f"| | {' | '.join(QUERIES)} | Decodes to index / to search |")
    wang = load_wang(folder / "wang").data
    Ours(wang[:3]).first(wang[0])  # Load the compiled loops.
    with threadpool_limits(1):
        for name, make, (paths, truth) in sets:
            score(
                name,
                make,
                paths,
                np.arange(len(paths)) if truth is None else truth,
                decode_seconds(folder),
            )


def peers(folder):
    wang = load_wang(folder / "wang").data, None
    batik = load_batik300(folder / "batik300", return_X_y=True)
    engines = {"sktexton": Ours, "SIFT": Sift, "pHash": Hash}
    sets = {"Wang": wang, "Batik300": batik}
    finding(folder, [(f"{s}, {e}", engines[e], sets[s]) for s in sets for e in engines])


def corel(folder):
    finding(folder, [("Corel-10k, sktexton", Ours, (load_corel(folder / "corel10k").data, None))])


def libraries(folder):
    import cv2
    from skimage.feature import SIFT

    cv2.setNumThreads(1)
    greys = [np.asarray(open_rgb(p).convert("L")) for p in load_wang(folder / "wang").data[::200]]
    jobs = {
        "OpenCV": lambda: [cv2.SIFT_create(300).detectAndCompute(grey, None) for grey in greys],
        "scikit-image": lambda: [SIFT().detect_and_extract(grey) for grey in greys],
    }
    for name, seconds in zip(jobs, race(*jobs.values(), rounds=1), strict=True):
        print(f"{name}'s SIFT alone: {seconds / len(greys) / decode_seconds(folder):.0f} decodes")


def without(kind):
    if WEIGHTS:
        confidence.weights().update(json.loads((WEIGHTS / f"without-{kind}.json").read_text()))


def answers(engine, queries):
    """Return a row of facts for each query. Those that cannot apply to it are NaN."""
    rows = []
    for image, right, unknown in queries:
        start = time.process_time()
        hits = engine.index.search([image])
        first, matched = hits[0], {int(hit.id) for hit in hits if hit.match}
        is_first = int(first.id) in right
        found = [is_first, bool(matched & right), is_first and first.likely]
        wrong = [
            bool(matched - right - unknown),
            first.likely and int(first.id) not in right | unknown,
        ]
        chance = np.nan if int(first.id) in unknown else first.confidence
        rows.append(
            [*(found if right else [np.nan] * 3), *wrong, chance, time.process_time() - start]
        )
    return np.array(rows, float)


HEADINGS = (
    "Queries | Top-1 | Right match | Right and likely | Wrong match | Wrong and likely | Brier"
)


def show(task, rows, unit):
    columns = [each[~np.isnan(each)] for each in rows[:, :5].T]
    shares = " | ".join(f"{100 * each.mean():.1f}" if len(each) else "" for each in columns)
    brier, seconds = np.nanmean((rows[:, 5] - (rows[:, 0] == 1)) ** 2), rows[:, -1].mean()
    cost = f"{1000 * seconds:.0f} ms, {seconds / unit:.0f} decodes"
    print(f"| {task} | {len(rows)} | {shares} | {brier:.3f} | {cost} |", flush=True)


def beside_sift(task, ours):
    """Return the seconds of a query by SIFT on every stored image, and by ours.

    The two take turns on each query, so that a slow spell of the machine hits both.
    """
    sift, seconds = Sift(task.stored, n_checked=len(task.stored)), np.zeros(2)
    for image, *_ in task.queries:
        times = [time.process_time()]
        sift.first(open_rgb(image))
        times.append(time.process_time())
        ours.first(image)
        seconds += np.diff([*times, time.process_time()])
    return seconds / len(task.queries)


def show_sift(task):
    sift = Sift(task.stored, n_checked=len(task.stored))
    is_first = [sift.first(open_rgb(image)) in right for image, right, _ in task.queries if right]
    print(f"| The same by SIFT | | {100 * np.mean(is_first):.1f} |", flush=True)


@threadpool_limits.wrap(1)
def things(folder):
    print(f"| Task | {HEADINGS} | A query |")
    unit, parts = decode_seconds(folder), []
    for kind in THINGS:
        without(kind)
        task = one_thing(folder, kind)
        parts.append(answers(Ours(task.stored), task.queries))
        show(kind, parts[-1], unit)
        if not WEIGHTS:
            show_sift(task)
    show("All the things", rows := np.vstack(parts), unit)
    draw_reliability(rows)


@threadpool_limits.wrap(1)
def objects(folder):
    """Solid objects and cloths. A third of them are not stored."""
    print(f"| Task | {HEADINGS} | A query |")
    unit = decode_seconds(folder)
    for kind, make in OBJECTS.items():
        without(kind)
        task = make(folder)
        rows = answers(Ours(task.stored), task.queries)
        is_stored = ~np.isnan(rows[:, 0])
        show(kind, rows, unit)
        show("Its stored objects", rows[is_stored], unit)
        show("Its absent objects", rows[~is_stored], unit)
        draw_reliability(rows)


def draw_reliability(new_rows):
    """Draw reliability.png, from all the things and objects that have been scored so far."""
    from sklearn.calibration import CalibrationDisplay

    SCORED.extend(new_rows[~np.isnan(new_rows[:, 5])])
    rows = np.array(SCORED)
    is_right, confidences = rows[:, 0] == 1, rows[:, 5]
    display = CalibrationDisplay.from_predictions(is_right, confidences, name="The first hit")
    counts = np.histogram(confidences, 5, (0, 1))[0]
    for count, *place in zip(counts[counts > 0], display.prob_pred, display.prob_true, strict=True):
        display.ax_.annotate(f"{count}", place, (0, 7), textcoords="offset points", ha="right")
    display.ax_.set(
        xlabel="Confidence, in five bins with their numbers of photos",
        ylabel="Share that is right",
        ylim=(-0.05, 1.1),
    )
    display.figure_.set_size_inches(5, 4)
    display.figure_.savefig("reliability.png", dpi=100, bbox_inches="tight")


def several(folder):
    without("books")
    singles = one_thing(folder, "books", every=1000)
    engine = Ours(singles.stored)

    def matched(queries):
        found = ((engine.index.search([image]), right) for image, right, _ in queries)
        return {
            int(hit.id)
            for hits, right in found
            for hit in hits
            if hit.match and int(hit.id) in right
        }

    alone = matched(singles.queries)
    for n_things in 2, 4:
        together = matched(several_things(folder, "books", n_things).queries)
        print(f"{n_things} books in one: {len(together & alone)} of {len(alone)} that match alone")


@threadpool_limits.wrap(1)
def catalogue(folder):
    print(f"| Task | {HEADINGS} | A query |")
    without("cartons")
    shop, unit = Grocery(folder), decode_seconds(folder)
    ours = Ours(shop.catalogue)
    for name, photos in [
        ("Before a shelf", shop.photos(shop.cartons, "queries")),
        ("Catalogue, held out", shop.photos(shop.cartons[1::2])),
        ("Catalogue, tuned on", shop.photos(shop.cartons[::2])),
    ]:
        show(name, answers(ours, (task := products(shop.catalogue, photos)).queries), unit)
        if not WEIGHTS:
            show_sift(task)
    task = products(shop.catalogue[::2], shop.photos(shop.unstocked))
    show("Absent cartons", answers(ours := Ours(task.stored), task.queries), unit)
    task = products(task.stored, shop.photos(shop.unstocked, "queries"))
    show("Absent cartons, before a shelf", answers(ours, task.queries), unit)


@threadpool_limits.wrap(1)
def grocery(folder):
    shop, unit = Grocery(folder), decode_seconds(folder)
    paths, classes = load_corel(folder / "corel10k", return_X_y=True)
    task = products([*shop.catalogue, *paths[classes % 5 == 0]], shop.photos(shop.cartons[1::2]))
    show("Among 2,000 others, held out", answers(Ours(task.stored), task.queries), unit)
    engine = Ours(stored := shop.photos(shop.cartons + shop.produce))
    for name, kinds in [("cartons", shop.cartons), ("produce", shop.produce)]:
        queries = products(stored, shop.photos(kinds, "queries")).queries
        show(f"Against photos, {name}", answers(engine, queries), unit)


def cloths(folder):
    paths, rng = load_batik300(folder / "batik300").data.reshape(-1, 6), np.random.default_rng(0)
    engine = Ours(paths[:, :3].ravel())
    firsts = [
        [engine.first(draped(open_rgb(path), rng)) // 3 for path in row[3:5]] for row in paths
    ]
    print(f"Draped cloths, top-1: {np.mean(firsts == np.arange(len(paths))[:, None]):.1%}")
    ways = [
        [hue_turned(open_rgb(path), turn) for path in paths[:, i] for turn in (0, 70, 140)]
        for i in (0, 1)
    ]
    engine = Ours(ways[0])
    for name, queries in [
        ("Another photo", ways[1]),
        ("A phone photo", [phone(w, rng) for w in ways[0]]),
    ]:
        is_right = list(map(engine.first, queries)) == np.arange(len(queries))
        print(f"{name} of a colourway, top-1: {is_right.mean():.1%}")


def families(folder):
    photos = load_wang(folder / "wang").data
    photos = [open_rgb(path).resize((768, 512)) for path in photos[:: len(photos) // 60 + 1]]
    for design in (watermarked, screenshot, card, bill):
        made = [
            design([photo], np.random.default_rng(99), np.random.default_rng(i))
            for i, photo in enumerate(photos)
        ]
        engine = Ours(made[::3])
        found = [
            engine.index.search([image.rotate(5, Image.BICUBIC, expand=True)], 1)[0].match
            for image in made
        ]
        n_stored = sum(map(bool, found[::3]))
        print(
            f"{design.__name__}: a match for {n_stored} of {len(made[::3])} stored, "
            f"and for {sum(map(bool, found)) - n_stored} of {len(made) - len(made[::3])} absent"
        )


def stocked(folder):
    paths, cloths = load_batik300(folder / "batik300", return_X_y=True)
    rng, present, absent = np.random.default_rng(0), [], []
    for half in (0, 1):
        is_stored = cloths % 2 == half
        engine = Ours(paths[is_stored])
        for path, cloth in zip(paths, cloths, strict=True):
            hit = engine.index.search([phone(open_rgb(path), rng)], 1)[0]
            is_right = cloths[is_stored][int(hit.id)] == cloth
            (present if cloth % 2 == half else absent).append(
                bool(hit.match) and (is_right or cloth % 2 != half)
            )
    print(
        f"A match for {np.mean(present):.1%} of phone photos of stocked cloths, "
        f"and for {np.mean(absent):.1%} of absent"
    )


def patches(folder):
    rng, photos = np.random.default_rng(0), load_wang(folder / "wang").data
    n = min(40, len(photos) // 9)
    tiles = np.array([decode(path)[:256, :256] for path in rng.permutation(photos)[: 9 * n]])
    mosaics = tiles.reshape(n, 3, 3, 256, 256, 3).swapaxes(2, 3).reshape(n, 768, 768, 3)
    engine, placed = Ours(mosaics), []
    for i, (x, y) in enumerate(rng.integers(640, size=(10 * n, 2))):
        hit = engine.index.search([mosaics[i % n, y : y + 128, x : x + 128]], 1)[0]
        corners = np.add((x, y), [(0, 0), (128, 0), (128, 128), (0, 128)])
        is_found = hit.id == str(i % n) and hit.match is not None
        placed.append(is_found and np.hypot(*(hit.match.corners - corners).T).max() <= 8)
    print(
        f"A 128-pixel patch of a 768-pixel mosaic is found within 8 pixels: {np.mean(placed):.1%}"
    )


def similar(folder):
    paths, labels = load_wang(folder / "wang", return_X_y=True)
    is_query = np.arange(len(paths)) % 5 == 0
    engine = Ours(paths[~is_query], n_jobs=-1)
    index = engine.index
    for match in (False, True):
        hits = [
            [int(hit.id) for hit in index.search([path], 20, match=match)]
            for path in paths[is_query]
        ]
        precision = np.mean(labels[~is_query][hits] == labels[is_query, None])
        print(f"Wang P@20, held-out queries, match={match}: {precision:.1%}")


PARTS = (
    things,
    objects,
    several,
    catalogue,
    grocery,
    cloths,
    families,
    peers,
    corel,
    libraries,
    stocked,
    patches,
)
SECTIONS = {f.__name__: f for f in (*PARTS, similar)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--method")
    arguments = parser.parse_args()
    WEIGHTS, METHOD = arguments.weights, arguments.method
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.data_folder)

"""Fit the weights of the confidence, on real phone photos and on generated hard negatives.

Usage: python make_confidence.py DATA_FOLDER FOLDER [--scale SHARE]

It writes confidence.json, which ships in sktexton/matching. It also writes without-KIND.json for
each kind of real photo, fitted with none of that kind, for benchmark_matching.py to score it with.
The weights for flat things are fitted first, on pairs of images. Those of the lead follow, on
searches of collections of 3 to 10,000 images.
It is seeded. No index holds these weights, so they can change freely.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from make_textons import load_photos
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from sktexton import Retriever, TextonEmbedding, make_retrieval_pipeline
from sktexton.datasets import load_corel, load_folder
from sktexton.images import open_picture
from sktexton.matching import Filter, InvertedFile, Query, confidence, features_of
from sktexton.matching.candidates import Candidates
from sktexton.matching.confidence import (
    LEAD_QUESTIONS,
    MAX_POINTS,
    MIN_COVERAGE,
    QUESTIONS,
    measures,
)
from sktexton.matching.gallery import MemoryGallery
from sktexton.matching.search import verify_query

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from tasks import (
    DESIGNS,
    OBJECTS,
    THINGS,
    Grocery,
    cloths,
    family,
    moved,
    one_thing,
    only_similar,
    products,
    second_photos,
    split_up,
    ukbench,
    with_copies,
)

# The measures of each regression, with the sign that each weight must have. The last regression
# weighs a competing candidate.
MODEL = {
    "aligns": "+points +unique_share +exactness +agreeing_cells +color_hue -other_tint",
    # Many points whose pictures agree in little are those of a mark.
    "not_a_mark": "-points +exactness +spread +agreeing_cells -other_patch",
    "not_a_motif": "-repeated_points",
    "nothing_differs": "-plain_pattern -plain_patch",
    "same_colors": "-color_difference +color_correlation +color_fading",
    "beats_competitor": "+lead +distinctive -color_difference",
}
SIGNS = {
    question: {term[1:]: int(f"{term[0]}1") for term in terms.split()}
    for question, terms in MODEL.items()
}
# What a pair of each kind weighs. The things are few, and generated cartons are a poor likeness.
WEIGHTS = {"books": 3, "dvds": 6, "paintings": 10, "buildings": 10, "cartons": 3}
WEIGHTS |= {"photo": 5, "cloth": 3, "carton": 0.2}
FRAMES, FRAME_WEIGHT = (
    ("card", "screenshot", "bill", "watermarked", "branded"),
    3,
)  # For a wrong pair.
MISLABELLED = 0.002  # The share of labels that are taken to be wrong.
PENALTY = 0.02
SMALL_SIZES = 3, 10
LEAD_MEASURES = "distance_lead", "color_hue", "exactness", "rare_points"
# What a wrong candidate weighs in the fit of the lead, where a right one weighs 1. A wrong match
# costs more than a missed one. Some of DTD's textures are copies, and so are not wrong at all.
WRONG_WEIGHT = 2
WRONG_WEIGHTS = {"eth80": 3, "cartons": 3, "textures": 1, "carton": 0.6, "cloth": 0.6}


def flat_tasks(folder, scale):
    """Yield the kind of each task for the flat things' weights, and a function that makes it."""
    shop, photos = Grocery(folder), load_photos()
    tuning = shop.cartons[::2]
    for kind in THINGS:
        yield kind, partial(one_thing, folder, kind)
    # Of the cartons, only every second product is fitted on, in a shop that has it and one without.
    yield "cartons", partial(products, shop.catalogue, shop.photos(tuning)[::2])
    for left_out in tuning[::2], tuning[1::2]:
        stored = [path for path in shop.catalogue if path.stem not in left_out]
        yield "cartons", partial(products, stored, shop.photos(left_out)[1::2])
    yield "cartons", partial(products, shop.catalogue, shop.photos(tuning, "queries"))
    yield "batiks", partial(cloths, folder)
    for seed in range(round(276 * scale)):
        yield DESIGNS[seed % len(DESIGNS)].__name__, partial(family, seed, photos)


def real_tasks(folder):
    """Return the tasks of real photos, each with its kind."""
    shop = Grocery(folder)
    tuning = shop.cartons[::2]
    tasks = [(kind, make(folder)) for kind, make in OBJECTS.items()]
    tasks += [(kind, one_thing(folder, kind)) for kind in THINGS]
    for left_out in tuning[::2], tuning[1::2]:
        stored = [path for path in shop.catalogue if path.stem not in left_out]
        stocked = [name for name in tuning if name not in left_out]
        photos = shop.photos(stocked)[::3] + shop.photos(left_out)[1::3]
        tasks.append(("cartons", products(stored, photos + shop.photos(stocked, "queries"))))
    return tasks


def lead_tasks(folder, scale):
    """Yield each task with its kind. A lead means something else in each sort of collection."""
    tasks, distractors = real_tasks(folder), list(load_corel(folder / "corel10k").data)
    pool = [path for _, task in tasks[:-1] for path in task.stored] + distractors
    start = 0
    for kind, task in tasks:
        queries = task.queries
        yield kind, task
        for first, size in enumerate(SMALL_SIZES):
            for part in split_up(task, size, queries[first::2]):
                yield kind, part
        yield kind, with_copies(task, queries[::4])
        yield kind, task._replace(queries=queries[1::4], method="mth")
        yield kind, task._replace(queries=queries[2::4], color=False)
        if task is not tasks[-1][1]:
            position_of = {old: [start + old] for old in range(len(task.stored))}
            yield kind, moved(task, pool, queries[::2], position_of)
            start += len(task.stored)
    yield "ukbench", ukbench(folder, n_views=3)
    yield "batiks", second_photos(folder, n_views=3)
    yield "batiks", cloths(folder)
    yield "scenes", only_similar(distractors[::10], 100)
    yield "textures", only_similar(load_folder(folder / "dtd10").data[::3], 100)
    photos = load_photos()
    for seed in range(round(126 * scale)):
        kind, task = DESIGNS[seed % len(DESIGNS)].__name__, family(seed, photos)
        yield kind, task
        # One framed picture among unrelated ones leads them all, whatever is in its frame.
        yield kind, task._replace(stored=task.stored + distractors[seed::250])


def pairs_of(kind, make_task):
    """Return the kind, the truth, the measures and the competitors of each compared pair."""
    task, features, pairs = make_task(), [], []
    for image in task.stored:
        with open_picture(image) as picture:
            features.append(features_of(picture))
    gallery = MemoryGallery([each.to_bytes() for each in features], InvertedFile.of(features))
    similar = list(range(min(len(features), 5)))
    for image, right, unknown in task.queries:
        with open_picture(image) as picture:
            query = Query(picture)
        found = Candidates(query, gallery, similar, 12, Filter(), task.color)
        if not found.is_sure:
            found.verify_with_affine_views()
        for row, evidence in found.compared.items():
            if row not in unknown:
                competitors = list(found.competitors(row, found.compared))
                pairs.append((kind, row in right, measures(evidence), competitors))
    return pairs


def fit(pairs):
    """Maximise the likelihood of the product that sktexton.matching.confidence describes."""
    kinds, is_right, values, competitors = zip(*pairs, strict=True)
    weights = np.array([WEIGHTS.get(kind, 1) for kind in kinds], float)
    weights[np.isin(kinds, FRAMES) & ~np.array(is_right)] = FRAME_WEIGHT
    fixed = [sum(odds for odds in each if isinstance(odds, float)) for each in competitors]
    duels = [(i, r) for i, each in enumerate(competitors) for r in each if isinstance(r, dict)]
    owners = np.array([i for i, _ in duels], int)
    rows = [*[values] * (len(MODEL) - 1), [values[i] | competitor for i, competitor in duels]]
    designs = [
        np.reshape([[1, *map(row.get, names)] for row in part], (-1, 1 + len(names)))
        for part, names in zip(rows, SIGNS.values(), strict=True)
    ]
    ends = np.cumsum([1 + len(names) for names in SIGNS.values()])

    def loss(theta):
        *answers, leads = map(np.matmul, designs, np.split(theta, ends[:-1]))
        odds = np.exp(np.minimum(-leads, 50))
        total = 1 + np.add(fixed, np.bincount(owners, odds, len(pairs)))
        confidence = (1 - 2 * MISLABELLED) * np.exp(sum(map(log_expit, answers))) / total
        likelihood = np.where(is_right, MISLABELLED + confidence, 1 - MISLABELLED - confidence)
        slope = weights * np.where(is_right, -1, 1) * confidence / likelihood
        slopes = [*(slope * expit(-each) for each in answers), (slope / total)[owners] * odds]
        gradient = np.concatenate(list(map(np.matmul, slopes, designs))) + 2 * PENALTY * theta
        return PENALTY * theta @ theta - weights @ np.log(likelihood), gradient

    signs = [sign for names in SIGNS.values() for sign in [0, *names.values()]]
    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    start = np.where(signs, signs, 2.0)
    theta = minimize(loss, start, jac=True, bounds=bounds).x.round(2)
    return {
        question: dict(zip(["intercept", *names], part.tolist(), strict=True))
        for (question, names), part in zip(SIGNS.items(), np.split(theta, ends[:-1]), strict=True)
    }


def gallery_of(task):
    """Fit the method to a task's stored images, as an index does."""
    pipeline = make_retrieval_pipeline(task.method)
    descriptor, retriever = pipeline[0], pipeline[-1]
    if task.method == "embedding":
        descriptor, retriever = TextonEmbedding(color=task.color), Retriever(metric="cosine")
    vectors, features = descriptor.fit_transform(task.stored).astype(np.float32), []
    for image in task.stored:
        with open_picture(image) as picture:
            features.append(features_of(picture))
    packed, inverted = [each.to_bytes() for each in features], InvertedFile.of(features)
    gallery = MemoryGallery(
        packed, inverted, descriptor=descriptor, retriever=retriever.fit(vectors)
    )
    if task.method != "embedding":
        rows = np.unique(np.linspace(0, len(vectors) - 1, 16).astype(int)).tolist()
        apart = np.array([retriever.distances_to(vectors[[row]], rows) for row in rows])
        gallery.unit = float(np.median(apart[apart > 0]))
    return gallery


def leaders_of(kind, task, gallery):
    """Search for each query. Return the pairs of the images that have a lead, with their cover."""
    pairs = []
    for image, right, unknown in task.queries:
        vector = gallery.descriptor.transform([image]).astype(np.float32)
        with open_picture(image) as picture:
            found, _ = verify_query(gallery, Query(picture), vector, 12, Filter(), map)
        rows = [row for row in found.leads if row in found.compared and row not in unknown]
        # Of several right images, only the strongest needs to match.
        best = max(right.intersection(rows), key=found.strength, default=None)
        for row in rows:
            evidence = found.compared[row]
            if (row == best or row not in right) and evidence.inlier_score < MAX_POINTS:
                cover = min(max(evidence.shares) / MIN_COVERAGE, 1) ** 2
                values = measures(evidence) | {"distance_lead": found.leads[row], "cover": cover}
                pairs.append(
                    (kind, row in right, values, list(found.competitors(row, found.compared)))
                )
    return pairs


def fit_lead(pairs, flat):
    """Maximise the likelihood over the weights of the lead, given those for flat things."""

    def log_odds(question, values):
        values = values | {"intercept": 1}
        return sum(weight * values[name] for name, weight in flat[question].items())

    def bounds(values, competitors):
        """Return the confidence with no lead, and the most that a lead could add to it."""
        alone, room = (
            values["cover"] * np.prod([expit(log_odds(each, values)) for each in questions])
            for questions in (QUESTIONS, LEAD_QUESTIONS)
        )
        odds = sum(
            each
            if isinstance(each, float)
            else np.exp(-log_odds("beats_competitor", values | each))
            for each in competitors
        )
        return np.array([alone, (1 - alone) * room]) * (1 - 2 * MISLABELLED) / (1 + odds)

    kinds, is_right, values, competitors = zip(*pairs, strict=True)
    weights = np.where(is_right, 1, [WRONG_WEIGHTS.get(kind, WRONG_WEIGHT) for kind in kinds])
    least, room = np.transpose(list(map(bounds, values, competitors)))
    design = np.array([[1, *map(each.get, LEAD_MEASURES)] for each in values])

    def loss(theta):
        answer = expit(design @ theta)
        confidence = least + room * answer
        likelihood = np.where(is_right, MISLABELLED + confidence, 1 - MISLABELLED - confidence)
        slope = weights * np.where(is_right, -1, 1) * room * answer * (1 - answer) / likelihood
        gradient = slope @ design + 2 * PENALTY * theta
        return PENALTY * theta @ theta - weights @ np.log(likelihood), gradient

    theta = minimize(loss, np.zeros(design.shape[1]), jac=True).x.round(2)
    return dict(zip(["intercept", *LEAD_MEASURES], theta.tolist(), strict=True))


def write_weights(pairs, leaders, folder):
    for left_out in [None, *THINGS, *OBJECTS, "cartons"]:
        weights = fit([pair for pair in pairs if pair[0] != left_out])
        weights["stands_out"] = fit_lead([each for each in leaders if each[0] != left_out], weights)
        file = folder / (f"without-{left_out}.json" if left_out else "confidence.json")
        file.write_text(json.dumps(weights, indent=2) + "\n")
    print(f"Wrote confidence.json, from {len(pairs)} pairs and {len(leaders)} leads")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="Of the generated families.")
    arguments = parser.parse_args()
    folder, scale = arguments.data_folder, arguments.scale
    jobs = (delayed(pairs_of)(*task) for task in flat_tasks(folder, scale))
    pairs = [pair for pairs in Parallel(-1, prefer="threads")(jobs) for pair in pairs]
    # The searches must not stop early by the very weights that are being fitted.
    confidence.weights()["stands_out"] = {"intercept": -50}
    leaders, largest = [], None
    for kind, task in lead_tasks(folder, scale):
        if len(task.stored) > 5000:  # All the kinds share the largest collection.
            gallery = largest = largest or gallery_of(task)
        else:
            gallery = gallery_of(task)
        leaders += leaders_of(kind, task, gallery)
    write_weights(pairs, leaders, arguments.folder)

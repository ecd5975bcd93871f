"""Proposes a picture's value in a column, from the search that gives one hit for each value.

The first hit's value is right if the picture shows the same object, which the hit's confidence
tells, or else if it is merely of the same kind. A logistic regression gives that second chance from
how far the hit's score leads the next value's, how near the hit is, and how near the value's
pictures are to each other. A picture that shares many keypoints and yet makes no match may be a
sibling, such as another flavour in the same design, so those keypoints lower the chance.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from joblib import parallel_config
from scipy.special import expit

from .._threads import serial_blas
from ..images import ImageError, map_each
from ..matching import MATCH_CONFIDENCE, Result
from . import storage
from .results import Hit, Tag
from .search import Example, OpenIndex, Options, rank_files, read_examples

N_NEAREST = 20  # Of the winning value's pictures, to tell how far apart they usually are.
# The weights of the logarithm of the lead, of the distance, and of the logarithm of the unfitted
# distance over that spread. They were fitted with the Grocery Store photos stored, whole and in
# half, and on shops of a few Batik300 cloths, with Wang's photos as distractors.
INTERCEPT, LEAD_WEIGHT, DISTANCE_WEIGHT, SPREAD_WEIGHT = 5.06, 0.93, -6.65, -2.37
# The weight of the keypoints' evidence beyond what pictures of one kind share. Tuned on the same
# photos, with the products of some cartons left out of the shop.
SIBLING_WEIGHT, KIND_EVIDENCE = -1.5, 1.0
# Within this unfitted distance, a picture may be another part of the value's cloth. Its keypoints
# then suggest a sibling only if the next value shares them. Tuned on Batik300.
SAME_PATTERN_DISTANCE = 0.25


def tag_all(
    index: OpenIndex, sources: list[Any] | None, heading: str, options: Options
) -> list[Tag]:
    """Tag some pictures, or else the stored ones that have no value. A box is of the first."""
    if sources is None:
        tag: Any = _tag_stored
        tasks = [(name, heading, options) for name in _unlabelled(index, heading)]
    else:
        tag, whole = _tag_picture, options._replace(box=None)
        tasks = [(source, heading, whole if i else options) for i, source in enumerate(sources)]
    # Several pictures get a thread each, which gains more than sharing the work of one does.
    n_threads, index = index.n_threads, index if len(tasks) == 1 else index._replace(n_threads=1)
    with parallel_config("threading"), serial_blas():  # No other process has this connection.
        return map_each(partial(tag, index), tasks, n_threads, "Tagging" * (len(tasks) > 1))


def _tag_picture(index: OpenIndex, source: Any, heading: str, options: Options) -> Tag:
    """Tag one picture. The ``like`` of the options is the feedback beside it."""
    column = index.attributes.column(heading)
    if not column.values:
        raise ValueError(
            f"No picture has a {column.heading!r} yet, so there is none to learn from."
        )
    attributes = index.attributes
    labels, passing = attributes.labels(heading), attributes.passing(options.where)
    rejected = [each.id for each in options.unlike if isinstance(each, Hit)]
    if options.per is not None:
        passing = attributes.without_values_of(rejected, options.per, passing)
    can_vote = labels >= 0 if passing.files is None else (labels >= 0) & passing.files
    approved = options._replace(unlike=[], box=None, match=False)
    options = options._replace(like=[source], n_hits=2, per=heading)
    (picture,), unliked = read_examples(index, options)
    # A search leaves out the images that were approved, but their values are the likeliest of all.
    liked = [picture, *(Example(each.vector) for each in read_examples(index, approved)[0])]
    found, _ = rank_files(index, options, liked, unliked, passing._replace(files=can_vote))
    if not found:
        return Tag(None, 0.0)
    file, first = found[0]
    confidence = first.confidence
    # Similarity alone does not give a value that the user has rejected.
    kept = attributes.without_values_of(rejected, heading, passing).files
    if kept is None or kept[file]:
        options = options._replace(n_hits=N_NEAREST, match=False, per=None)
        of_value = passing._replace(files=labels == labels[file])
        nearest, _ = rank_files(index, options, [picture], [], of_value)
        distances = _unfitted_distances(index, picture, [result.row for _, result in nearest])
        hits = [result for _, result in found]
        confidence += (1 - confidence) * _same_kind(hits, distances, index.space.unit)
    guess = column.values[labels[file]]
    return Tag(guess if confidence >= MATCH_CONFIDENCE else None, float(confidence), guess)


def _same_kind(hits: list[Result], distances: np.ndarray, unit: float) -> float:
    """Return the probability of the first hit's value by similarity alone.

    A lead of over 1 comes of keypoints, which may be a sibling's. The small terms keep each
    logarithm finite.
    """
    nearest, spread = max(distances[0].min(), 0), max(_spread(distances[1:]), 0)
    first, *others = hits
    lead = first.score - others[0].score if others else 1.0
    evidence = first.evidence
    if nearest <= SAME_PATTERN_DISTANCE:
        evidence = others[0].evidence if others else 0.0
    log_odds = INTERCEPT + LEAD_WEIGHT * math.log(min(max(lead, 0), 1) + 0.02)
    log_odds += DISTANCE_WEIGHT * first.distance / unit
    log_odds += SIBLING_WEIGHT * max(evidence - KIND_EVIDENCE, 0)
    return float(expit(log_odds + SPREAD_WEIGHT * math.log((nearest + 0.05) / (spread + 0.05))))


def _tag_stored(index: OpenIndex, name: str, heading: str, options: Options) -> Tag:
    """A store has no pixels, and a file may have gone. Such a picture goes by its vector alone."""
    as_hit = Hit(0, None, 0.0, name)
    try:
        tag = _tag_picture(index, index.source.path_of(name) or as_hit, heading, options)
    except (ImageError, FileNotFoundError):
        tag = _tag_picture(index, as_hit, heading, options)
    return replace(tag, id=name)


def _unlabelled(index: OpenIndex, heading: str) -> list[str]:
    attributes = index.attributes
    codes = attributes.column(heading).codes[attributes.passing(None).rows]
    return sorted(name for name, code in zip(attributes.names, codes, strict=True) if code < 0)


def _unfitted_distances(index: OpenIndex, example: Example, rows: list[int]) -> np.ndarray:
    """Return a row of distances to some stored images: for an example, and then for each of them.

    Unrelated images are about 1 apart. Features are compared without the fit where they can be,
    since a learned projection drops what no stored image has, which is just what shows that a
    picture is of no stored kind.
    """
    db, space = index.db, index.space
    if not space.method.has_unfitted_vectors:
        vectors = np.vstack([example.vector, space.rows.vectors[rows]])
        return np.array([space.retriever.distances_to(v[None], rows) for v in vectors]) / space.unit
    images = space.rows.images[rows if example.row is None else [example.row, *rows]]
    with db.transaction():
        features = storage.read_features(db, index.snapshot.record_id, space.method.record, images)
    if example.features is not None:
        features = np.vstack([example.features, features])
    vectors = space.descriptor.unfitted_vectors(features)
    return 1 - vectors @ vectors[1:].T


def _spread(distances: np.ndarray) -> float:
    """Return the usual distance from an image to its nearest other. One image alone has none."""
    return float(np.median(np.sort(distances)[:, 1])) if len(distances) > 1 else 0.0

"""The search: one ranking from the vectors of a query and from its keypoints.

An index and a pipeline both call `search_gallery`, and so give the same hits. It has four steps,
and the rest of this module follows them in order:

1. Each query image is verified against its candidates. That also shows how it is rotated, and its
   vector is computed again at the rotation that suits the stored images.
2. The gallery is ranked without keypoints, by the vectors or by a text query.
3. Candidates that negative relevance feedback speaks against are dropped.
4. The two lists are merged. An image's score rises with the logarithm of its evidence from
   keypoints, and falls with its distance. Evidence that chance could give counts as none, so the
   visually similar images keep their order unless there is a reason to change it. Matches come
   before all other hits.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from .._threads import Map, working_ahead
from ..descriptors import ImageTransformer
from ..images import open_picture
from ..retrieval import LabelReRanker, Retriever, rank_like
from .candidates import Candidates
from .confidence import LIKELY_CONFIDENCE
from .gallery import Filter, Gallery, hidden_rows
from .geometry import Match, number_objects
from .keypoints import Query

# A hit's score is log(evidence / CHANCE_STRENGTH), or 0 if that is negative, less its vector's
# distance times DISTANCE_WEIGHT. Tuned on Grocery Store cartons, draped batiks and Wang.
CHANCE_STRENGTH = 3.0
DISTANCE_WEIGHT = 2.0
N_SIMILAR = 5  # The visually similar images that are checked for a match, whatever their votes.
N_RANKED = 100  # At least as many as a re-ranker reorders, so that no score depends on n_hits.

# A texture has no up, so a query that aligns with nothing is also tried at other rotations. The one
# that lies nearest to its first N_ROTATION_HITS stands for it. A right angle must beat the upright
# query by the first margin, and any other by the second. Tuned on Wang, DTD-10 and Batik300.
ROTATION_MARGINS = 0.005, 0.03
N_ROTATION_HITS = 5
ALL_ROTATIONS = range(30, 360, 30)
RIGHT_ANGLES = range(90, 360, 90)

# The distances within which a vector is a copy of another, and of the same kind, where unrelated
# images are 1 apart. The first was set by hand, the second on Batik300.
COPY_DISTANCE, KIND_DISTANCE = 0.15, 0.7
N_VOTERS = 1200  # The nearest images whose labels vote. On Corel-10k, all of them add 0.3 points.
# A group's score is a soft maximum of its images' scores, of this width. Tuned on Grocery Store.
POOLING_WIDTH = 0.1

# These three were set by hand, on Wang. The first is about how much higher the cosine of a text
# is with a picture that it fits than with another. Only SigLIP was tried.
TEXT_UNIT = 0.1
LIKED_WEIGHT, UNLIKED_WEIGHT = 1.0, 1.5  # Of pictures, where the text weighs 1.


class Result(NamedTuple):
    """One hit of `search_gallery`.

    Attributes
    ----------
    row : int
        The image's row in the gallery.
    distance : float
        Its distance from the query's vector, or from the text. Hits are not in this order.
    score : float
        What the hits are ranked by, after the matches. Higher is better.
    evidence : float
        The part of the score that is from keypoints.
    match : Match or None
        Where the query lies in the image, if the confidence reaches MATCH_CONFIDENCE.
    confidence : float
        The probability that the query shows the same object.
    """

    row: int
    distance: float
    score: float
    evidence: float
    match: Match | None = None
    confidence: float = 0.0


def search_gallery(
    gallery: Gallery,
    queries: Sequence[Query],
    liked: np.ndarray,
    unliked: np.ndarray,
    n_hits: int,
    scope: Filter,
    *,
    rejected: Iterable[Query] = (),
    cosines: np.ndarray | None = None,
    n_threads: int = 1,
) -> list[Result]:
    """Rank the stored images by their vectors, and by the evidence that they show the same object.

    Parameters
    ----------
    gallery : Gallery
    queries : sequence of Query
        The images to match by keypoints. With none, only the vectors or the text rank.
    liked : ndarray of shape (n_liked, n_features)
        The vectors of the wanted images, with those of the ``queries`` first. With ``cosines``,
        and no ``queries``, there may be none.
    unliked : ndarray of shape (n_unliked, n_features)
        The vectors of the unwanted images.
    n_hits : int
    scope : Filter
        Which rows may be returned, and their groups and labels.
    rejected : iterable of Query, default=()
        The unwanted images. A candidate that matches one of them loses its evidence. They are read
        only if there is a candidate.
    cosines : ndarray of shape (n_rows,), default=None
        The cosine of a text query with each stored image.
    n_threads : int, default=1
        Spare threads work ahead on the affine views and the rotations.

    Returns
    -------
    hits : list of Result
        At most ``n_hits``, the best first.

    See Also
    --------
    MatchReRanker : This search, as the last step of a pipeline.
    match_images : The same verification, for two images.
    """
    with working_ahead(n_threads if queries else 1) as map_each:
        # 1. Verify each query image. Of several, no one rotation can stand for all.
        found = []
        for i, query in enumerate(queries):
            candidates, vector = verify_query(gallery, query, liked[[i]], n_hits, scope, map_each)
            if len(queries) == 1:
                liked = np.vstack([vector, liked[1:]])
            found.append(candidates)

        # 2. Rank by the vectors or by the text alone.
        if cosines is None:
            by_text, first = None, partial(_first_by_vectors, gallery, liked, unliked)
        else:
            by_text = _text_distances(gallery, cosines, liked, unliked)
            first = partial(_first_by_text, by_text)
        n_similar = max(n_hits, N_RANKED) if queries or scope.groups is not None else n_hits
        similar = first(n_similar, hidden_rows(scope))
        if not similar:
            return []
        if scope.labels is not None:
            similar = (
                _first_by_labels(gallery.retriever, liked, unliked, n_similar, scope) or similar
            )
        if scope.groups is not None:
            similar = _with_more_groups(similar, first, n_hits, scope)

        # 3. Drop the candidates that negative feedback speaks against.
        if len(unliked) and found:
            held = _held_back(gallery, found, liked, unliked, rejected, map_each)
            for candidates in found:
                candidates.discard(held)

        # 4. Merge the two lists, for which the candidates need distances too.
        distances = dict(similar)
        verified = [row for each in found for row in each.evidence]
        matched = [row for each in found[::-1] for row in each.matches]
        if others := [row for row in dict.fromkeys(verified + matched) if row not in similar]:
            if by_text is None:
                more = gallery.retriever.distances_to(liked.mean(axis=0, keepdims=True), others)
            else:
                more = by_text[others]
            distances.update(zip(others, more.tolist(), strict=True))
        unit = gallery.unit if by_text is None else TEXT_UNIT
        return _merge(similar, distances, unit, found, scope.groups, n_hits)


# 1. Verifying a query image, and finding its rotation


def verify_query(
    gallery: Gallery, query: Query, vector: np.ndarray, n_hits: int, scope: Filter, map_each: Map
) -> tuple[Candidates, np.ndarray]:
    """Return the verified candidates of one query image, and its vector at the best rotation.

    An alignment with enough inliers shows how the query is rotated. Without one, as for most
    textures, several rotations are tried, and the nearest images at the best are verified too.
    """
    descriptor = gallery.descriptor
    # Relevance feedback hides nothing yet, so that giving it cannot change the rotation.
    hidden = hidden_rows(scope._replace(feedback=()))

    def nearest(vector: np.ndarray) -> list[int]:
        return gallery.retriever.nearest_except(vector, N_SIMILAR, hidden)[0][1].tolist()

    color = descriptor.sees_color()
    candidates = Candidates(query, gallery, nearest(vector), n_hits, scope, color, map_each, vector)
    if not candidates.is_sure:
        # Spare threads may start on these.
        at_right_angles = _rotated_features(descriptor, query, RIGHT_ANGLES, map_each)
        candidates.verify_with_affine_views()
    upright, is_sure = vector, candidates.is_sure
    if (angle := candidates.rotation) is None:
        vector = _best_rotation(gallery, query, vector, at_right_angles, scope, map_each)
        candidates.verify_with_affine_views(nearest(vector))
    elif (
        rotation := min([0, *_rotations(descriptor), 360], key=lambda each: abs(each - angle)) % 360
    ):
        vector = _vectors(descriptor, _rotated_features(descriptor, query, [rotation], map_each))
    if not (is_sure or np.array_equal(vector, upright)):
        candidates.measure_leads(vector)

    if any(row in candidates.evidence for row in scope.feedback):
        candidates.discard(scope.feedback, still_compete=False)
    rows = [*candidates.evidence, *candidates.identical]
    candidates.discard(list(compress(rows, np.isin(rows, hidden_rows(scope)))))
    return candidates, vector


def _best_rotation(
    gallery: Gallery,
    query: Query,
    upright: np.ndarray,
    at_right_angles: Iterable[np.ndarray],
    scope: Filter,
    map_each: Map,
) -> np.ndarray:
    """Return the query's vector at the rotation that brings it nearest to the stored images.

    ``upright`` is its vector as it is, and ``at_right_angles`` has its features at those.
    """
    descriptor = gallery.descriptor
    hidden = hidden_rows(Filter(scope.left_out))  # All judge: a filter may leave only distractors.
    vectors, costs = {}, {}

    def rate(rotations: list[int], found: np.ndarray) -> None:
        nearest = gallery.retriever.nearest_except(found, N_ROTATION_HITS, hidden)
        for rotation, vector, (distances, _) in zip(rotations, found, nearest, strict=True):
            margin = rotation and ROTATION_MARGINS[bool(rotation % 90)] * gallery.unit
            vectors[rotation], costs[rotation] = vector, distances.sum() / N_ROTATION_HITS + margin

    rate([0, *RIGHT_ANGLES], np.vstack([upright, _vectors(descriptor, at_right_angles)]))
    # The true rotation lies beside one of the two best right angles.
    best = sorted(costs, key=costs.__getitem__)[:2]
    beside = {(rotation + step) % 360 for rotation in best for step in (-30, 30)}
    if oblique := sorted(beside.intersection(_rotations(descriptor))):
        features = _rotated_features(descriptor, query, oblique, map_each)
        rate(oblique, _vectors(descriptor, features))
    return vectors[min(costs, key=costs.__getitem__)][None]


def _rotations(descriptor: ImageTransformer) -> range:
    """Return the rotations to try. A network costs thirty times as much for each, so gets few."""
    return RIGHT_ANGLES if descriptor.pretrained_model() else ALL_ROTATIONS


def _rotated_features(
    descriptor: ImageTransformer, query: Query, rotations: Iterable[int], map_each: Map
) -> Iterator[np.ndarray]:
    """Extract the descriptor's features at each rotation, on spare threads or else on demand."""

    def extract(degrees: int) -> np.ndarray:
        with open_picture(query.rotated(degrees)) as picture:
            return descriptor.picture_features(picture)

    return map_each(extract, rotations)


def _vectors(descriptor: ImageTransformer, features: Iterable[np.ndarray]) -> np.ndarray:
    return descriptor.features_to_vectors(np.stack(list(features))).astype(np.float32)


# 2. Ranking without keypoints. Each ranking is a dictionary of distances by row, the best first.


def _first_by_vectors(
    gallery: Gallery, liked: np.ndarray, unliked: np.ndarray, n: int, hidden: np.ndarray
) -> dict[int, float]:
    """Return the visually similar images, as the gallery's ranker orders them."""
    distances, rows = rank_like(gallery.ranker, liked, unliked, n, hidden)
    return dict(zip(rows[0].tolist(), distances[0].tolist(), strict=True))


def _text_distances(
    gallery: Gallery, cosines: np.ndarray, liked: np.ndarray, unliked: np.ndarray
) -> np.ndarray:
    """Return each row's distance from a text query.

    It is 1 less the cosine, and grows far from the wanted images, or near to an unwanted one.
    """

    def from_each(vectors: np.ndarray) -> np.ndarray:
        return _distances(gallery.retriever, vectors, list(range(len(cosines)))) / gallery.unit

    distances = 1 - cosines.astype(float)
    if len(liked):
        distances += TEXT_UNIT * LIKED_WEIGHT * from_each(liked).mean(axis=0)
    if len(unliked):
        nearness = 1 - from_each(unliked).min(axis=0).clip(max=1)
        distances += TEXT_UNIT * UNLIKED_WEIGHT * nearness**2
    return distances


def _first_by_text(distances: np.ndarray, n: int, hidden: np.ndarray) -> dict[int, float]:
    """Return the images that are nearest to a text query."""
    rows = np.delete(np.arange(len(distances)), hidden)
    rows = rows[np.argsort(distances[rows], kind="stable")[:n]]
    return dict(zip(rows.tolist(), distances[rows].tolist(), strict=True))


def _first_by_labels(
    retriever: Retriever, liked: np.ndarray, unliked: np.ndarray, n: int, scope: Filter
) -> dict[int, float]:
    """Re-rank by the labels of the images near the query, or return nothing if they have none.

    Fitting the re-ranker for each query is quick, and keeps the query's own label out of the fit.
    """
    assert scope.labels is not None
    query = liked.mean(axis=0, keepdims=True)
    [(_, rows)] = retriever.nearest_except(query, max(n, N_VOTERS), hidden_rows(scope))
    if np.isnan(scope.labels[rows]).all():
        return {}
    ranker = LabelReRanker(clone(retriever), K=N_VOTERS, max_samples=N_VOTERS)
    ranker.fit(retriever.vectors_[rows], scope.labels[rows])
    distances, order = rank_like(ranker, liked, unliked, n, ())
    return dict(zip(rows[order[0]].tolist(), distances[0].tolist(), strict=True))


def _with_more_groups(
    similar: dict[int, float],
    first: Callable[[int, np.ndarray], dict[int, float]],
    n_groups: int,
    scope: Filter,
) -> dict[int, float]:
    """Search again without the groups that were found, until there are enough."""
    assert scope.groups is not None
    while len(seen := np.unique(scope.groups[list(similar)])) < n_groups:
        is_hidden = np.isin(scope.groups, seen)
        is_hidden[hidden_rows(scope)] = True
        if not (more := first(10 * N_RANKED, np.flatnonzero(is_hidden))):
            break
        similar = similar | more
    return similar


def _distances(retriever: Retriever, vectors: np.ndarray, rows: list[int]) -> np.ndarray:
    """Return the distances from each vector to each of some rows."""
    return np.array([retriever.distances_to(vector[None], rows) for vector in vectors])


# 3. Negative relevance feedback


def _held_back(
    gallery: Gallery,
    found: list[Candidates],
    liked: np.ndarray,
    unliked: np.ndarray,
    rejected: Iterable[Query],
    map_each: Map,
) -> set[int]:
    """Return the candidates whose keypoints must not bring back what the user has rejected.

    They are those that look more like an unwanted image than a wanted one, and those that match an
    unwanted image. A likely candidate must look nearly the same as the unwanted image, since the
    right product may well be the sibling of a rejected one.
    """
    rows = list({row for each in found for row in [*each.evidence, *each.identical]})
    if not rows:
        return set()
    is_likely = [
        any(each.confidences.get(row, 0) >= LIKELY_CONFIDENCE for each in found) for row in rows
    ]
    limits = gallery.unit * np.where(is_likely, COPY_DISTANCE, KIND_DISTANCE)
    from_liked = _distances(gallery.retriever, liked, rows).min(axis=0)
    from_unliked = _distances(gallery.retriever, unliked, rows).min(axis=0)
    held = set(np.compress(from_unliked < np.minimum(from_liked, limits), rows).tolist())

    likely, color = np.compress(is_likely, rows).tolist(), gallery.descriptor.sees_color()
    for query in rejected:
        held |= Candidates(query, gallery, likely, 0, Filter(), color, map_each).matches
    return held


# 4. Merging the candidates with the visually similar images


def _merge(
    similar: dict[int, float],
    distances: dict[int, float],
    unit: float,
    found: list[Candidates],
    groups: np.ndarray | None,
    n_hits: int,
) -> list[Result]:
    """Score every image that has a distance, and return the best, with the matches first.

    Of several query images, the one with the most evidence for a stored image speaks for it.
    """
    strengths: dict[int, float] = {}
    confidences: dict[int, float] = defaultdict(float)
    for candidates in found:
        for row in candidates.evidence:
            strengths[row] = max(candidates.strength(row), strengths.get(row, 0))
        for row, confidence in candidates.confidences.items():
            confidences[row] = max(confidence, confidences[row])
    matched_by = {row: candidates for candidates in found[::-1] for row in candidates.matches}

    # The similar images take their distances in order, so a re-ranker's holds without evidence.
    in_order = distances | dict(zip(similar, sorted(similar.values()), strict=True))
    evidence, scores = {}, {}
    for row, distance in in_order.items():
        evidence[row] = math.log(max(strengths.get(row, 0) / CHANCE_STRENGTH, 1))
        scores[row] = evidence[row] - DISTANCE_WEIGHT * distance / unit

    rows = _best_first(scores, matched_by)
    if groups is not None:
        scores = _pooled(rows, scores, groups)
        rows = _best_first(scores, matched_by)
    matches = {row: matched_by[row].match(row) for row in rows if row in matched_by}
    if len(found) == 1:
        rows[: len(matches)] = _main_subject_first(matches, found[0])
    return [
        Result(row, distances[row], scores[row], evidence[row], matches.get(row), confidences[row])
        for row in rows[:n_hits]
    ]


def _best_first(scores: dict[int, float], matches: Container[int]) -> list[int]:
    """Order rows by their scores, with all the matches before the rest."""
    return sorted(scores, key=lambda row: (row in matches, scores[row]), reverse=True)


def _main_subject_first(matches: dict[int, Match], candidates: Candidates) -> list[int]:
    """Order the objects by their prominence. The matches of one object keep their order."""
    objects = dict(zip(matches, number_objects(list(matches.values())), strict=True))
    prominence: dict[int, float] = {}
    for row, number in objects.items():
        prominence.setdefault(number, candidates.prominence(row))
    return sorted(objects, key=lambda row: (-prominence[objects[row]], objects[row]))


def _pooled(rows: list[int], scores: dict[int, float], groups: np.ndarray) -> dict[int, float]:
    """Return the first row of each group, with the score of all the group's rows together."""
    by_group = defaultdict(list)
    for row in rows:
        by_group[groups[row]].append(row)
    pooled = {}
    for members in by_group.values():
        scaled = [scores[row] / POOLING_WIDTH for row in members]
        pooled[members[0]] = POOLING_WIDTH * np.logaddexp.reduce(scaled)
    return pooled

"""Sorts images into sets. "Is a copy of" does not chain, so each is checked against the first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from joblib import parallel_config
from scipy.cluster.hierarchy import DisjointSet

from .._threads import count_threads
from ..images import map_chunks
from .candidates import keys_of, sharing_keypoints, turned_thumbnails, upright_thumbnails
from .fingerprint import SIDE
from .pairs import Comparer, Relation, Subject

MAX_THREADS = 2  # Each holds up to four whole pictures.
Pair = tuple[int, int]


class Found(NamedTuple):
    """A set, by the positions of its images."""

    first: int
    others: dict[int, Relation]


def find_sets(
    subjects: list[Subject], similar: bool, n_jobs: int | None, n_kept: int | None = None
) -> list[Found]:
    """Return the sets of copies, or of similar pictures. A tie goes to the earlier subject.

    With ``n_kept``, the first of each set is one of so many leading subjects, and the rest are not.
    """
    pairs = _candidates(subjects, similar, n_kept)
    linked = DisjointSet(np.unique(pairs).tolist())
    for a, b in pairs:
        linked.merge(a, b)
    parts = defaultdict(list)
    for pair in pairs:
        parts[linked[pair[0]]].append(pair)
    find = partial(_sets_in, subjects, similar, n_kept is not None)
    # The subjects may read from an open index, which another process could not.
    with parallel_config("threading"):
        n_threads = min(count_threads(n_jobs), MAX_THREADS)
        chunks = map_chunks(find, list(parts.values()), n_threads, 16)
        return [found for chunk in chunks for found in chunk]


def _candidates(subjects: list[Subject], similar: bool, n_kept: int | None) -> list[Pair]:
    thumbnails = np.reshape([s.fingerprint.thumbnail for s in subjects], (-1, SIDE, SIDE, 3))
    everyone = np.arange(len(subjects))
    asking, offered, is_kept = everyone, everyone, None
    if n_kept is not None:
        asking, offered, is_kept = everyone[n_kept:], everyone[:n_kept], everyone < n_kept
    if not (len(asking) and len(offered)):
        return []
    if similar:
        by_keypoints = sharing_keypoints((keys_of(each.features()) for each in subjects), is_kept)
        pairs = np.vstack([turned_thumbnails(thumbnails, asking, offered), by_keypoints])
    else:
        pairs = upright_thumbnails(thumbnails, asking, offered)
    return list(dict.fromkeys(map(tuple, np.sort(pairs, axis=1).tolist())))


def _sets_in(
    subjects: list[Subject], similar: bool, is_against: bool, parts: Sequence[list[Pair]]
) -> list[Found]:
    """Return the sets in some connected components of the candidate pairs."""
    comparer = Comparer(subjects)
    relate = cache(comparer.as_similar if similar else comparer.as_copies)
    gather = _against if is_against else _among
    return [found for pairs in parts for found in gather(pairs, relate)]


def _against(pairs: list[Pair], relate: Callable[..., Relation | None]) -> Iterable[Found]:
    """Put the second of each pair in the set of the first kept image that it is a copy of."""
    sets: dict[int, Found] = {}
    placed = set()
    for kept, other in pairs:
        if other not in placed and (relation := relate(kept, other, True)):
            sets.setdefault(kept, Found(kept, {})).others[other] = relation
            placed.add(other)
    return sets.values()


def _among(pairs: list[Pair], relate: Callable[..., Relation | None]) -> list[Found]:
    """Merge two sets if the first of one is a copy of the other's. Then check all the members."""
    members = {i: [i] for pair in pairs for i in pair}
    first_of = {i: i for i in members}
    for pair in 2 * pairs:  # Two copies of one picture meet only once it is the first of either.
        a, b = sorted(first_of[i] for i in pair)
        if a != b and (relation := relate(a, b)):
            first, second = (a, b) if relation.first == a else (b, a)
            first_of |= dict.fromkeys(members[second], first)
            members[first] += members.pop(second)
    sets, strays = [], set()
    for first, group in members.items():
        others = {}
        for other in group[1:]:
            relation = relate(*sorted((first, other)))
            if relation and relation.first != first:
                relation = relate(first, other, True)
            if relation:
                others[other] = relation
            else:
                strays.add(other)
        if others:
            sets.append(Found(first, others))
    # Those that came in through a member which has lost its place may be copies of each other.
    left = [pair for pair in pairs if strays.issuperset(pair)]
    return sets + (_among(left, relate) if left else [])

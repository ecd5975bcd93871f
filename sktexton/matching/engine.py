"""The one search, which an index feeds from its file and a pipeline from memory."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..images import turned
from ..retrieval import Retriever, rank_like
from .candidates import Candidates
from .features import Features
from .geometry import Match
from .inverted import InvertedFile
from .query import MatchQuery
from .verdict import Verdict

# A hit's score is the logarithm of its evidence over what chance can give, less its distance by
# look at this weight. Tuned on Grocery Store cartons, draped batiks and Wang.
CHANCE_STRENGTH, LOOK_WEIGHT = 3.0, 2.0
N_ALIKE = 5  # The look-alikes that are checked for a match, whatever their votes.
N_RANKED = 100  # At least as many as a re-ranker reorders, so that no score depends on n_hits.
# A texture has no up. The turn of a query whose nearest images are nearest stands for it, if it
# beats the upright one by a margin. Tuned on Wang, DTD-10 and the Grocery Store produce.
TURN_MARGIN, N_JUDGES = 0.06, 5
ALL_TURNS, QUARTER_TURNS = range(30, 360, 30), range(90, 360, 90)
COPY_DISTANCE = 0.15  # By look, in units of the distance between unrelated images.


class Result(NamedTuple):
    row: int
    distance: float
    match: Match | None = None
    is_likely: bool = False


def turns_for(has_model: bool) -> Sequence[int]:
    """A network costs thirty times as much a view, and bears an oblique turn well."""
    return QUARTER_TURNS if has_model else ALL_TURNS


@dataclass
class Engine:
    """Ranks stored images, which it knows by their rows in the fitted rankers."""

    ranker: Any  # Orders the look-alikes.
    retriever: Retriever  # Measures plain distances.
    unit: float  # The distance between unrelated images.
    embed: Callable[[list[np.ndarray]], np.ndarray]  # Gives the vectors of a query's turns.
    inverted: InvertedFile | None  # Only a search by look alone can do without.
    features: Callable[[int], Features | None]
    rows_with: Callable[[bytes], list[int]]  # Those of a digest.
    turns: Sequence[int] = ALL_TURNS  # In degrees.

    def search(
        self,
        liked: np.ndarray,
        unliked: np.ndarray,
        queries: Sequence[MatchQuery],
        n_hits: int,
        left_out: Collection[int] = (),
        color: bool = True,
        rejected: Iterable[MatchQuery] = (),
    ) -> list[Result]:
        """Rank by the look of some vectors, and by the evidence for any of the queries.

        What matches a ``rejected`` picture loses its evidence. They are read only if there is any.
        """
        n_alike = max(n_hits, N_RANKED) if queries else n_hits
        alike = self._look_alikes(liked, unliked, n_alike, left_out)
        found = []
        for query in queries:
            candidates = self._start(query, left_out, color)
            candidates.look_once(list(alike)[:N_ALIKE], n_hits)
            if not candidates.is_sure:
                if len(queries) == 1 and len(alike) > 1:  # Its vector is the first.
                    liked = np.vstack([self._best_turn(query, liked[:1], left_out), liked[1:]])
                    alike = self._look_alikes(liked, unliked, n_alike, left_out)
                candidates.look_again(list(alike)[:N_ALIKE])
            found.append(candidates)
        if len(unliked):
            self._hold_back(found, liked, unliked, rejected, color)
        return self._order_all(liked.mean(axis=0, keepdims=True), alike, found, n_hits)

    def _start(self, query: MatchQuery, left_out: Collection[int], color: bool) -> Candidates:
        assert self.inverted is not None
        identical = self.rows_with(query.digest)
        return Candidates(query, self.inverted, self.features, identical, left_out, color)

    def _look_alikes(
        self, liked: np.ndarray, unliked: np.ndarray, n: int, left_out: Collection[int]
    ) -> dict[int, float]:
        distances, rows = rank_like(self.ranker, liked, unliked, n, left_out)
        return dict(zip(rows[0].tolist(), distances[0].tolist(), strict=True))

    def _best_turn(
        self, query: MatchQuery, upright: np.ndarray, left_out: Collection[int]
    ) -> np.ndarray:
        views = [turned(query.small, angle) for angle in self.turns]
        vectors = np.vstack([upright, self.embed(views)])
        distances, rows = self.retriever.kneighbors(vectors, N_JUDGES + len(left_out))
        is_kept = ~np.isin(rows, list(left_out))
        means = np.array(
            [d[kept][:N_JUDGES].mean() for d, kept in zip(distances, is_kept, strict=True)]
        )
        means[1:] += self.unit * TURN_MARGIN
        return vectors[[means.argmin()]]

    def _hold_back(
        self,
        found: list[Candidates],
        liked: np.ndarray,
        unliked: np.ndarray,
        rejected: Iterable[MatchQuery],
        color: bool,
    ) -> None:
        """Forget the evidence for copies of unwanted images, and for what shows the same thing.

        Looking like one is not enough: the right product may be the sibling of a rejected one.
        """
        rows = list({row for c in found for row in c.promising(CHANCE_STRENGTH)})
        if not rows:
            return
        from_liked, from_unliked = (
            np.min([self.retriever.distances_to(vector[None], rows) for vector in vectors], axis=0)
            for vectors in (liked, unliked)
        )
        is_copy = from_unliked < np.minimum(from_liked, COPY_DISTANCE * self.unit)
        held = set(np.compress(is_copy, rows).tolist())
        for query in rejected:
            against = self._start(query, (), color)
            against.look_once(rows, 0)
            held |= against.matches
        for candidates in found:
            candidates.forget(held)

    def _order_all(
        self, vector: np.ndarray, alike: dict[int, float], found: list[Candidates], n_hits: int
    ) -> list[Result]:
        strengths: dict[int, float] = {}
        for candidates in found:
            for row in candidates.evidence:
                strengths[row] = max(candidates.strength(row), strengths.get(row, 0))
        matched = {row: candidates for candidates in found[::-1] for row in candidates.matches}
        others = [row for row in {**strengths, **matched} if row not in alike]
        distances = dict(alike)
        if others:
            distances |= zip(
                others, self.retriever.distances_to(vector, others).tolist(), strict=True
            )
        # Look-alikes take their distances in order, so a re-ranker's order holds without evidence.
        looks = distances | dict(zip(alike, sorted(alike.values()), strict=True))

        def score(row: int) -> tuple[bool, float]:
            evidence = math.log(max(strengths.get(row, 0) / CHANCE_STRENGTH, 1))
            return row in matched, evidence - LOOK_WEIGHT * looks[row] / self.unit

        rows = sorted(distances, key=score, reverse=True)[:n_hits]
        results = [
            Result(row, distances[row], matched[row].match(row) if row in matched else None)
            for row in rows
        ]
        if rows and not matched and any(c.verdicts.get(rows[0]) is Verdict.LIKELY for c in found):
            results[0] = results[0]._replace(is_likely=True)
        return results

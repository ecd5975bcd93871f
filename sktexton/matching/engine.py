"""The one search, which an index feeds from its file and a pipeline from memory."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..retrieval import Retriever, combine_queries, rank_without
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
# beats the upright one by a margin: a wider one if the turn cuts the corners off. Tuned on Wang and
# on the Grocery Store produce.
TURN_MARGINS = {angle: 0.1 if angle % 90 else 0.045 for angle in range(45, 360, 45)}
N_JUDGES = 5


class Result(NamedTuple):
    row: int
    distance: float
    match: Match | None = None
    is_likely: bool = False


@dataclass
class Engine:
    """Ranks stored images, which it knows by their rows in the fitted rankers."""

    ranker: Any  # Orders the look-alikes.
    retriever: Retriever  # Measures plain distances.
    unit: float  # The distance between unrelated images.
    embed: Callable[[list[Image.Image]], np.ndarray]  # Gives the vectors of a query's turns.
    inverted: InvertedFile | None  # Only a search by look alone can do without.
    features: Callable[[int], Features | None]
    rows_with: Callable[[bytes], list[int]]  # Those of a digest.

    def search(
        self,
        liked: np.ndarray,
        unliked: np.ndarray,
        queries: Sequence[MatchQuery],
        n_hits: int,
        left_out: Collection[int] = (),
        color: bool = True,
    ) -> list[Result]:
        """Rank by the look of some vectors, and by the evidence for any of the queries."""
        vector = combine_queries(liked, unliked)
        alike = self._look_alikes(vector, max(n_hits, N_RANKED) if queries else n_hits, left_out)
        found = []
        for query in queries:
            assert self.inverted is not None
            identical = self.rows_with(query.digest)
            candidates = Candidates(query, self.inverted, self.features, identical, left_out, color)
            candidates.look_once(list(alike)[:N_ALIKE], n_hits)
            if not candidates.is_sure:
                # A turn of one image cannot stand in for a mix of several.
                if len(liked) + len(unliked) == 1 and len(alike) > 1:
                    vector = self._best_turn(query, vector, left_out)
                    alike = self._look_alikes(vector, max(n_hits, N_RANKED), left_out)
                candidates.look_again(list(alike)[:N_ALIKE])
            found.append(candidates)
        return self._order_all(vector, alike, found, n_hits)

    def _look_alikes(
        self, vector: np.ndarray, n: int, left_out: Collection[int]
    ) -> dict[int, float]:
        distances, rows = rank_without(self.ranker, vector, n, left_out)
        return dict(zip(rows[0].tolist(), distances[0].tolist(), strict=True))

    def _best_turn(
        self, query: MatchQuery, upright: np.ndarray, left_out: Collection[int]
    ) -> np.ndarray:
        vectors = np.vstack([upright, self.embed([query.turned(angle) for angle in TURN_MARGINS])])
        distances, rows = self.retriever.kneighbors(vectors, N_JUDGES + len(left_out))
        is_kept = ~np.isin(rows, list(left_out))
        means = np.array(
            [d[kept][:N_JUDGES].mean() for d, kept in zip(distances, is_kept, strict=True)]
        )
        means[1:] += self.unit * np.array(list(TURN_MARGINS.values()))
        return vectors[[means.argmin()]]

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

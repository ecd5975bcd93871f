"""The order of the stored images before any keypoint has its say: by look, or by words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..retrieval import Retriever, rank_like

# These three were set by hand, on Wang. The first is about how much higher the cosine of some words
# is with a picture that they fit than with another. Only SigLIP was tried.
WORDS_UNIT = 0.1
LIKED_WEIGHT, UNLIKED_WEIGHT = 1.0, 1.5  # Of pictures, where the words weigh 1.


@dataclass
class ByLook:
    ranker: Any
    retriever: Retriever
    unit: float  # The distance between unrelated images.
    liked: np.ndarray
    unliked: np.ndarray

    def first(self, n: int, hidden: np.ndarray) -> dict[int, float]:
        """Return the first rows, in order, with their distances."""
        distances, rows = rank_like(self.ranker, self.liked, self.unliked, n, hidden)
        return dict(zip(rows[0].tolist(), distances[0].tolist(), strict=True))

    def distances_of(self, rows: list[int]) -> np.ndarray:
        return self.retriever.distances_to(self.liked.mean(axis=0, keepdims=True), rows)


class ByWords:
    """A distance is 1 less the cosine. It grows far from wanted pictures, or near unwanted."""

    unit = WORDS_UNIT

    def __init__(
        self,
        cosines: np.ndarray,
        retriever: Retriever,
        look_unit: float,
        liked: np.ndarray,
        unliked: np.ndarray,
    ) -> None:
        def from_each(vectors: np.ndarray) -> np.ndarray:
            rows = list(range(len(cosines)))
            return np.array([retriever.distances_to(v[None], rows) for v in vectors]) / look_unit

        self._distances = 1 - cosines.astype(float)
        if len(liked):
            self._distances += WORDS_UNIT * LIKED_WEIGHT * from_each(liked).mean(axis=0)
        if len(unliked):
            nearness = 1 - from_each(unliked).min(axis=0).clip(max=1)
            self._distances += WORDS_UNIT * UNLIKED_WEIGHT * nearness**2

    def first(self, n: int, hidden: np.ndarray) -> dict[int, float]:
        rows = np.delete(np.arange(len(self._distances)), hidden)
        rows = rows[np.argsort(self._distances[rows], kind="stable")[:n]]
        return dict(zip(rows.tolist(), self._distances[rows].tolist(), strict=True))

    def distances_of(self, rows: list[int]) -> np.ndarray:
        return self._distances[rows]


Order = ByLook | ByWords

"""Matching in a pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._validation import check_integer, check_n_jobs
from ..descriptors import TextonEmbedding
from ..images import ImageSource, as_image_list, map_chunks, open_picture
from ..retrieval import GraphReRanker, Ranker, Retriever, nearest_without, rank_without
from .features import Features, features_of
from .inverted import Segment, in_segments
from .search import N_ALIKE, MatchQuery, matches_first


@dataclass
class Embedded:
    """Vectors, with the images that they came from and the embedding that made them."""

    vectors: np.ndarray
    images: list[ImageSource]
    embedding: TextonEmbedding

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> "Embedded":
        return Embedded(self.vectors[rows], self.images[rows], self.embedding)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vectors, dtype)


class MatchableEmbedding(TextonEmbedding, auto_wrap_output_keys=None):
    """A `TextonEmbedding` that hands the images on with their vectors, for `MatchReRanker`."""

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        images = as_image_list(X)
        return Embedded(np.asarray(super().fit_transform(images)), images, self)

    def transform(self, X: Any) -> Any:
        images = as_image_list(X)
        return Embedded(np.asarray(super().transform(images)), images, self)


class MatchReRanker(Ranker):
    """Put the images that show the very same thing first, as an `ImageIndex` does.

    It follows a `MatchableEmbedding`; ``make_retrieval_pipeline(refine="match")`` builds the two.

    Parameters
    ----------
    estimator : ranker, default=None
        Ranks the look-alikes by cosine. None is what an index of that size uses: `Retriever`, with
        `GraphReRanker` from 240 images on.
    n_neighbors : int, default=12
    n_jobs : int, default=None
        The number of threads. -1 is all of them.

    Attributes
    ----------
    estimator_ : ranker
    labels_ : ndarray of shape (n_stored,) or None
        They serve `predict` and the scorers, never the matching.
    """

    def __init__(
        self, estimator: Any = None, *, n_neighbors: int = 12, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the output of a `MatchableEmbedding`, and find each image's keypoints."""
        check_integer(self.n_neighbors, "n_neighbors", 1)
        check_n_jobs(self.n_jobs)
        if not isinstance(X, Embedded):
            raise ValueError(
                "MatchReRanker needs the images, so it must follow MatchableEmbedding."
            )
        self._retriever = stored = Retriever(metric="cosine").fit(X.vectors, y)
        self.labels_, self.classes_, self.n_samples_fit_ = stored.labels_, stored.classes_, len(X)
        ranker: Any = Retriever(metric="cosine", n_jobs=self.n_jobs)
        if self.estimator is not None:
            ranker = clone(self.estimator)
        elif len(X) in GraphReRanker.HELPFUL_SIZES:
            ranker = GraphReRanker(ranker)
        self.estimator_, self._embedded = ranker.fit(X.vectors, self.labels_), X
        chunks = map_chunks(_features, X.images, self.n_jobs)
        self._stored = _InMemory([pair for chunk in chunks for pair in chunk])
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Rank the stored images for each query. None leaves each stored image out in turn.

        The distances are those of the vectors, so a match may be farther than a look-alike. Plain
        vectors, such as `retrieve_like` makes, get look-alikes alone.
        """
        check_is_fitted(self)
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        if X is not None and not isinstance(X, Embedded):
            return self.estimator_.kneighbors(X, n_neighbors, return_distance)
        check_integer(n_neighbors, "n_neighbors", 1)
        hits = self._match(X, min(int(n_neighbors), self.n_samples_fit_ - (X is None)))
        return hits if return_distance else hits[1]

    def _match(self, X: Any, n_hits: int) -> tuple[np.ndarray, np.ndarray]:
        if X is None and self.estimator is not None:
            self.estimator_.kneighbors(None, 1)  # A ranker that learned from labels refuses this.
        queries = self._embedded if X is None else X
        rank = partial(self._rank_rows, queries, X is None, n_hits)
        rows = [
            row for chunk in map_chunks(rank, range(len(queries)), self.n_jobs) for row in chunk
        ]
        indices = np.array(rows, np.intp).reshape(len(queries), n_hits)
        stored = self._embedded.vectors
        distances = [1 - stored[row] @ v for v, row in zip(queries.vectors, indices, strict=True)]
        return np.maximum(distances, 0, dtype=float), indices

    def _rank_rows(
        self, queries: Embedded, is_stored: bool, n_hits: int, rows: Sequence[int]
    ) -> list[list[int]]:
        ranked = []
        for row in rows:
            left_out = [row] if is_stored else []
            vector = queries.vectors[[row]]
            alike = rank_without(self.estimator_, vector, max(n_hits, N_ALIKE), left_out)[1][0]
            with open_picture(queries.images[row], row) as picture:
                query = MatchQuery.of(picture)
            nearest = partial(self._nearest, left_out)
            hits = matches_first([query], alike.tolist(), self._stored, left_out, n_hits, nearest)
            ranked.append(list(hits))
        return ranked

    def _nearest(self, left_out: list[int], views: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        vectors = np.stack([self._embedded.embedding.describe(view) for view in views])
        return nearest_without(self._retriever, vectors, left_out)


class _InMemory:
    def __init__(self, images: list[tuple[Features, bytes]]) -> None:
        self._features, self.n_images = [features for features, _ in images], len(images)
        self._segments = in_segments(dict(enumerate(self._features)))
        self._by_digest: dict[bytes, list[int]] = {}
        for image, (_, digest) in enumerate(images):
            self._by_digest.setdefault(digest, []).append(image)

    def __contains__(self, image: int) -> bool:
        return image < self.n_images

    def features(self, image: int) -> Features:
        return self._features[image]

    def with_digest(self, digest: bytes) -> list[int]:
        return self._by_digest.get(digest, [])

    def lengths(self, words: np.ndarray) -> np.ndarray:
        return np.sum([segment.lengths(words) for segment in self._segments.values()], axis=0)

    def look_up(self, words: np.ndarray) -> Iterator[tuple[int, Segment]]:
        return ((number, segment.look_up(words)) for number, segment in self._segments.items())


def _features(images: Sequence[ImageSource]) -> list[tuple[Features, bytes]]:
    found = []
    for image in images:
        with open_picture(image) as picture:
            found.append((features_of(picture), picture.digest))
    return found

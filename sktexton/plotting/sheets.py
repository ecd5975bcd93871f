"""Sheets of queries and their hits."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps

from ..images import ImageSource, as_image_list, open_picture
from ..retrieval import ranker_and_queries, stored_labels
from ._axes import as_text, axes_grid

SIDE = 200  # Of a thumbnail, in pixels.
# A sign and a line style go with each colour, for print and for colour-blind readers.
MARKS = {True: ("✓", "#0072b2", "solid"), False: ("✗", "#d55e00", (0, (2, 1)))}


class RetrievalDisplay:
    """A sheet with a row for each query: the query, then its hits.

    Parameters
    ----------
    queries : list of images
    hits : list of lists of images
        For each query, its hits, best first.
    relevant : array-like of bool of shape (n_queries, n_hits), default=None
        Which hits are right. They get a tick and a solid frame, the others a cross and dashes.
    titles : list of str, default=None
        The heading of each query.

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : ndarray of Matplotlib axes of shape (n_queries, 1 + n_hits)
    """

    def __init__(
        self,
        queries: Sequence[ImageSource],
        hits: Sequence[Sequence[ImageSource]],
        *,
        relevant: Any = None,
        titles: Sequence[str] | None = None,
    ) -> None:
        self.queries, self.hits, self.relevant, self.titles = queries, hits, relevant, titles

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        stored: Any,
        X: Any,
        y: Any = None,
        *,
        n_neighbors: int = 8,
        ax: Any = None,
    ) -> Self:
        """Search and draw.

        Parameters
        ----------
        estimator : fitted estimator
            Anything that `retrieve` takes.
        stored : list of images
            The collection that `estimator` was fitted on.
        X : list of images
            The queries.
        y : array-like of shape (n_queries,), default=None
            Their labels, to mark hits right and wrong. `estimator` must have labels too.
        n_neighbors : int, default=8
        ax : array of Matplotlib axes, default=None
        """
        queries, images = as_image_list(X), as_image_list(stored)
        ranker, vectors = ranker_and_queries(estimator, queries)
        if len(images) != ranker.n_samples_fit_:
            raise ValueError(
                f"stored must be the {ranker.n_samples_fit_} images that the estimator was fitted "
                f"on; got {len(images)}."
            )
        indices, titles = cls._rows(ranker, vectors, n_neighbors)
        n_rows = len(indices) // len(queries)
        relevant = None
        if y is not None:
            relevant = stored_labels(ranker)[indices] == np.repeat(np.asarray(y), n_rows)[:, None]
        hits = [[images[i] for i in row] for row in indices]
        queries = [query for query in queries for _ in range(n_rows)]
        return cls(queries, hits, relevant=relevant, titles=titles).plot(ax)

    @staticmethod
    def _rows(ranker: Any, vectors: Any, n_hits: int) -> tuple[np.ndarray, list[str] | None]:
        return ranker.kneighbors(vectors, n_hits, False), None

    def plot(self, ax: Any = None) -> Self:
        """Draw on an array of axes, or on a new figure."""
        shape = len(self.queries), 1 + len(self.hits[0])
        self.ax_ = axes_grid(ax, shape, (1.1 * shape[1], 1.3 * shape[0]))
        self.figure_ = self.ax_[0, 0].figure
        for row, (first, *rest) in enumerate(self.ax_):
            _show(first, self.queries[row])
            title = "Query" if self.titles is None else as_text(self.titles[row])
            first.set_title(title, fontsize=10, fontweight="bold")
            for rank, (axes, hit) in enumerate(zip(rest, self.hits[row], strict=True), 1):
                _show(axes, hit)
                axes.set_title(str(rank), fontsize=10)
                if self.relevant is not None:
                    sign, color, style = MARKS[bool(self.relevant[row][rank - 1])]
                    axes.set_title(f"{rank} {sign}", fontsize=10, color=color)
                    axes.spines[:].set(visible=True, color=color, linestyle=style, linewidth=2.5)
                    axes.spines[:].set_capstyle("butt")  # Longer ends would close the dashes.
        return self


class ReRankingDisplay(RetrievalDisplay):
    """Two rows for each query: its hits before and after re-ranking.

    It is used like `RetrievalDisplay`, with an estimator that ends in a re-ranker.
    """

    @staticmethod
    def _rows(ranker: Any, vectors: Any, n_hits: int) -> tuple[np.ndarray, list[str] | None]:
        if not hasattr(ranker, "estimator_"):
            raise TypeError(f"The estimator must end in a re-ranker; got {ranker!r}.")
        after = ranker.kneighbors(vectors, n_hits, False)
        before = ranker.estimator_.kneighbors(np.asarray(vectors), after.shape[1], False)
        return np.hstack([before, after]).reshape(2 * len(after), -1), ["Before", "After"] * len(
            after
        )


def _show(axes: Any, source: ImageSource) -> None:
    with open_picture(source) as picture:
        image = Image.fromarray(picture.resampled(SIDE**2))
    axes.imshow(ImageOps.pad(image, (SIDE, SIDE), color="white"))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)

"""Displays that show images: queries with their hits, matches, and the stages of a descriptor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps
from sklearn.base import clone

from ..descriptors import MTHTransformer
from ..images import ImageSource, as_image_list, open_picture
from ..matching import Match, match_images, number_objects
from ..retrieval import ranker_and_queries, stored_labels
from ._axes import as_text, axes_grid

SIDE = 200  # Of a thumbnail, in pixels.
# A sign and a line style go with each colour, for print and for colour-blind readers.
RELEVANCE_STYLES = {True: ("✓", "#0072b2", "solid"), False: ("✗", "#d55e00", (0, (2, 1)))}


class RetrievalDisplay:
    """A sheet with a row for each query: the query, then its hits.

    Parameters
    ----------
    queries : list of images
    hits : list of lists of images
        For each query, its hits, best first.
    relevant : array-like of bool of shape (n_queries, n_hits), default=None
        Which hits are relevant. They get a tick and a solid frame, the others a cross and dashes.
    titles : list of str, default=None
        The heading of each query.

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : ndarray of Matplotlib axes of shape (n_queries, 1 + n_hits)

    See Also
    --------
    ReRankingDisplay : Shows the hits before and after re-ranking.
    sktexton.retrieve : Ranks for each query on its own, through a whole pipeline.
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
            Their labels, to show which hits are relevant. `estimator` must have labels too.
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
                    sign, color, style = RELEVANCE_STYLES[bool(self.relevant[row][rank - 1])]
                    axes.set_title(f"{rank} {sign}", fontsize=10, color=color)
                    axes.spines[:].set(visible=True, color=color, linestyle=style, linewidth=2.5)
                    axes.spines[:].set_capstyle("butt")  # Longer ends would close the dashes.
        return self


class ReRankingDisplay(RetrievalDisplay):
    """Two rows for each query: its hits before and after re-ranking.

    It is used like `RetrievalDisplay`, with an estimator that ends in a re-ranker.

    See Also
    --------
    RetrievalDisplay : Shows each query with its hits.
    sktexton.GraphReRanker : Re-ranks by shared neighbours, without labels.
    """

    @staticmethod
    def _rows(ranker: Any, vectors: Any, n_hits: int) -> tuple[np.ndarray, list[str] | None]:
        if not hasattr(ranker, "estimator_"):
            raise TypeError(f"The estimator must end in a re-ranker; got {ranker!r}.")
        after = ranker.kneighbors(vectors, n_hits, False)
        before = ranker.estimator_.kneighbors(np.asarray(vectors), after.shape[1], False)
        rows = np.hstack([before, after]).reshape(2 * len(after), -1)
        return rows, ["Before", "After"] * len(after)


def _show(axes: Any, source: ImageSource) -> None:
    with open_picture(source) as picture:
        image = Image.fromarray(picture.resampled(SIDE**2))
    axes.imshow(ImageOps.pad(image, (SIDE, SIDE), color="white"))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


# Why images match
# ----------------

HEIGHT, GAP = 600, 30  # In the units of the plot.
MAX_LINES = 40
POINTS_COLOR, OUTLINE_COLOR = "#00e5ff", "#ffd400"


class MatchDisplay:
    """A query beside what it matches, with the inliers and where each image lies in the other.

    Parameters
    ----------
    a : path, bytes, PIL image or array
    b : the same, or a list of them
        In a list, None stands for an image that cannot be shown.
    match : Match or None, or a list of one for each of `b`

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : Matplotlib axes

    See Also
    --------
    sktexton.match_images : Tells whether two images show the same object.
    """

    def __init__(self, a: ImageSource, b: Any, match: Match | list[Match] | None) -> None:
        self.a, self.b, self.match = a, b, match

    @classmethod
    def from_images(cls, a: ImageSource, b: ImageSource, *, ax: Any = None) -> Self:
        """Match two images with `match_images`, and draw the result."""
        a, b = as_image_list([a, b])
        return cls(a, b, match_images(a, b)).plot(ax)

    @classmethod
    def from_hits(cls, query: ImageSource, hits: list[Any], *, ax: Any = None) -> Self:
        """Outline and number each object that a search of an index has found in its query."""
        matched = [hit for hit in hits if hit.match]
        numbers = number_objects([hit.match for hit in matched])
        firsts = [matched[numbers.index(number)] for number in sorted(set(numbers))]
        [query] = as_image_list([query])
        return cls(query, [hit.path for hit in firsts], [hit.match for hit in firsts]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given axes, or on a new figure."""
        self.ax_ = axes = axes_grid(ax, (1, 1), (10, 4.5))[0, 0]
        self.figure_ = axes.figure
        matches: Any = self.match if isinstance(self.match, list) else [self.match]
        others = self.b if isinstance(self.match, list) else [self.b]
        query = last = _Panel(axes, self.a, 0)
        for number, (source, match) in enumerate(zip(others, matches, strict=True), 1):
            label = str(number) if len(matches) > 1 else ""
            if match is not None:
                query.outline(match.outline, label)
            if source is None:
                continue
            last = _Panel(axes, source, last.right + GAP)
            if match is not None:
                last.outline(match.corners, label)
                _draw_inliers(
                    axes, query.placed(match.points[:, 0]), last.placed(match.points[:, 1])
                )
        title = f"{len(matches)} objects match" if matches[1:] else "No match"
        if len(matches) == 1 and matches[0]:
            title = f"A match: {matches[0].n_points} inliers"
        axes.set(title=title, xlim=(0, last.right), ylim=(HEIGHT, 0))
        axes.set_axis_off()
        return self


class _Panel:
    """One image of the row."""

    def __init__(self, axes: Any, source: ImageSource, left: float) -> None:
        with open_picture(source) as picture:
            rgb, (width, height) = picture.reduced(HEIGHT**2), picture.size
        self.axes, self.left, self.zoom = axes, left, HEIGHT / height
        self.right = left + width * self.zoom
        axes.imshow(Image.fromarray(rgb), extent=(left, self.right, HEIGHT, 0))

    def placed(self, points: Any) -> np.ndarray:
        return np.add(np.multiply(points, self.zoom), (self.left, 0))

    def outline(self, corners: Any, label: str) -> None:
        from matplotlib.transforms import Bbox, TransformedBbox

        corners, bounds = self.placed(corners), [[self.left, 0], [self.right, HEIGHT]]
        [line] = self.axes.plot(*corners[[0, 1, 2, 3, 0]].T, color=OUTLINE_COLOR, linewidth=2.5)
        line.set_clip_box(TransformedBbox(Bbox(bounds), self.axes.transData))
        badge = {"boxstyle": "circle", "facecolor": OUTLINE_COLOR}
        centre = corners.clip(*bounds).mean(axis=0)
        self.axes.text(*centre, label, ha="center", va="center", bbox=badge)


def _draw_inliers(axes: Any, starts: np.ndarray, ends: np.ndarray) -> None:
    points = np.stack([starts, ends], axis=1)
    axes.scatter(*points.reshape(-1, 2).T, s=12, c=POINTS_COLOR, edgecolors="k", linewidths=0.4)
    some = points[:: len(points) // MAX_LINES + 1]
    axes.plot(*some.T, color=POINTS_COLOR, linewidth=0.6, alpha=0.8)


# The steps from an image to its multi-texton histogram
# -----------------------------------------------------


class DescriptorDisplay:
    """The stages of MTH: the colour map, the orientation map, the textons and the histogram.

    MTCD and the texton counts start from the same two maps.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    colors, orientations, textons : ndarray of shape (height, width)
        The code of each pixel.
    histogram : ndarray of shape (color_bins**3 + orientation_bins,)
    color_bins : int, default=4

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : ndarray of five Matplotlib axes

    See Also
    --------
    sktexton.MTHTransformer : The multi-texton histogram.
    """

    def __init__(
        self,
        image: np.ndarray,
        colors: np.ndarray,
        orientations: np.ndarray,
        textons: np.ndarray,
        histogram: np.ndarray,
        *,
        color_bins: int = 4,
    ) -> None:
        self.image, self.colors, self.orientations = image, colors, orientations
        self.textons, self.histogram, self.color_bins = textons, histogram, color_bins

    @classmethod
    def from_image(
        cls, image: ImageSource, transformer: MTHTransformer | None = None, *, ax: Any = None
    ) -> Self:
        """Extract one image's features, and draw the stages.

        Parameters
        ----------
        image : path, PIL image or array
        transformer : MTHTransformer, default=None
            Gives the bins, and the working size if it is fitted. None has the defaults.
        ax : five Matplotlib axes, default=None
        """
        mth = MTHTransformer() if transformer is None else transformer
        if not isinstance(mth, MTHTransformer):
            raise TypeError(f"transformer must be an MTHTransformer; got {mth!r}.")
        if not hasattr(mth, "n_pixels_"):
            mth = clone(mth).fit([image])
        with open_picture(image) as picture:
            rgb = picture.resampled(mth.n_pixels_, mth.min_side())
            colors, angles, textons = mth.maps(rgb)
            histogram = mth.describe(rgb)
        return cls(rgb, colors, angles, textons, histogram, color_bins=mth.color_bins).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on five axes, or on a new figure."""
        if ax is None:
            grid = axes_grid(None, (2, 4), (10, 5.2))
            for unused in grid[1]:
                unused.remove()
            ax = [*grid[0], grid[0, 0].figure.add_subplot(grid[0, 0].get_gridspec()[1, :])]
        self.ax_ = axes_grid(ax, (1, 5), (0, 0))[0]
        self.figure_ = self.ax_[0].figure

        levels = (np.indices((self.color_bins,) * 3).reshape(3, -1).T + 0.5) / self.color_bins
        n_colors, n_angles = len(levels), len(self.histogram) - len(levels)
        pictures = {
            "Image": self.image,
            "Colour map": levels[self.colors],
            "Orientation map": self.orientations,
            "Textons (the rest is colour 0)": levels[self.textons],
        }
        angle_scale = {"cmap": "coolwarm", "vmin": 0, "vmax": n_angles - 1}
        for axes, (title, picture) in zip(self.ax_, pictures.items(), strict=False):
            scale = angle_scale if picture.ndim == 2 else {}
            axes.imshow(picture, interpolation="nearest", **scale)
            axes.set_title(title, fontsize=11)
            axes.set_axis_off()
        angle_colors = self.ax_[2].images[-1].to_rgba(np.arange(n_angles))[:, :3]
        bars, fill = self.ax_[4], np.vstack([levels, angle_colors])
        bars.bar(range(len(fill)), self.histogram, color=fill, edgecolor="0.3", linewidth=0.4)
        bars.axvline(n_colors - 0.5, color="0.5", linewidth=0.8)
        bars.set_xticks(
            [n_colors / 2, n_colors + n_angles / 2],
            [f"{n_colors} colours", f"{n_angles} orientations, 0° to 180°"],
        )
        bars.set(title="Multi-texton histogram", ylabel="Count", xlim=(-1, len(fill)))
        return self

"""Why images match."""

from typing import Any, Self

import numpy as np
from PIL import Image

from ..images import ImageSource, as_image_list, open_picture
from ..matching import Match, match_images, number_things
from ._axes import axes_grid

HEIGHT, GAP = 600, 30  # In the units of the plot.
MAX_LINES = 40
POINTS_COLOR, OUTLINE_COLOR = "#00e5ff", "#ffd400"


class MatchDisplay:
    """A query beside what it matches, the points that agree, and where each lies in the other.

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
        """Outline and number each thing that a search of an index has found in its query."""
        matched = [hit for hit in hits if hit.match]
        numbers = number_things([hit.match for hit in matched])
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
                _join(axes, query.placed(match.points[:, 0]), last.placed(match.points[:, 1]))
        title = f"{len(matches)} things match" if matches[1:] else "No match"
        if len(matches) == 1 and matches[0]:
            title = f"A match: {matches[0].n_points} points agree"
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


def _join(axes: Any, starts: np.ndarray, ends: np.ndarray) -> None:
    points = np.stack([starts, ends], axis=1)
    axes.scatter(*points.reshape(-1, 2).T, s=12, c=POINTS_COLOR, edgecolors="k", linewidths=0.4)
    some = points[:: len(points) // MAX_LINES + 1]
    axes.plot(*some.T, color=POINTS_COLOR, linewidth=0.6, alpha=0.8)

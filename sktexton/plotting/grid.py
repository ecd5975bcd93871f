"""A grid search as a heat map."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ._axes import as_text, axes_grid


class GridSearchDisplay:
    """Mean test scores over two parameters, with the best one in bold.

    Parameters
    ----------
    scores : array-like of shape (n_y_values, n_x_values)
        Fractions.
    x_values, y_values : list
    x_name, y_name : str

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : Matplotlib axes
    """

    def __init__(
        self,
        scores: Any,
        x_values: Sequence[Any],
        y_values: Sequence[Any],
        *,
        x_name: str,
        y_name: str,
    ) -> None:
        self.scores, self.x_values, self.y_values = scores, x_values, y_values
        self.x_name, self.y_name = x_name, y_name

    @classmethod
    def from_search(
        cls, search: Any, x: str = "k", y: str = "K", *, score: str = "score", ax: Any = None
    ) -> Self:
        """Draw a fitted ``GridSearchCV``. A cell shows the best over any other parameters.

        Parameters
        ----------
        search : fitted search
        x, y : str, default="k" and "K"
            Parameters of the grid, in full or by their last parts.
        score : str, default="score"
            The scorer's name, if the search had several.
        ax : Matplotlib axes, default=None
        """
        check_is_fitted(search, "cv_results_")
        candidates = search.cv_results_["params"]
        xs, ys = _settings(candidates, x), _settings(candidates, y)
        x_values, y_values = list(dict.fromkeys(xs)), list(dict.fromkeys(ys))
        scores = np.full((len(y_values), len(x_values)), np.nan)
        cells = [y_values.index(value) for value in ys], [x_values.index(value) for value in xs]
        np.fmax.at(scores, cells, search.cv_results_[f"mean_test_{score}"])
        return cls(scores, x_values, y_values, x_name=x, y_name=y).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given axes, or on a new figure."""
        percent = 100 * np.asarray(self.scores)
        size = 2.8 + 0.7 * len(self.x_values), 1.5 + 0.5 * len(self.y_values)
        self.ax_ = axes_grid(ax, (1, 1), size)[0, 0]
        self.figure_ = self.ax_.figure
        image = self.ax_.imshow(percent, cmap="viridis", origin="lower", aspect="auto")
        self.figure_.colorbar(image, ax=self.ax_, label="Mean test score, %")
        for row, column in np.argwhere(np.isfinite(percent)):
            value = percent[row, column]
            color = "black" if image.norm(value) > 0.5 else "white"
            weight = "bold" if value == np.nanmax(percent) else "normal"
            self.ax_.text(
                column, row, f"{value:.1f}", ha="center", va="center", color=color, weight=weight
            )
        self.ax_.set_xticks(range(len(self.x_values)), map(as_text, self.x_values))
        self.ax_.set_yticks(range(len(self.y_values)), map(as_text, self.y_values))
        self.ax_.set(xlabel=as_text(self.x_name), ylabel=as_text(self.y_name))
        return self


def _settings(candidates: list[dict[str, Any]], name: str) -> list[Any]:
    """Return each candidate's value of the one parameter that ends in ``name``."""
    names = sorted({key for candidate in candidates for key in candidate})
    matches = [key for key in names if f"__{key}".endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(f"{name!r} must match one of the grid's parameters, {names}.")
    return [candidate.get(matches[0], "unset") for candidate in candidates]

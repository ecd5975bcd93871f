"""Displays of textons, and of the stages from an image to its `TextonEmbedding`."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..descriptors import TextonEmbedding
from ..descriptors.embedding import BLOCKS, N_PIXELS, vlad, vocabularies, windows, working_planes
from ..images import ImageSource, as_image_list, open_picture, read_only
from ._axes import axes_grid

# The inverse of the embedding's change to luma and two opponent colours.
TO_RGB = np.linalg.inv([[0.25, 0.5, 0.25], [0.5, -0.5, 0], [0.25, 0.25, -0.5]])
WINDOW, STEP = 8, 4  # The side of a large window, and the distance to the next, in pixels.
PAIRS = {"p = q": (0, 1), "p = r": (0, 2), "p = s": (0, 3)}
PAIRS |= {"q = r": (1, 2), "r = s": (2, 3), "q = s": (1, 3)}
N_COLUMNS = 14


class LargeWindows(NamedTuple):
    """One image at the embedding's working size, and how its large windows meet their textons."""

    rgb: np.ndarray  # From 0 to 1.
    scores: np.ndarray  # For each texton, and each row and column of windows. Higher is nearer.
    residuals: np.ndarray  # For each texton and each feature.


def _large_windows(image: ImageSource) -> LargeWindows:
    with open_picture(image) as picture:
        rgb = read_only(picture.reduced(N_PIXELS))
    box = np.array([0, len(rgb), 0, rgb.shape[1]], float)
    planes = working_planes(rgb, box, N_PIXELS)[:, 1:-1, 1:-1]  # The filters need that rim.
    shown = (np.moveaxis(planes, 0, 2) + np.array([128, 0, 0])) @ TO_RGB.T
    tiles, vocabulary = windows(rgb, box, N_PIXELS)[1], vocabularies()[1]
    n_rows, n_columns = (side // STEP - 1 for side in planes.shape[1:])
    scores = np.hstack(list(vocabulary.scoring @ tiles))[:, : n_rows * n_columns]
    scores = scores.reshape(-1, n_rows, n_columns)
    return LargeWindows(shown.clip(0, 255) / 255, scores, vlad(vocabulary, tiles))


class TextonDisplay:
    """The papers' six fixed textons, above the embedding's learned textons of 8x8 pixels.

    A learned texton is a point among filter responses, and has no picture of its own. So each is
    shown by a window of the given images that is typical of it.

    Parameters
    ----------
    examples : ndarray of shape (56, 8, 8, 3)
        A window for each learned texton, in RGB from 0 to 1. It is white if no window has that one.

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : ndarray of two Matplotlib axes

    See Also
    --------
    DescriptorDisplay : Shows the papers' textons at work on one image.
    EmbeddingDisplay : Shows the learned ones at work.
    """

    def __init__(self, examples: np.ndarray) -> None:
        self.examples = examples

    @classmethod
    def from_images(cls, X: Any, *, ax: Any = None) -> Self:
        """Find the most typical window of each learned texton in a list of images, and draw."""
        n_textons = BLOCKS["large"].n_textons
        examples, best = np.ones((n_textons, WINDOW, WINDOW, 3)), np.zeros(n_textons)
        for rgb, scores, _ in map(_large_windows, as_image_list(X)):
            margins = scores - np.sort(scores, axis=0)[-2]  # Over the second nearest texton.
            for texton in np.flatnonzero(margins.max(axis=(1, 2)) > best):
                y, x = STEP * np.array(np.unravel_index(margins[texton].argmax(), scores.shape[1:]))
                examples[texton] = rgb[y : y + WINDOW, x : x + WINDOW]
                best[texton] = margins[texton].max()
        return cls(examples).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two axes, or on a new figure."""
        self.ax_ = fixed, learned = axes_grid(ax, (2, 1), (8, 4.6), height_ratios=[1, 2])[:, 0]
        self.figure_ = fixed.figure
        for number, (name, pair) in enumerate(PAIRS.items()):
            block, left = np.isin(range(4), pair).reshape(2, 2), 3 * number
            edges = left + np.arange(3), np.arange(3)
            fixed.pcolormesh(*edges, block, cmap="Blues", vmin=0, vmax=2, edgecolors="0.3")
            for place, letter in enumerate("pqrs"):
                fixed.text(
                    left + place % 2 + 0.5, place // 2 + 0.5, letter, ha="center", va="center"
                )
            fixed.text(left + 1, 2.25, name, ha="center", va="top")
        fixed.set(title="The papers' textons: two equal pixels in a 2x2 block", aspect="equal")
        fixed.set(xlim=(-0.1, 17.1), ylim=(2.8, -0.1))

        framed = np.pad(self.examples, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
        rows = framed.reshape(-1, N_COLUMNS, *framed.shape[1:])
        learned.imshow(np.vstack([np.hstack(row) for row in rows]), interpolation="nearest")
        learned.set_title("The embedding's learned textons of 8x8 pixels: a typical window of each")
        for axes in self.ax_:
            axes.set_axis_off()
        return self


class EmbeddingDisplay:
    """The stages of `TextonEmbedding`, from an image to its vector.

    The middle three follow one part of the features: the windows of 8x8 pixels, at one scale and
    with any border left on. The last is the whole result.

    Parameters
    ----------
    image, working_copy : ndarray of shape (height, width, 3)
        The image, and what is left of it once it is resampled and its finest detail is dropped.
    textons : ndarray of shape (n_rows, n_columns)
        The nearest texton of each window.
    residuals : ndarray of shape (n_textons, n_features)
        The direction in which each texton's windows differ from it (VLAD).
    vector : ndarray of shape (n_components,)

    Attributes
    ----------
    figure_ : Matplotlib figure
    ax_ : ndarray of five Matplotlib axes

    See Also
    --------
    sktexton.TextonEmbedding : The descriptor.
    TextonDisplay : Shows what the textons look like.
    """

    def __init__(
        self,
        image: np.ndarray,
        working_copy: np.ndarray,
        textons: np.ndarray,
        residuals: np.ndarray,
        vector: np.ndarray,
    ) -> None:
        self.image, self.working_copy, self.textons = image, working_copy, textons
        self.residuals, self.vector = residuals, vector

    @classmethod
    def from_estimator(
        cls, embedding: TextonEmbedding, image: ImageSource, *, ax: Any = None
    ) -> Self:
        """Pass one image through a fitted `TextonEmbedding`, and draw the stages."""
        if not isinstance(embedding, TextonEmbedding):
            raise TypeError(f"embedding must be a TextonEmbedding; got {embedding!r}.")
        check_is_fitted(embedding)
        [image] = as_image_list([image])
        with open_picture(image) as picture:
            shown = picture.reduced(16 * N_PIXELS)
        rgb, scores, residuals = _large_windows(image)
        vector = np.asarray(embedding.transform([image]))[0]
        return cls(shown, rgb, scores.argmax(axis=0), residuals, vector).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on five axes, or on a new figure."""
        if ax is None:
            grid = axes_grid(None, (2, 3), (10, 5.2))
            for unused in grid[1, 1:]:
                unused.remove()
            wide = grid[0, 0].figure.add_subplot(grid[0, 0].get_gridspec()[1, 1:])
            ax = [*grid[0], grid[1, 0], wide]
        self.ax_ = image, copy, textons, residuals, vector = axes_grid(ax, (1, 5), (0, 0))[0]
        self.figure_ = image.figure

        image.imshow(self.image)
        copy.imshow(self.working_copy, interpolation="nearest")
        textons.imshow(self.textons, cmap="turbo", vmin=0, vmax=len(self.residuals) - 1)
        titles = "1. The image", "2. Its working copy", "3. Each window's nearest texton"
        for axes, title in zip(self.ax_, titles, strict=False):
            axes.set_title(title)
            axes.set_axis_off()
        reach = abs(self.residuals).max() / 2
        residuals.imshow(self.residuals.T, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        residuals.set(title="4. Residuals of each texton (VLAD)", xlabel="Texton", ylabel="Feature")
        vector.stairs(self.vector, fill=True)
        vector.set(title="5. The vector, after the learned projection", xlabel="Component")
        vector.set_xlim(0, len(self.vector))
        return self

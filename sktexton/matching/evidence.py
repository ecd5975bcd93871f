"""All that tells whether a query shows the same thing as one stored image."""

import math
from functools import cached_property

import numpy as np
from PIL import Image

from .agreement import Agreement, lay, subject_of
from .features import Features
from .geometry import Alignment, Match, corners_of, covered_share, transform, zoom_at
from .keypoints import Keypoints
from .query import MatchQuery

# What the pictures' agreement does to the keypoints' consensus, as the logarithm of a factor. Tuned
# on half of the Grocery Store cartons.
PATTERN_WEIGHT, COLOR_WEIGHT = 1.0, 2.0
CHANCE_SHARE, CHANCE_COLOR = 0.2, 0.95  # What unrelated pictures give.
USUAL_COLOR = 0.45  # What one thing gives in two photos. It stands in where colour is not known.
MANY_IMAGES = 8.0  # A point counts half if so many stored images hold one like it.


class Evidence:
    """The pictures cost more than the points, so they are compared only when that is asked for."""

    def __init__(
        self,
        query: MatchQuery,
        points: Keypoints,
        stored: Features,
        commonness: np.ndarray,
    ) -> None:
        """``commonness`` tells, for each of the query's points, how many stored images share it."""
        self.query, self.stored = query, stored
        self.alignment = alignment = Alignment(points, stored.keypoints)
        rarity = 1 / (1 + commonness[alignment.pairs.in_a] / MANY_IMAGES)
        self.consensus = alignment.consensus
        self.rare_consensus = float(alignment.support @ rarity)

    def strength(self, color: bool) -> float:
        """Return one graded measure, in units of a keypoint that agrees exactly."""
        return self.rare_consensus * self.likeness(color)

    def likeness(self, color: bool) -> float:
        """Return what the pictures multiply the keypoints' evidence by. Strangers give about 1."""
        pattern = PATTERN_WEIGHT * (self.agreement.share - CHANCE_SHARE)
        # Other colours are no evidence against: the same design in other dyes should still rank.
        colors = COLOR_WEIGHT * max(CHANCE_COLOR - self.color_difference(color), 0)
        return math.exp(pattern + colors)

    def color_difference(self, color: bool) -> float:
        difference = self.agreement.color_difference if color else math.nan
        return USUAL_COLOR if math.isnan(difference) else difference

    @property
    def coverage(self) -> float:
        """The share of either image that the other covers, whichever is more."""
        a, b, matrix = self.query.extent, self.stored.extent, self.alignment.matrix
        return max(covered_share(matrix, a, b), covered_share(np.linalg.inv(matrix), b, a))

    def to_match(self) -> Match:
        return self.alignment.to_match(self.query.extent, self.stored.extent)

    @cached_property
    def agreement(self) -> Agreement:
        """How the query agrees with the stored image's sketch."""
        query = self.query.in_color(0.8 / self._zoom_to(self._sketch))
        return self._compare(query, _scaling(query, self.query.extent.working_size))

    def agreement_with(self, other: "Evidence") -> Agreement:
        """Tell how another stored image agrees with this one, where the query lies on both."""
        to_sketch = _scaling(other.stored.sketch, other.stored.extent.working_size)
        return self._compare(other.stored.sketch, to_sketch @ other.alignment.matrix)

    @cached_property
    def _sketch(self) -> Image.Image:
        """The stored sketch, with no finer detail than the query has."""
        sketch = self.stored.sketch
        excess = self._zoom_to(sketch) * self.query.working.zoom * 1.5
        if excess < 1.25:
            return sketch
        width, height = (max(round(side / excess), 1) for side in sketch.size)
        return sketch.resize((width, height), Image.Resampling.BILINEAR)

    @cached_property
    def _subject(self) -> np.ndarray:
        return subject_of(np.asarray(self._sketch))

    def _zoom_to(self, sketch: Image.Image) -> float:
        matrix = _scaling(sketch, self.stored.extent.working_size) @ self.alignment.matrix
        return float(np.clip(zoom_at(matrix, self.alignment.centre), 0.02, 20))

    def _compare(self, image: Image.Image, from_query: np.ndarray) -> Agreement:
        """Lay an image on the part of the sketch that the query covers."""
        sketch = self._sketch
        to_sketch = _scaling(sketch, self.stored.extent.working_size) @ self.alignment.matrix
        outline = transform(to_sketch, corners_of(self.query.extent.working_size))
        left, top = np.clip(outline.min(axis=0), 0, np.subtract(sketch.size, 1)).astype(int)
        right, bottom = np.clip(outline.max(axis=0), (left + 1, top + 1), sketch.size).astype(int)
        back = from_query @ np.linalg.inv(to_sketch) @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
        laid, is_seen = lay(image, back, (right - left, bottom - top))
        part = np.s_[top:bottom, left:right]
        return Agreement(laid, np.asarray(sketch)[part], is_seen & self._subject[part])


def _scaling(image: Image.Image, working_size: tuple[int, int]) -> np.ndarray:
    """Return the matrix from a working copy to another copy of it."""
    return np.diag([*np.divide(image.size, working_size), 1])

"""Weighs stored images against each other, where they claim the same part of a query."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from ..images import ImageSource
from .confidence import MAX_POINTS, Measures, odds_against
from .evidence import Evidence
from .features import finest_picture
from .geometry import Alignment, are_one_thing, scaling, zoom_at
from .marks import log_odds_of_marks, marks_between

# These were set on the Grocery Store cartons, and on generated cards.
N_RIVALS = 4  # The strongest have a say,
MAX_LEAD = 4.0  # unless the image has so many times their evidence.
MIN_DISTINCTIVE_CELLS = 2.0  # If fewer cells differ, two images may be one picture,
TWIN_SHARE = 0.94  # or if this share of their pattern agrees,
MAX_COPY_COLORS = 0.28  # provided that their colours differ no more than this.
RIM_WEIGHT = 0.2  # Of a cell outside the part that agrees, where a hand or another face may be.


class Rivals:
    """``source_of`` gives a stored image's own file, or None. Its sketch then stands in."""

    def __init__(self, source_of: Callable[[int], ImageSource | None]) -> None:
        self._source_of = source_of
        self._pictures: dict[int, Image.Image | None] = {}
        self._log_odds: dict[tuple[Evidence, Evidence], float | None] = {}
        self._copies = DisjointSet()

    def of(self, row: int, compared: dict[int, Evidence]) -> list[Measures | float]:
        """Return the measures against each rival, or its odds if only a small mark differs."""
        evidence, found, counted = compared[row], [], [row]
        for other in sorted(compared, key=lambda each: -_strength(compared[each])):
            rival = compared[other]
            if len(counted) > N_RIVALS or _strength(evidence) > MAX_LEAD * _strength(rival):
                break
            if any(self._are_one(other, each) for each in counted):
                continue
            if are_one_thing(evidence.match, rival.match):
                if (against := self._against(row, other, compared)) is not None:
                    found.append(against)
                if not self._are_one(row, other):
                    counted.append(other)
        return found

    def odds(self, row: int, compared: dict[int, Evidence], values: Measures) -> float:
        """Return how much likelier all of an image's rivals together are than it is."""
        found = self.of(row, compared)
        return sum(
            each if isinstance(each, float) else odds_against(values | each) for each in found
        )

    def _are_one(self, a: int, b: int) -> bool:
        """Tell whether two images are known to be one picture."""
        self._copies.add(a), self._copies.add(b)
        return self._copies.connected(a, b)

    def _against(
        self, row: int, other: int, compared: dict[int, Evidence]
    ) -> Measures | float | None:
        evidence, rival = compared[row], compared[other]
        agreement, between = evidence.agreement, evidence.agreement_with(rival)
        distinctive = between.differs * agreement.any_texture
        distinctive *= np.where(agreement.is_enclosed, 1, RIM_WEIGHT)
        is_twin = distinctive.sum() < MIN_DISTINCTIVE_CELLS or between.share > TWIN_SHARE
        colors = between.colors if is_twin and evidence.color else None
        if is_twin and not (colors and colors.difference > MAX_COPY_COLORS):
            a, b = sorted([row, other])
            if (key := (compared[a], compared[b])) not in self._log_odds:
                self._log_odds[key] = self._by_marks(a, b, compared, "RGB" if colors else "L")
            log_odds = self._log_odds[key]
            return None if log_odds is None else math.exp(log_odds if row == b else -log_odds)
        # How much the query has of what tells the image from its rival.
        kept = (distinctive * (0.5 - agreement.shortfall)).sum()
        kept /= distinctive.sum() + MIN_DISTINCTIVE_CELLS
        return {
            "lead": math.log(_strength(evidence) / _strength(rival)),
            "distinctive": float(kept),
        }

    def _by_marks(self, a: int, b: int, compared: dict[int, Evidence], mode: str) -> float | None:
        """Return the log odds of a against b, or None if b is the same picture."""
        ours, to_ours = self._finest(a, compared[a], mode)
        theirs, to_theirs = self._finest(b, compared[b], mode)
        alignment = Alignment(compared[a].stored.keypoints, compared[b].stored.keypoints)
        matrix = compared[b].alignment.homography @ np.linalg.inv(compared[a].alignment.homography)
        if alignment.consensus >= min(compared[a].consensus, compared[b].consensus) / 2:
            matrix = alignment.homography  # It is the more exact.
        matrix, shown, sign = to_theirs @ matrix @ np.linalg.inv(to_ours), compared[a], 1
        if zoom_at(matrix, np.divide(ours.size, 2)) < 1:  # The coarser one is the frame.
            ours, theirs, to_ours, matrix = theirs, ours, to_theirs, np.linalg.inv(matrix)
            shown, sign = compared[b], -1
        pair = marks_between(ours, theirs, matrix)
        if not pair.marks.any():
            if pair.is_whole and mode == "RGB":  # A crop or a grey one may stand for two pictures.
                self._copies.merge(a, b)
            return None
        query = shown.query.in_color(1).convert(mode).convert("RGB")
        to_query = np.linalg.inv(to_ours @ shown.alignment.homography)
        return sign * log_odds_of_marks(pair, query, to_query)

    def _finest(self, row: int, evidence: Evidence, mode: str) -> tuple[Image.Image, np.ndarray]:
        """Return the best picture of a stored image, and the matrix from its working copy."""
        extent = evidence.stored.extent
        if row not in self._pictures:
            source = self._source_of(row)
            self._pictures[row] = None if source is None else finest_picture(source, extent)
        if (image := self._pictures[row]) is None:
            image = evidence.stored.sketch
            matrix = scaling(extent.working_size, image.size)
        else:
            matrix = scaling(extent.size, image.size) @ extent.to_image
        return image.convert(mode).convert("RGB"), matrix


def _strength(evidence: Evidence) -> float:
    """A larger picture has more keypoints, and is no likelier for that."""
    return min(evidence.points, MAX_POINTS) * evidence.likeness

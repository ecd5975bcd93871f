"""The confidence: the probability that a query shows the same object as a stored image.

`Evidence` holds what geometric verification and the photometric comparison say of one candidate,
and `measures` reduces that to a few numbers. A wrong candidate can look right in several ways, and
strength in one respect must not make up for failure in another. So the probability is the product
of five logistic regressions, each of which asks one question:

1. Do the pictures align, with enough inliers and enough pattern that agrees?
2. Do they share more than a mark, such as a caption or a logo?
3. Do they share more than a motif that repeats?
4. Is there no enclosed part that plainly differs?
5. Are the colours the same?

That judges a candidate alone, as a flat thing. A solid object or a cloth fits no plane, and has few
inliers. What shows it is its *lead*: its vector is far nearer to the query's than that of any other
object. So the nearest object gets a second chance, from a sixth regression on that lead. It still
has to pass questions 2 to 4, since a shared frame or watermark leads unrelated images too.

*Competing candidates* are other stored images that claim the same region of the query, as the
flavours of one product do. A seventh regression gives the odds of each against this one, and
`Candidates` divides the probability by one plus the sum of those odds.

examples/tools/make_confidence.py fits the weights. They are in confidence.json.
"""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image
from scipy.special import expit

from .._threads import cached_property
from .geometry import (
    Alignment,
    Match,
    corners_of,
    covered_shares,
    scaling,
    transform,
    zoom_at,
)
from .keypoints import Features, Keypoints, Query, working_to_image
from .photometric import (
    BORDER_DEPTH,
    MIN_BORDER_GAP,
    Agreement,
    Colors,
    foreground_of,
    log_odds_of_borders,
    log_odds_of_marks,
    marks_between,
    plain_color,
    ring_around,
    warp,
)

# The evidence on one candidate

# These were tuned on half of the Grocery Store cartons.
MANY_IMAGES = 8.0  # A point counts half if so many stored images hold one like it.
# The pictures' agreement multiplies the inlier score. These weigh its two parts, in the logarithm.
PATTERN_WEIGHT = 1.0
COLOR_WEIGHT = 2.0
CHANCE_AGREEMENT = 0.2  # The share of their pattern that unrelated pictures have in common.
CHANCE_COLOR_DIFFERENCE = 0.95  # That of unrelated pictures.


class Evidence:
    """All that tells whether a query shows the same object as one stored image.

    The keypoints are aligned at once. Comparing the pixels costs more, and most candidates fail
    before that, so it is done when `agreement` is first used.

    Parameters
    ----------
    query : Query
    points : Keypoints
        The query's keypoints to align. They may be mirrored, or include those of its affine views.
    stored : Features
    commonness : ndarray of shape (n_points,)
        For each of those keypoints, about how many stored images hold one like it.
    color : bool
        Whether colours count as evidence.

    Attributes
    ----------
    alignment : Alignment
    inlier_score : float
        The soft count of the inliers.
    rare_inlier_score : float
        The same, where a common keypoint counts for less, as a common word does in TF-IDF.
    """

    def __init__(
        self,
        query: Query,
        points: Keypoints,
        stored: Features,
        commonness: np.ndarray,
        color: bool,
    ) -> None:
        self.query, self.stored, self.color = query, stored, color
        self.alignment = alignment = Alignment(points, stored.keypoints)
        rarity = 1 / (1 + commonness[alignment.pairs.in_a] / MANY_IMAGES)
        self.inlier_score = alignment.inlier_score
        self.rare_inlier_score = float(alignment.support @ rarity)

    @property
    def photometric_factor(self) -> float:
        """What the pixels multiply the keypoints' evidence by. A distractor gets about 1."""
        pattern = PATTERN_WEIGHT * (self.agreement.share - CHANCE_AGREEMENT)
        # Other colours are no evidence against: the same design in other dyes should still rank.
        colors = COLOR_WEIGHT * max(CHANCE_COLOR_DIFFERENCE - self.colors.difference, 0)
        return math.exp(pattern + colors)

    @property
    def has_colors(self) -> bool:
        """Whether colours count, and both pictures have some."""
        return self.color and self.agreement.colors is not None

    @property
    def colors(self) -> Colors:
        """How the colours compare, or neutral values if they cannot be compared."""
        return (self.color and self.agreement.colors) or Colors()

    @cached_property
    def shares(self) -> tuple[float, float]:
        """The share of the query that the stored image covers, and the other way round."""
        return covered_shares(self.alignment.homography, self.query.extent, self.stored.extent)

    @cached_property
    def match(self) -> Match:
        """Where the query lies in the stored image, supposing that they match."""
        return self.alignment.to_match(self.query.extent, self.stored.extent, self.query.to_whole)

    @cached_property
    def agreement(self) -> Agreement:
        """How the query agrees with the stored image's thumbnail."""
        query = self.query.in_color(0.8 / self._zoom_to(self._thumbnail))  # A little finer than it.
        return self._compare(query, scaling(self.query.extent.working_size, query.size), 1)

    def agreement_with(self, other: "Evidence") -> Agreement:
        """Tell how another stored image agrees with this one, where the query lies on both."""
        thumbnail = other.stored.thumbnail
        excess = other._zoom_to(thumbnail) / self._zoom_to(self._thumbnail)
        return self._compare(thumbnail, other._query_to(thumbnail), excess)

    @cached_property
    def _thumbnail(self) -> Image.Image:
        """The stored thumbnail, with no finer detail than the query has."""
        thumbnail = self.stored.thumbnail
        excess = self._zoom_to(thumbnail) * self.query.zoom * 1.5
        if excess < 1.25:
            return thumbnail
        width, height = (max(round(side / excess), 1) for side in thumbnail.size)
        return thumbnail.resize((width, height), Image.Resampling.BILINEAR)

    @cached_property
    def _foreground(self) -> np.ndarray:
        return foreground_of(np.asarray(self._thumbnail))

    def _query_to(self, thumbnail: Image.Image) -> np.ndarray:
        """Return the homography from the query's working copy to a stored thumbnail."""
        return scaling(self.stored.extent.working_size, thumbnail.size) @ self.alignment.homography

    def _zoom_to(self, thumbnail: Image.Image) -> float:
        """Return how many pixels of a thumbnail one pixel of the query spans, at the inliers."""
        return min(max(zoom_at(self._query_to(thumbnail), self.alignment.centre), 0.02), 20)

    def _compare(self, image: Image.Image, query_to_image: np.ndarray, excess: float) -> Agreement:
        """Warp an image onto the part of the thumbnail that the query covers, and compare them."""
        thumbnail = self._thumbnail
        query_to_thumbnail = self._query_to(thumbnail)
        outline = transform(query_to_thumbnail, corners_of(self.query.extent.working_size))
        left, top = np.clip(outline.min(axis=0), 0, np.subtract(thumbnail.size, 1)).astype(int)
        right, bottom = np.clip(outline.max(axis=0), (left + 1, top + 1), thumbnail.size).astype(
            int
        )
        part = np.s_[top:bottom, left:right]
        part_to_thumbnail = [[1, 0, left], [0, 1, top], [0, 0, 1]]
        part_to_image = query_to_image @ np.linalg.inv(query_to_thumbnail) @ part_to_thumbnail
        warped, is_seen = warp(image, part_to_image, (right - left, bottom - top), excess)
        return Agreement(warped, np.asarray(thumbnail)[part], is_seen & self._foreground[part])


# From evidence to a probability

MATCH_CONFIDENCE = 0.7
LIKELY_CONFIDENCE = 0.5
QUESTIONS = "aligns", "not_a_mark", "not_a_motif", "nothing_differs", "same_colors"
# No lead makes up for failing one of these.
LEAD_QUESTIONS = "not_a_mark", "not_a_motif", "nothing_differs"
MAX_POINTS = 60  # More say nothing new. A shared frame can have any number, all exact.
ROUGH, EXACT = 1.0, 3.3  # The exactness of a photo of a street, and that of a scan.
MIN_COVERAGE = 0.25  # Of either picture. Two corners can share a logo and nothing else.

Measures = dict[str, float]


def measures(evidence: Evidence) -> Measures:
    """Return the inputs of the regressions, under the names that confidence.json uses."""
    agreement, colors = evidence.agreement, evidence.colors
    exactness = -math.log(1.01 - agreement.best_correlation)
    # A difference is plain if the rest is exact. In a rough photo, it may be depth or a fold.
    plainness = min(max(exactness, ROUGH), EXACT) - ROUGH
    points, unique = (
        math.log(min(evidence.inlier_score, MAX_POINTS)),
        evidence.alignment.unique_share,
    )
    return {
        "points": points,
        "rare_points": math.log(min(evidence.rare_inlier_score, MAX_POINTS) + 0.5),
        "unique_share": unique,
        "repeated_points": points * (1 - unique),
        "agreeing_cells": math.log1p((agreement.agrees * agreement.texture).sum()),
        "spread": math.log(agreement.spread + 0.05),
        "exactness": exactness,
        "other_patch": agreement.patch_difference,
        "other_tint": exactness * agreement.tint_difference if evidence.has_colors else 0.0,
        "plain_pattern": plainness * agreement.enclosed_difference,
        "plain_patch": plainness * agreement.patch_difference,
        **{f"color_{name}": value for name, value in colors._asdict().items()},
    }


def probability_alone(
    evidence: Evidence, values: Measures, questions: Iterable[str] | None = None
) -> float:
    """Return the probability that a candidate is right, if no other competes with it.

    It is the product of the five answers, and is lowered if the overlap is small in both pictures.
    """
    answers = (expit(_log_odds(question, values)) for question in questions or QUESTIONS)
    return float(math.prod(answers)) * min(max(evidence.shares) / MIN_COVERAGE, 1) ** 2


def room_for_lead(evidence: Evidence, values: Measures) -> float:
    """Return the share of the doubt about a candidate that a lead could remove.

    With many inliers the candidate does fit a plane, so the five questions have the last word.
    """
    if evidence.inlier_score >= MAX_POINTS:
        return 0.0
    return probability_alone(evidence, values, LEAD_QUESTIONS)


def probability_by_lead(evidence: Evidence, values: Measures, lead: float) -> float:
    """Return the probability that the nearest object is right, although it fits no plane."""
    log_odds = _log_odds("stands_out", values | {"distance_lead": lead})
    return room_for_lead(evidence, values) * float(expit(log_odds))


def odds_against(values: Measures) -> float:
    """Return how much likelier a competitor is than the image."""
    return math.exp(min(-_log_odds("beats_competitor", values), 50))


def _log_odds(question: str, values: Measures) -> float:
    """Evaluate one of the logistic regressions."""
    values = values | {"intercept": 1}
    return sum(weight * values[name] for name, weight in weights()[question].items())


@cache
def weights() -> dict[str, Measures]:
    """Load the weight of each measure in each regression."""
    return json.loads(files(__package__).joinpath("confidence.json").read_text("utf-8"))


# Competing candidates

# These were set on the Grocery Store cartons, and on generated cards.
MIN_DISTINCTIVE_CELLS = 2.0  # If fewer cells differ, two images may be one picture,
NEAR_DUPLICATE_SHARE = 0.94  # or if this share of their pattern agrees,
MAX_COPY_COLORS = 0.28  # provided that their colours differ no more than this.
RIM_WEIGHT = 0.2  # Of a cell outside the part that agrees, where a hand or another face may be.


def distinctive_share(evidence: Evidence, competitor: Evidence) -> tuple[float | None, bool]:
    """Measure how much the query has of what tells one stored image from a competing one.

    The cells in which the two stored images differ are the distinctive ones. The query counts for
    the first image where it agrees with it in those cells, and against it where it does not.

    Returns
    -------
    share : float or None
        From -0.5 to 0.5. It is None if the two are near-duplicates, which only `compare_marks`
        can tell apart.
    in_color : bool
        Whether such near-duplicates can be compared in colour.
    """
    agreement, between = evidence.agreement, evidence.agreement_with(competitor)
    distinctive = between.differs * agreement.any_texture
    distinctive *= np.where(agreement.is_enclosed, 1, RIM_WEIGHT)
    if distinctive.sum() < MIN_DISTINCTIVE_CELLS or between.share > NEAR_DUPLICATE_SHARE:
        colors = between.colors if evidence.color else None
        if not (colors and colors.difference > MAX_COPY_COLORS):
            return None, colors is not None
    kept = (distinctive * (0.5 - agreement.shortfall)).sum()
    kept /= distinctive.sum() + MIN_DISTINCTIVE_CELLS
    return float(kept), False


def compare_marks(
    a: Evidence,
    b: Evidence,
    originals: Sequence[Image.Image | None],
    in_color: bool,
) -> tuple[float | None, bool]:
    """Tell two near-duplicates apart by a small mark, such as the number on a card.

    The two are registered with each other, the marks in which they differ are found, and the query
    is compared with both on those marks alone. ``originals`` are the two images as their own files
    have them. Where one is None, its thumbnail stands in. A plain border that both have, in
    different colours, is such a mark if the query shows one too.

    Returns
    -------
    log_odds : float or None
        The log odds that the query shows a and not b. It is None if no mark differs.
    are_copies : bool
        Whether they are one and the same picture. A crop or a grey version is no copy, since it
        may stand for two different pictures.
    """
    if a.color and (log_odds := _compare_borders(a, b, originals)) is not None:
        return log_odds, False
    mode = "RGB" if in_color else "L"
    ours, to_ours = _finest(a.stored, originals[0], mode)
    theirs, to_theirs = _finest(b.stored, originals[1], mode)
    alignment = Alignment(a.stored.keypoints, b.stored.keypoints)
    matrix = b.alignment.homography @ np.linalg.inv(a.alignment.homography)
    if alignment.inlier_score >= min(a.inlier_score, b.inlier_score) / 2:
        matrix = alignment.homography  # It is the more exact.
    matrix, shown, sign = to_theirs @ matrix @ np.linalg.inv(to_ours), a, 1
    if zoom_at(matrix, np.divide(ours.size, 2)) < 1:  # The coarser one is the frame.
        ours, theirs, to_ours, matrix = theirs, ours, to_theirs, np.linalg.inv(matrix)
        shown, sign = b, -1
    is_cut = any(
        original is not None and each.stored.extent.box != (0, 0, *each.stored.extent.size)
        for each, original in zip((a, b), originals, strict=True)
    )
    pair = marks_between(ours, theirs, matrix, is_cut)
    if not pair.marks.any():
        # An image with no border may stand for two prints, and must not join them.
        are_framed_alike = bool(_border_width(a.stored)) == bool(_border_width(b.stored))
        return None, pair.is_whole and in_color and are_framed_alike
    query = shown.query.in_color(1).convert(mode).convert("RGB")
    to_query = np.linalg.inv(to_ours @ shown.alignment.homography)
    return sign * log_odds_of_marks(pair, query, to_query), False


def _compare_borders(
    a: Evidence, b: Evidence, originals: Sequence[Image.Image | None]
) -> float | None:
    """Return the log odds that the query has the border of a, and not that of b.

    It is None if the borders tell nothing: either image has none on some side, as a letterboxed
    copy has not, or they have one colour, or the query shows none. It is 0 if the query has a
    border that cannot be assigned. A store keeps no border's colour, so that is all it can say.
    """
    widths = _border_width(a.stored), _border_width(b.stored)
    image, to_image = a.query.with_borders()
    to_image = to_image @ np.linalg.inv(a.alignment.homography)
    if (seen := plain_color(image, transform(to_image, _ring(a.stored)))) is None:
        return None
    if any(width and each is None for width, each in zip(widths, originals, strict=True)):
        if not all(widths) or a.stored.extent.size != b.stored.extent.size:
            return None  # At another size, it is far likelier a copy.
    else:
        ours, theirs = map(_border_color, (a.stored, b.stored), originals)
        if ours is None or theirs is None or np.linalg.norm(ours - theirs) < MIN_BORDER_GAP:
            return None
        if log_odds := log_odds_of_borders(ours, theirs, seen * a.agreement.gains):
            return log_odds
    # A border ends where the stored one does. A plain table goes on.
    beyond = plain_color(image, transform(to_image, _ring(a.stored, is_beyond=True)))
    return 0.0 if beyond is None or np.linalg.norm(beyond - seen) >= MIN_BORDER_GAP else None


def _border_width(stored: Features) -> float:
    """Return the width of the narrowest border that was cut off, in pixels of the working copy."""
    size, (left, top, right, bottom), working_size = stored.extent
    return min(left, top, size[0] - right, size[1] - bottom) * working_size[0] / (right - left)


def _ring(stored: Features, is_beyond: bool = False) -> np.ndarray:
    """Return points in an image's border, or just beyond it, by its working copy."""
    size, width = stored.extent.working_size, _border_width(stored)
    depth = BORDER_DEPTH * max(size)
    if is_beyond:
        return ring_around(size, width + depth)
    # A border that was not cut off, as one with round corners is not, lies in the working copy.
    return ring_around(size, min(width / 2, depth) if width else -depth)


def _border_color(stored: Features, original: Image.Image | None) -> np.ndarray | None:
    extent, image = stored.extent, original or stored.thumbnail
    to_image = scaling(extent.working_size, image.size)
    if original is not None:
        to_image = scaling(extent.size, image.size) @ working_to_image(extent)
    return plain_color(image, transform(to_image, _ring(stored)))


def _finest(
    stored: Features, original: Image.Image | None, mode: str
) -> tuple[Image.Image, np.ndarray]:
    """Return the best picture of a stored image, and the matrix from its working copy.

    Its plain borders are cut off, so that the bars of a letterboxed copy are no mark.
    """
    extent = stored.extent
    if original is None:
        image = stored.thumbnail
        matrix = scaling(extent.working_size, image.size)
    else:
        to_original = scaling(extent.size, original.size)
        left, top, right, bottom = map(round, np.tile(to_original.diagonal()[:2], 2) * extent.box)
        image = original.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        matrix = to_original @ working_to_image(extent)
        matrix[:2, 2] -= left, top
    return image.convert(mode).convert("RGB"), matrix

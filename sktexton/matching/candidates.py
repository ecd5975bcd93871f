"""The shortlist of one query image: which stored images are verified, and how sure each one is.

Each step costs more for an image than the one before, and so is given fewer images:

1. The inverted file gives votes to all of them.
2. The most voted, and the most similar by their vectors, are aligned with the query. If many of
   them match, as in a collection of copies, the next most voted are aligned too.
3. Those with the most inliers are compared pixel by pixel, and each gets a probability by itself.
4. The object that is nearest by its vector gains by how far it leads the next one.
5. Those that claim the same region of the query compete, and share that probability.

Most queries that have a match find it so. For the rest, the steps are repeated with the keypoints
of the query's affine views, and with a longer list.
"""

import math
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from .._threads import Map, cached_property
from .confidence import (
    MATCH_CONFIDENCE,
    MAX_POINTS,
    Evidence,
    Measures,
    compare_marks,
    distinctive_share,
    measures,
    odds_against,
    probability_alone,
    probability_by_lead,
)
from .gallery import Filter, Gallery
from .geometry import Alignment, Match, claim_same_region, whole_match
from .keypoints import N_AFFINE_VIEWS, Keypoints, Query, read_original

# These trade time for recall, and were tuned on half of the Grocery Store cartons.
N_VOTED = 8  # So many of the most voted images are aligned with the query,
N_VOTED_WITH_VIEWS = 28  # and so many when its affine views are used too.
MIN_VOTE_SHARE = 0.15  # Those need this share of the most votes.
N_UNFILTERED = 3  # Of those, so many need not pass a filter.
N_COMPARED = 8  # The best of those are also compared as pictures,
MIN_INLIER_SCORE = 2.5  # if their inlier score is this large,
MIN_SHARE_OF_BEST = 0.1  # and at least this share of the largest.
MIRROR_MARGIN = 1.25  # How much better a mirror image must do. Few queries are one.
CLEAR_INLIERS = 15.0  # Once an image has so many, only votes for a mirror image earn it a try.
SURE = 0.75  # More keypoints are not sought with a match of this confidence,
ENOUGH_INLIERS = 30.0  # or with so many inliers.
SLANT_INLIERS, SLANT_SHARE = 7.0, 0.25  # So many, over this share of a query, show its slant.
ROTATION_INLIER_SCORE = 10.0  # So many rare points tell which way up a query is, match or not.
NEGLIGIBLE = 0.02  # A confidence under this is not worth weighing against competitors.
MAIN_SHARE = 0.4  # An object that covers less of the query may be in the background.
# Votes need not agree with one map, so they add what the folds of a cloth take from the inliers.
VOTE_WEIGHT = 0.3

# These were set on the Grocery Store cartons, and on generated cards.
N_COMPETITORS = 4  # The strongest have a say,
MAX_LEAD = 4.0  # unless the image has so many times their evidence.

# These were tuned with the weights of the lead, on UKBench, ETH-80, Batik300 and the cartons.
N_NEAREST = 9  # The next object is sought among so many of the nearest images.
# Two stored images show one object if they have this inlier score, and their distance is under this
# share of the query's. Counting looser pairs as one would give a lead to an absent sibling.
SAME_OBJECT_INLIERS, SAME_OBJECT_DISTANCE = 4.0, 0.5
DISTANCE_NOISE = 0.05  # It is added to both distances, so that two tiny ones make no lead.
FEW_IMAGES = 10  # A lead over so many other images counts half.

# If another object has this inlier score too, the query shows one of a range, such as a brand's
# flavours, and perhaps one that is not stored. That one then competes with these odds, and the
# nearest sibling's lead means nothing. Both were set on a third of the photos of cartons, after the
# weights, as the least that held the matches of absent ones to 3%.
RANGE_INLIERS, ABSENT_SIBLING_ODDS = 7.0, 0.2


class Candidates:
    """The stored images that may show the same object as one query image, verified.

    Constructing it runs the verification, so the results can be read at once. If they are not
    `is_sure`, `verify_with_affine_views` looks harder. An image that is identical to the query
    matches, however plain it is.

    Parameters
    ----------
    query : Query
    gallery : Gallery
    similar : list of int
        The rows to verify whatever their votes, which are usually the visually similar images.
    n_hits : int
        How many hits are wanted. It bounds how far down the votes a run of matches is followed.
    scope : Filter
        Rows that it does not allow can still be candidates, so that they compete. `discard` them.
    color : bool
        Whether colours count as evidence.
    map_each : callable, default=map
        It may share the affine views among threads.
    vector : ndarray of shape (1, n_features), default=None
        The query's vector. Without one, no candidate has a lead.

    Attributes
    ----------
    identical : list of int
        The rows whose contents are those of the query.
    evidence : dict of Evidence
        The best alignment of each row that was verified.
    leads : dict of float
        For each image of the object that is nearest by its vector, how far it leads the next one.
    """

    def __init__(
        self,
        query: Query,
        gallery: Gallery,
        similar: list[int],
        n_hits: int,
        scope: Filter,
        color: bool,
        map_each: Map = map,
        vector: np.ndarray | None = None,
    ) -> None:
        self._query, self._gallery, self._similar = query, gallery, similar
        self._scope, self._color, self._map = scope, color, map_each
        left_out = scope.left_out
        self.identical = [row for row in gallery.rows_with(query.digest) if row not in left_out]
        self.evidence: dict[int, Evidence] = {}

        # Each of these remembers work that a later round would otherwise repeat.
        self._compared: dict[int, Evidence] | None = None
        self._confidences: dict[int, float] | None = None
        self._rated: dict[Evidence, tuple[float, Measures]] = {}  # With no competitor.
        self._aligned_with_views: set[int] = set()
        self._distinctive_share = cache(distinctive_share)
        self._originals: dict[int, Image.Image | None] = {}
        self._mark_log_odds: dict[tuple[Evidence, Evidence], float | None] = {}
        self._copies = DisjointSet()

        self.leads: dict[int, float] = {}
        if vector is not None:
            self.measure_leads(vector)

        # Spare threads start on the views at once. With none, a view is made only if it is used.
        self._views = [map_each(query.affine_view_keypoints, [i]) for i in range(N_AFFINE_VIEWS)]
        self._votes, self._commonness = gallery.inverted.vote([query.keypoints], left_out)
        self._verify(n_hits)

    # Choosing and verifying the candidates

    def _verify(self, n_hits: int) -> None:
        """Verify the shortlist with the query's own keypoints, and with their mirror image."""
        points = self._query.keypoints
        mirrored_votes, mirrored_commonness = self._gallery.inverted.vote(
            [points.mirrored], self._scope.left_out, is_mirrored=True
        )
        voted = self._most_voted(np.maximum(self._votes, mirrored_votes), N_VOTED + n_hits)
        rows = [*self.identical, *self._similar, *voted[:N_VOTED]]
        for n_checked in range(N_VOTED, len(voted) + N_VOTED + 1, N_VOTED):
            new = [row for row in dict.fromkeys(rows) if row not in self.evidence]
            self._align(new, points, self._commonness)
            if self._best_inlier_score >= CLEAR_INLIERS:
                new = [row for row in new if mirrored_votes[row] > self._votes[row]]
            self._align(new, points.mirrored, mirrored_commonness, MIRROR_MARGIN)
            if not self._reaches(MATCH_CONFIDENCE, n_checked / 2):  # Many matches earn more.
                break
            rows = voted[n_checked : n_checked + N_VOTED]

    def verify_with_affine_views(self, rows: list[int] | None = None) -> None:
        """Verify images with the keypoints of the query's affine views as well as its own.

        This finds an object that is small in the query, or seen at a slant. It costs several times
        as much as the first pass, so it is worth calling only if the result is not `is_sure`.
        By default, ``rows`` are the best candidates so far and a longer list of the most voted.
        """
        points, self._votes, commonness = self._with_views
        if rows is None:
            voted = self._most_voted(self._votes, N_VOTED_WITH_VIEWS)
            voted = [r for r in voted if self._votes[r] >= MIN_VOTE_SHARE * self._votes.max()]
            rows = [*self._most_inliers()[:N_COMPARED], *self._similar, *voted]
        if new := [row for row in dict.fromkeys(rows) if row not in self._aligned_with_views]:
            self._aligned_with_views.update(new)
            self._align(new, points, commonness)

    @cached_property
    def _with_views(self) -> tuple[Keypoints, np.ndarray, np.ndarray]:
        """The keypoints of the query and of its views together, their votes and commonness."""
        # This thread starts from the last, since the spare ones have started from the first.
        views = [next(self._views[i]) for i in self._view_directions()[::-1]][::-1]
        votes, commonness = self._gallery.inverted.vote(
            views, self._scope.left_out, map_each=self._map
        )
        points = Keypoints.joined([self._query.keypoints, *views])
        return points, self._votes + votes, np.concatenate([self._commonness, commonness])

    def _view_directions(self) -> list[int]:
        """Choose the affine views: all, or the two that best undo a slant that is known already."""
        best = max(self.evidence.values(), key=lambda each: each.inlier_score, default=None)
        if best is None or best.inlier_score < SLANT_INLIERS or best.shares[0] < SLANT_SHARE:
            return list(range(N_AFFINE_VIEWS))
        x, y = np.linalg.svd(best.alignment.affine[:2, :2])[2][1]  # It shrinks this way the most.
        nearest = math.floor(math.atan2(y, x) / math.pi * N_AFFINE_VIEWS)
        return sorted((nearest + i) % N_AFFINE_VIEWS for i in range(2))

    def _most_voted(self, votes: np.ndarray, n_rows: int) -> list[int]:
        """Return the rows with the most votes, of which a few need not pass the filter."""
        if self._scope.is_allowed is None:
            return _ranked(votes, n_rows)
        # Were the same object filtered out and not looked at, its sibling might pass for it.
        rows = [*_ranked(votes, N_UNFILTERED), *_ranked(votes * self._scope.is_allowed, n_rows)]
        return list(dict.fromkeys(rows))[:n_rows]

    def _align(
        self, rows: list[int], points: Keypoints, commonness: np.ndarray, margin: float = 1
    ) -> None:
        """Align points with each image. That replaces an earlier try if it wins by the margin."""
        self._compared = self._confidences = None
        for row in rows:
            earlier = self.evidence.get(row)
            stored = earlier.stored if earlier else self._gallery.features(row)
            if stored:
                found = Evidence(self._query, points, stored, commonness, self._color)
                if not earlier or found.inlier_score > margin * earlier.inlier_score:
                    self.evidence[row] = found

    @property
    def _best_inlier_score(self) -> float:
        return max((evidence.inlier_score for evidence in self.evidence.values()), default=0)

    def _most_inliers(self) -> list[int]:
        """Return the rows that have enough inliers to be worth comparing, the most first."""
        scores = {row: evidence.inlier_score for row, evidence in self.evidence.items()}
        least = max(MIN_INLIER_SCORE, MIN_SHARE_OF_BEST * min(self._best_inlier_score, MAX_POINTS))
        return sorted((row for row in scores if scores[row] >= least), key=lambda r: -scores[r])

    @property
    def compared(self) -> dict[int, Evidence]:
        """The best of the aligned images, which are compared with the query pixel by pixel."""
        if self._compared is None:
            self._compared, n_more = {}, N_COMPARED
            for row in self._most_inliers():
                if n_more:
                    self._compared[row] = self.evidence[row]
                    n_more -= self._rating(row)[0] < MATCH_CONFIDENCE
        return self._compared

    def _rating(self, row: int) -> tuple[float, Measures]:
        """Compare an image's pixels. Return its probability by itself, and the measures of that."""
        if (evidence := self.evidence[row]) not in self._rated:
            values = measures(evidence)
            self._rated[evidence] = probability_alone(evidence, values), values
        return self._rated[evidence]

    def _reaches(self, confidence: float, n_rows: float) -> bool:
        """Tell whether so many images have a confidence, with as few comparisons as will do."""
        n_rows -= len(self.identical)
        rows = [row for row in self._most_inliers() if row not in self.identical]
        if not 0 < n_rows <= len(rows):
            return n_rows <= 0
        # Another image is seldom sure when none of these is, and a later round would replace it.
        favourites = [rows[0], *(row for row in rows if row in self.leads)]
        if all(self._probability(row) < confidence for row in favourites):
            return False
        rows = [r for r in rows if r in self.compared and self._probability(r) >= confidence]
        if len(rows) < n_rows:
            return False
        is_pooled = self._scope.groups is not None
        found = (self.confidences[row] if is_pooled else self._confidence(row) for row in rows)
        return sum(each >= confidence for each in found) >= n_rows

    def discard(self, rows: Collection[int], still_compete: bool = True) -> None:
        """Take images out of the result.

        If they ``still_compete``, the others keep the confidences that they have now. An image
        that a filter hides must do so, or its sibling would pass for it.
        """
        for known in self.confidences, self.evidence, self.compared:
            for row in rows:
                known.pop(row, None)
        self.identical = [row for row in self.identical if row not in rows]
        if not still_compete:
            self._compared = self._confidences = None

    # The lead of the nearest object

    def measure_leads(self, vector: np.ndarray) -> None:
        """Measure how much nearer the nearest object is than the next one, by the query's vector.

        A lead is the logarithm of the ratio of their distances, and counts for less among few
        images. A copy or a close view of the nearest image is no next object. An image that a
        filter hides is one, and so is an image that was given as relevance feedback.
        """
        retriever, left_out = self._gallery.retriever, np.array([*self._scope.left_out], np.intp)
        [(distances, rows)] = retriever.nearest_except(vector, N_NEAREST, left_out)
        self.leads, self._confidences = {}, None
        if not (np.isfinite(distances) & (distances > -DISTANCE_NOISE * self._gallery.unit)).all():
            return  # A distance of the user's own need not have a ratio.
        for i in range(1, len(rows)):
            if not self._show_one_object(rows[0], rows[i], distances[i]):
                logs = np.log(distances / self._gallery.unit + DISTANCE_NOISE)
                n_others = retriever.n_samples_fit_ - len(left_out) - i
                leads = (logs[i] - logs[:i]) * n_others / (n_others + FEW_IMAGES)
                self.leads = dict(zip(rows[:i].tolist(), leads.tolist(), strict=True))
                return

    def _show_one_object(self, a: int, b: int, from_query: float) -> bool:
        """Tell whether two stored images align, and are much nearer than the query is."""
        gallery = self._gallery
        [apart] = gallery.retriever.distances_to(gallery.retriever.vectors_[[a]], [b])
        if not apart < SAME_OBJECT_DISTANCE * from_query:
            return False
        ours, theirs = gallery.features(a), gallery.features(b)
        if ours is None or theirs is None:
            return False
        return Alignment(ours.keypoints, theirs.keypoints).inlier_score >= SAME_OBJECT_INLIERS

    def _probability(self, row: int) -> float:
        """Return a compared image's probability with its lead, if no other competes with it."""
        probability, values = self._rating(row)
        if row in self.leads and not self._is_in_range(row, self.evidence):
            by_lead = probability_by_lead(self.evidence[row], values, self.leads[row])
            probability += (1 - probability) * by_lead
        return probability

    def _is_in_range(self, row: int, among: dict[int, Evidence]) -> bool:
        """Tell whether the query also aligns with another object, and not decisively with this."""
        others = (each for other, each in among.items() if other != row and other not in self.leads)
        is_shared = any(each.inlier_score >= RANGE_INLIERS for each in others)
        return is_shared and among[row].inlier_score < MAX_POINTS

    # Sharing the probability among competing candidates

    @property
    def confidences(self) -> dict[int, float]:
        """The probability that each row shows the query's object, where that is not negligible.

        Weighing the competitors costs more than all else, and can only lower a probability, so it
        is put off until this is read.
        """
        if self._confidences is None:
            rated = {row: self._probability(row) for row in self.compared}
            alone = {row: each for row, each in rated.items() if each > NEGLIGIBLE}
            self._confidences = {row: self._confidence(row) for row in alone}
            if self._scope.groups is not None:
                self._pool(self._scope.groups, alone)
            self._confidences |= dict.fromkeys(self.identical, 1.0)
        return self._confidences

    def _confidence(self, row: int) -> float:
        return self._probability(row) / (1 + self._odds(row, self.compared))

    def _pool(self, groups: np.ndarray, alone: dict[int, float]) -> None:
        """Pictures of one product do not compete. Give its likeliest the product's confidence."""
        for group in set(groups[list(alone)]):
            rows = sorted((row for row in alone if groups[row] == group), key=lambda r: -alone[r])
            others = {
                r: each for r, each in self.compared.items() if groups[r] != group or r == rows[0]
            }
            # The best of many photos flatters, so the second best counts as much.
            mean = float(np.mean([alone[row] for row in rows[:2]]))
            pooled = mean / (1 + self._odds(rows[0], others))
            self.confidences[rows[0]] = max(pooled, self.confidences[rows[0]])

    def _odds(self, row: int, among: dict[int, Evidence]) -> float:
        """Return how much likelier all of an image's competitors together are than it is."""
        values, odds, has_sibling = self._rating(row)[1], 0.0, False
        for each in self.competitors(row, among):
            odds += each if isinstance(each, float) else odds_against(values | each)
            has_sibling |= isinstance(each, dict)
            if self._probability(row) < NEGLIGIBLE * (1 + odds):  # It has lost already.
                break
        return odds + ABSENT_SIBLING_ODDS * (has_sibling and self._is_in_range(row, among))

    def competitors(self, row: int, among: dict[int, Evidence]) -> Iterator[Measures | float]:
        """Weigh an image against the strongest others that claim the same part of the query.

        Each gives the measures for `odds_against`, or the odds themselves if only a small mark
        differs. Copies of one picture count once, and do not compete with each other.
        """
        weights = {each: self._weight(each) for each in among}
        counted = [row]
        for other in sorted(among, key=lambda each: -weights[each]):
            if len(counted) > N_COMPETITORS or weights[row] > MAX_LEAD * weights[other]:
                break
            if any(self._are_copies(other, each) for each in counted):
                continue
            if not claim_same_region(among[row].match, among[other].match):
                continue
            share, in_color = self._distinctive_share(among[row], among[other])
            if share is not None:
                lead = math.log(weights[row] / weights[other])
                yield {"lead": lead, "distinctive": share}
            elif (odds := self._odds_by_marks(row, other, in_color)) is not None:
                yield odds
            if not self._are_copies(row, other):
                counted.append(other)

    def _weight(self, row: int) -> float:
        """Return a competitor's evidence, capped: more keypoints may just mean a larger picture."""
        return min(self._keypoint_evidence(row), MAX_POINTS) * self.compared[row].photometric_factor

    def _are_copies(self, a: int, b: int) -> bool:
        """Tell whether two images are known to be one picture."""
        self._copies.add(a)
        self._copies.add(b)
        return self._copies.connected(a, b)

    def _odds_by_marks(self, row: int, other: int, in_color: bool) -> float | None:
        """Return the odds of a near-duplicate against an image, or None if no mark differs."""
        a, b = sorted([row, other])
        key = self.compared[a], self.compared[b]
        if key not in self._mark_log_odds:
            originals = self._original(a), self._original(b)
            self._mark_log_odds[key], are_copies = compare_marks(*key, originals, in_color)
            if are_copies:
                self._copies.merge(a, b)
        log_odds = self._mark_log_odds[key]
        return None if log_odds is None else math.exp(log_odds if row == b else -log_odds)

    def _original(self, row: int) -> Image.Image | None:
        """Return a stored image from its own file, which is read at most once."""
        if row not in self._originals:
            source, extent = self._gallery.source(row), self.compared[row].stored.extent
            self._originals[row] = None if source is None else read_original(source, extent)
        return self._originals[row]

    # The results

    @property
    def matches(self) -> set[int]:
        """The rows whose confidence reaches the match threshold."""
        return {row for row, each in self.confidences.items() if each >= MATCH_CONFIDENCE}

    @property
    def is_sure(self) -> bool:
        """Whether the answer is so clear that more keypoints would not change it."""
        return self._best_inlier_score >= ENOUGH_INLIERS or self._reaches(SURE, 1)

    @property
    def rotation(self) -> float | None:
        """The degrees by which the query must rotate anticlockwise, to lie as the best image does.

        It is None if no image has enough inliers to tell, and the result is not sure.
        """
        if self.identical:
            return 0
        best = max(self.compared.values(), key=lambda evidence: evidence.inlier_score, default=None)
        if best is None:
            return None
        if best.rare_inlier_score < ROTATION_INLIER_SCORE:
            if not self.is_sure:
                return None
            is_flat = any(self._rating(row)[0] >= SURE for row in self.compared)
            if not (is_flat or best.inlier_score >= MAX_POINTS):
                return 0  # It is sure by its lead, which the query has as it lies.
        x, y = best.alignment.affine[:2, 1]  # Where its "down" goes, which a mirror leaves alone.
        return float(np.degrees(np.arctan2(x, y)) % 360)

    def strength(self, row: int) -> float:
        """Return all the evidence that a row is the query's subject, in units of one inlier.

        It ranks the hits. Unlike the confidence, it still tells the better of two poor candidates,
        and it is lower for an object that covers little of the query.
        """
        points = self._keypoint_evidence(row)
        if (evidence := self.compared.get(row)) is None:
            return points
        return points * evidence.photometric_factor * min(evidence.shares[0] / MAIN_SHARE, 1)

    def _keypoint_evidence(self, row: int) -> float:
        """Return what the inliers and the votes say, in units of one exact inlier."""
        return self.evidence[row].rare_inlier_score + VOTE_WEIGHT * self._votes[row]

    def prominence(self, row: int) -> float:
        """Return how whole, large and central a match is in the query, from 0 to 1."""
        if row in self.identical:
            return 1
        evidence = self.compared[row]
        off_centre = evidence.alignment.centre / self._query.extent.working_size - 0.5
        return float(np.prod(evidence.shares) * (1 - 2 * off_centre @ off_centre))

    def match(self, row: int) -> Match:
        """Return where the query lies in one of the `matches`."""
        if row in self.identical and not (
            row in self.compared and self.compared[row].match.n_points
        ):
            return whole_match(self._query.extent.size, self._query.to_whole)
        return self.compared[row].match


def _ranked(votes: np.ndarray, n_rows: int) -> list[int]:
    """Return the rows with the most votes, leaving out those with none."""
    rows = np.flatnonzero(votes)
    if len(rows) > n_rows:
        rows = rows[votes[rows] >= np.partition(votes[rows], -n_rows)[-n_rows]]
    return rows[np.argsort(-votes[rows], kind="stable")[:n_rows]].tolist()

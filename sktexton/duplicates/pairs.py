"""Decides whether one of two images is a copy of the other, and says how they differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ..images import ImageError, exact_digest, facts_of
from ..matching import Features, corners_of, transform
from .best import SAME_SCALE, Preference, preference
from .fingerprint import UNKNOWN, Fingerprint
from .layout import Layout, are_similar, keypoint_layout, look_the_same, whole_layouts
from .overlay import Loaded, Overlay, refined
from .pixels import holds_nothing_more, is_retouched

SAME_PIXELS = "the same pixels"


@dataclass(frozen=True)
class Subject:
    """An image to compare."""

    fingerprint: Fingerprint
    features: Callable[[], Features | None] | None  # None finds only whole, upright copies.
    source: Any  # An ImageSource, or None if it cannot be looked at again.
    n_bytes: int = 0

    def read_features(self) -> Features | None:
        return self.features() if self.features else None


class Relation(NamedTuple):
    """One image is a copy of another."""

    original: int
    reason: str  # Why the original is the better. It is empty if neither is.
    differences: tuple[str, ...]  # How the copy differs.


class Comparer:
    """Compares subjects by their positions, and keeps the last few that it has opened."""

    def __init__(self, subjects: list[Subject]) -> None:
        self._subjects = subjects
        self._loaded = lru_cache(2)(lambda i: Loaded.of(subjects[i].source))
        self._facts = lru_cache(64)(lambda i: facts_of(subjects[i].source))
        self._features = lru_cache(64)(lambda i: subjects[i].read_features())

    def relation(self, a: int, b: int, must_lead: bool = False) -> Relation | None:
        """Tell which is the original, if either is. A tie goes to a.

        With ``must_lead``, only a may be, and it is also where b is just a slightly better keep.
        """
        try:
            if any(self._subjects[i].source is None for i in (a, b)):
                return self._exact_relation(a, b, must_lead)
            for layout in self._layouts(a, b):
                if any(self._facts(i).n_frames > 1 for i in (a, b)):  # Only one frame is read.
                    return self._exact_relation(a, b, must_lead)
                if self._facts(a).is_other_exposure(self._facts(b)):
                    return None
                if found := self._pixel_relation(a, b, layout, must_lead):
                    return found
        except (ImageError, OSError):  # A file that has gone or broken is no copy.
            pass
        return None

    def are_similar(self, a: int, b: int) -> bool:
        ours, theirs = self._features(a), self._features(b)
        if not (ours and theirs):
            return False
        layouts = whole_layouts(self._subjects[a].fingerprint, self._subjects[b].fingerprint)
        return any(look_the_same(ours, theirs, each) for each in layouts) or are_similar(
            ours, theirs
        )

    def _exact_relation(self, a: int, b: int, must_lead: bool) -> Relation | None:
        digests, n_tags = [], []
        for subject in self._subjects[a], self._subjects[b]:
            if subject.fingerprint.size != self._subjects[a].fingerprint.size:
                return None
            facts = None if subject.source is None else facts_of(subject.source)
            digests.append(
                exact_digest(subject.source, facts) if facts else subject.fingerprint.exact
            )
            n_tags.append((facts or subject.fingerprint).n_tags)
        if (
            digests[0] != digests[1]
            or digests[0] == UNKNOWN
            or (must_lead and n_tags[0] < n_tags[1])
        ):
            return None
        reason = "has its camera data" if n_tags[0] != n_tags[1] else ""
        return Relation(a if n_tags[0] >= n_tags[1] else b, reason, (SAME_PIXELS,))

    def _layouts(self, a: int, b: int) -> Iterator[Layout]:
        ours, theirs = self._subjects[a], self._subjects[b]
        whole = list(whole_layouts(ours.fingerprint, theirs.fingerprint, not ours.features))
        yield from whole
        in_a, in_b = self._features(a), self._features(b)
        if in_a and in_b and (layout := keypoint_layout(in_a, in_b)):
            corners = corners_of(ours.fingerprint.size)
            gaps = (transform(layout.matrix, corners) - transform(w.matrix, corners) for w in whole)
            if all(abs(gap).max() > 1 for gap in gaps):
                yield layout

    def _pixel_relation(self, a: int, b: int, layout: Layout, must_lead: bool) -> Relation | None:
        ours, theirs = self._loaded(a), self._loaded(b)
        sizes = (self._subjects[i].fingerprint.size for i in (a, b))
        if (ours.image.size, theirs.image.size) != tuple(
            sizes
        ):  # Too large to read whole, or changed.
            return None
        if not layout.is_whole:
            layout = refined(ours.image, theirs.image, layout)
        there = Overlay(ours, theirs, layout)
        back = there.inverse
        # An arrow or a digit that is turned means something else.
        is_turned = there.angle > 2 or there.is_mirrored
        if (is_turned and ours.is_drawing and theirs.is_drawing) or is_retouched(there):
            return None
        best = preference(there, back, (self._subjects[a].n_bytes, self._subjects[b].n_bytes))
        if best is None:
            return None
        if must_lead and best.lead < 0:
            if not best.is_slight:
                return None
            best = Preference(0, "")
        original, overlay = (a, there) if best.lead >= 0 else (b, back)
        del there, back  # Each holds a resampled picture.
        if overlay.copy.facts.is_deep:  # Its low bits are not seen.
            return self._exact_relation(a, b, must_lead)
        if not holds_nothing_more(overlay):
            return None
        return Relation(original, best.reason, tuple(_differences(overlay)) or ("saved again",))


def _differences(overlay: Overlay) -> Iterator[str]:
    original, copy = overlay.original, overlay.copy
    is_tilted = 0.2 < overlay.angle % 90 < 89.8
    signs = {
        "smaller": overlay.zoom < 1 - SAME_SCALE,
        "enlarged": overlay.zoom > 1 + SAME_SCALE,
        "cropped": overlay.shown_share < 0.985,
        "with a margin": overlay.margin_share > 0.015 and not is_tilted,
        "tilted": is_tilted,
        "turned": overlay.angle > 45 and not is_tilted,
        "mirrored": overlay.is_mirrored,
        "grey": copy.is_grey and not original.is_grey,
        "without camera data": original.facts.n_tags and not copy.facts.n_tags,
        "with camera data that the first lacks": copy.facts.n_tags > original.facts.n_tags,
    }
    return (name for name, is_so in signs.items() if is_so)

"""Decides whether one of two images is spare beside the other, or whether the two are similar."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..images import ImageError
from ..matching import Features
from .fingerprint import UNKNOWN, Fingerprint
from .registration import are_similar, look_the_same, register_whole, thumbnails_agree
from .reproduction import reproduces
from .shrinking import is_shrunk_size
from .version import Version

SAME_PIXELS, SMALLER, SAVED_AGAIN = "the same pixels", "smaller", "saved again"


@dataclass(frozen=True)
class Subject:
    """An image to compare."""

    fingerprint: Fingerprint
    features: Callable[[], Features | None]
    source: Any  # An ImageSource, or None if it cannot be looked at again.
    n_bytes: int = 0
    can_go: bool = True  # False if something depends on each of its files.


class Relation(NamedTuple):
    """Two images belong in one set."""

    first: int
    difference: str = ""  # How a spare file differs from the first.


class Comparer:
    """Compares subjects by their positions, and keeps the last few that it has opened.

    In each comparison, ``keep_a`` lets only a be the first.
    """

    def __init__(self, subjects: list[Subject]) -> None:
        self._subjects = subjects
        self._version = lru_cache(2)(lambda i: Version(subjects[i].source))
        self._features = lru_cache(64)(lambda i: subjects[i].features())

    def as_copies(self, a: int, b: int, keep_a: bool = False) -> Relation | None:
        """Put first the one that the other is spare beside, and in a tie the smaller file."""
        if not thumbnails_agree(self._subjects[a].fingerprint, self._subjects[b].fingerprint):
            return None
        by_size = sorted([(a, b), (b, a)], key=lambda pair: self._subjects[pair[0]].n_bytes)
        for kept, copy in [(a, b)] if keep_a else by_size:
            with suppress(ImageError, OSError):  # A file that has gone or broken is no copy.
                if difference := self._proof(kept, copy):
                    return Relation(kept, difference)
        return None

    def as_similar(self, a: int, b: int, keep_a: bool = False) -> Relation | None:
        """Put the larger picture first."""
        ours, theirs = self._features(a), self._features(b)
        if not (ours and theirs):
            return None
        in_a, in_b = self._subjects[a].fingerprint, self._subjects[b].fingerprint
        whole = register_whole(in_a, in_b)
        if any(look_the_same(ours, theirs, each) for each in whole) or are_similar(ours, theirs):
            return Relation(a if keep_a or np.prod(in_a.size) >= np.prod(in_b.size) else b)
        return None

    def _proof(self, kept_at: int, copy_at: int) -> str | None:
        """Return how a copy differs, if it is shown that nothing would be lost with it."""
        first, second = self._subjects[kept_at], self._subjects[copy_at]
        if not (second.can_go and is_shrunk_size(first.fingerprint.size, second.fingerprint.size)):
            return None
        if first.source is None or second.source is None:
            ours_known, theirs_known = _standing_in(first), _standing_in(second)
            is_same = ours_known.exact == theirs_known.exact != UNKNOWN
            return SAME_PIXELS if is_same and theirs_known.is_bare else None

        kept, copy = self._version(kept_at), self._version(copy_at)
        if not (copy.is_plain and copy.extras <= kept.extras):
            return None
        ours, theirs = kept.pixels(copy.profile), copy.pixels(copy.profile)
        if ours is None or theirs is None:
            return None
        if (ours.size, ours.mode) == (
            theirs.size,
            theirs.mode,
        ) and ours.tobytes() == theirs.tobytes():
            return SAME_PIXELS
        if reproduces(ours, kept, theirs, copy):
            return SAVED_AGAIN if ours.size == theirs.size else SMALLER
        return None


def _standing_in(subject: Subject) -> Fingerprint:
    if subject.source is None:
        return subject.fingerprint
    return subject.fingerprint.standing_in_for(subject.source)

"""Which stored images a search may return, and what else is known of them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from .._threads import cached_property


@dataclass(frozen=True)
class Scope:
    """Each array has an entry for every stored row."""

    left_out: Collection[int] = ()  # These have no say at all, as a query's own image must not.
    # The rest are no hits, but still show which keypoints are common, and are rivals.
    is_allowed: np.ndarray | None = None
    groups: np.ndarray | None = None  # Only one hit of each is returned.
    labels: np.ndarray | None = None  # They re-rank the look-alikes. NaN is no label.
    marked: Collection[
        int
    ] = ()  # These are no hits and no rivals, but still tell the query's turn.

    @cached_property
    def hidden(self) -> np.ndarray:
        """The rows that cannot be hits."""
        left_out = np.array([*self.left_out, *self.marked], np.intp)
        if self.is_allowed is None:
            return left_out
        is_hidden = ~self.is_allowed
        is_hidden[left_out] = True
        return np.flatnonzero(is_hidden)

    def allows(self, row: int) -> bool:
        is_left_out = row in self.left_out or row in self.marked
        return not is_left_out and (self.is_allowed is None or self.is_allowed[row])

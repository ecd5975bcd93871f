"""Pictures of searches, scores and descriptors. They need the ``plot`` extra.

As in scikit-learn, a ``from_...`` method computes and draws, and returns a display that keeps the
numbers, ``figure_`` and ``ax_``. Its ``plot`` method draws them again.
"""

from .grid import GridSearchDisplay
from .matches import MatchDisplay
from .scores import ClassPrecisionDisplay, ScopeDisplay
from .sheets import ReRankingDisplay, RetrievalDisplay
from .stages import DescriptorDisplay

__all__ = [
    "ClassPrecisionDisplay",
    "DescriptorDisplay",
    "GridSearchDisplay",
    "MatchDisplay",
    "ReRankingDisplay",
    "RetrievalDisplay",
    "ScopeDisplay",
]

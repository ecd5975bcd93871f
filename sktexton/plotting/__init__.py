"""Pictures of searches, scores and descriptors. They need the ``plot`` extra.

As in scikit-learn, a ``from_...`` method computes and draws, and returns a display that keeps the
numbers, ``figure_`` and ``ax_``. Its ``plot`` method draws them again.
"""

from .embedding import EmbeddingDisplay, TextonDisplay
from .pictures import DescriptorDisplay, MatchDisplay, ReRankingDisplay, RetrievalDisplay
from .scores import ClassPrecisionDisplay, GridSearchDisplay, ScopeDisplay

__all__ = [
    "ClassPrecisionDisplay",
    "DescriptorDisplay",
    "EmbeddingDisplay",
    "GridSearchDisplay",
    "MatchDisplay",
    "ReRankingDisplay",
    "RetrievalDisplay",
    "ScopeDisplay",
    "TextonDisplay",
]

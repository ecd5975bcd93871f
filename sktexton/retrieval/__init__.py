"""Exact search, re-ranking, and ranked hits from a fitted pipeline."""

from .feedback import retrieve_like
from .graph import GraphReRanker
from .knn import KNNReRanker
from .labels import LabelReRanker
from .retrieve import retrieve
from .retriever import Retriever

__all__ = [
    "GraphReRanker",
    "KNNReRanker",
    "LabelReRanker",
    "Retriever",
    "retrieve",
    "retrieve_like",
]

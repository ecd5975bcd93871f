"""Exact search, re-ranking, and ranked hits from a fitted pipeline."""

from ._base import Ranker, nearest_without, rank_without
from .feedback import combine_queries, retrieve_like
from .graph import GraphReRanker
from .knn import KNNReRanker
from .labels import LabelReRanker
from .retrieve import retrieve
from .retriever import Retriever, without_self

__all__ = [
    "GraphReRanker",
    "KNNReRanker",
    "LabelReRanker",
    "Ranker",
    "Retriever",
    "combine_queries",
    "nearest_without",
    "rank_without",
    "retrieve",
    "retrieve_like",
    "without_self",
]

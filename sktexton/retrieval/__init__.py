"""Exact search, re-ranking, and ranked hits from a fitted pipeline."""

from .knn import KNNReRanker
from .retrieve import retrieve
from .retriever import Retriever

__all__ = ["KNNReRanker", "Retriever", "retrieve"]

"""Whether two images show the very same thing, and where: keypoints, evidence and a verdict."""

from .agreement import Agreement, lay
from .engine import Engine, Result, turns_for
from .features import (
    DECODED_AREA,
    POINT,
    Extent,
    Features,
    features_of,
    features_versions,
    pack_sketch,
)
from .geometry import Alignment, Match, corners_of, covered_share, transform
from .inverted import N_WORDS, SEGMENT_IMAGES, InvertedFile, Segment
from .pair import match_images
from .query import MatchQuery
from .reranker import MatchableEmbedding, MatchReRanker
from .scope import Scope

__all__ = [
    "DECODED_AREA",
    "N_WORDS",
    "POINT",
    "SEGMENT_IMAGES",
    "Agreement",
    "Alignment",
    "Engine",
    "Extent",
    "Features",
    "InvertedFile",
    "Match",
    "MatchQuery",
    "MatchReRanker",
    "MatchableEmbedding",
    "Result",
    "Scope",
    "Segment",
    "corners_of",
    "covered_share",
    "features_of",
    "features_versions",
    "lay",
    "match_images",
    "pack_sketch",
    "transform",
    "turns_for",
]

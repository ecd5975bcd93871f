"""Whether two images show the very same thing, and where: keypoints and a geometric check."""

from .duplicates import N_NEAR, copies_among, find_duplicates
from .features import Features, features_of
from .geometry import Match
from .inverted import N_WORDS, POSTING, SEGMENT_IMAGES, Segment, in_segments
from .reranker import MatchableEmbedding, MatchReRanker
from .search import N_ALIKE, MatchQuery, match_images, matches_first

__all__ = [
    "N_ALIKE",
    "N_NEAR",
    "N_WORDS",
    "POSTING",
    "SEGMENT_IMAGES",
    "Features",
    "Match",
    "MatchQuery",
    "MatchReRanker",
    "MatchableEmbedding",
    "Segment",
    "copies_among",
    "features_of",
    "find_duplicates",
    "in_segments",
    "match_images",
    "matches_first",
]

"""Instance matching: whether two images show the same object, and where.

A descriptor's vector finds visually similar images, but cannot tell one book from another of its
series. Matching can, because it compares local keypoints and then the pixels themselves.

To follow a query, start at `search.search_gallery`. It passes through these modules:

1. `keypoints` finds and describes the keypoints of the query. It also defines what is stored of
   each image, which is its keypoints and a thumbnail.
2. `gallery` holds the stored images. Its inverted file lets the query's keypoints vote for them.
3. `candidates` takes the most voted and the most similar images through the next three steps, and
   shares the probability among those that compete for one part of the query.
4. `geometry` aligns the query with a candidate and counts the inliers (geometric verification).
5. `photometric` warps the query onto the candidate's thumbnail, and compares pattern and colour.
6. `confidence` turns those measures into the probability that the two show the same object. For
   a solid object or a cloth, it also weighs how far the nearest vector leads the next.
7. `search` merges the verified candidates with the visually similar images into one ranking.

`estimators` offers the same search as steps of a scikit-learn pipeline, and for a pair of images.
"""

from .confidence import LIKELY_CONFIDENCE, MATCH_CONFIDENCE
from .estimators import MatchableEmbedding, MatchReRanker, match_images
from .gallery import N_WORDS, SEGMENT_IMAGES, Filter, Gallery, InvertedFile, Segment
from .geometry import (
    Alignment,
    Match,
    corners_of,
    count_rough_inliers,
    covered_shares,
    number_objects,
    scaling,
    transform,
)
from .keypoints import (
    DECODED_AREA,
    POINT,
    Extent,
    Features,
    Query,
    features_of,
    features_versions,
    pack_thumbnail,
    working_to_image,
)
from .photometric import Agreement, blurred, warp
from .search import Result, search_gallery

__all__ = [
    "DECODED_AREA",
    "LIKELY_CONFIDENCE",
    "MATCH_CONFIDENCE",
    "N_WORDS",
    "POINT",
    "SEGMENT_IMAGES",
    "Agreement",
    "Alignment",
    "Extent",
    "Features",
    "Filter",
    "Gallery",
    "InvertedFile",
    "Match",
    "MatchReRanker",
    "MatchableEmbedding",
    "Query",
    "Result",
    "Segment",
    "blurred",
    "corners_of",
    "count_rough_inliers",
    "covered_shares",
    "features_of",
    "features_versions",
    "match_images",
    "number_objects",
    "pack_thumbnail",
    "scaling",
    "search_gallery",
    "transform",
    "warp",
    "working_to_image",
]

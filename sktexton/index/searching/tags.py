"""Proposes a picture's value in a column, from the search that gives one hit for each value.

Its confidence is that of the first hit, or if more, the probability that the picture is of that
kind by its look: the winner's share of a vote, times the probability of being any stored kind. The
constants were tuned with the Grocery Store photos stored, whole and in half, and on shops of a few
Batik300 cloths, with Wang's photos as strangers.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ...images import ImageError
from ...matching import MATCH_CONFIDENCE
from .._results import Hit, Tag
from .queries import Box
from .request import Request
from .search import Search

N_VALUES = 10  # That are voted on.
VOTE_WIDTH = 0.12  # A value's vote falls to 1/e where its score is this much under the best.
N_NEAREST = 20  # Of the winning value's pictures, to tell how far apart they usually are.
# A picture is as likely as not to be of no stored kind if it is SPREAD_RATIO times as far from the
# winning value's images as they are from each other. That limit is kept within STRANGER_DISTANCES.
SPREAD_RATIO = 2.5
STRANGER_DISTANCES = 0.25, 0.5
STRANGER_WIDTH = 0.04  # The scale of the logistic curve around that limit.
# Keypoints that agree and yet make no match may be a sibling's. Each unit takes this off the limit.
SIBLING_WEIGHT = 0.3
MAX_BY_LOOK = 0.95


def tag_picture(search: Search, source: Any, heading: str, box: Box | None = None) -> Tag:
    column = search.attributes.column(heading)
    if not column.values:
        raise ValueError(
            f"No picture has a {column.heading!r} yet, so there is none to learn from."
        )
    labels, passing = search.attributes.labels(heading), search.attributes.passing(None)
    request = Request([source], [], N_VALUES, box, per=heading)
    examples = search.read(request)
    found = search.ranked(request, examples, passing._replace(files=labels >= 0))
    if not found:
        return Tag(None, 0.0)
    file, first = found[0]
    winner = labels[file]
    by_look = replace(request, n_hits=N_NEAREST, match=False, per=None)
    nearest = [
        hit for _, hit in search.ranked(by_look, examples, passing._replace(files=labels == winner))
    ]
    distances = search.fixed_distances(examples, nearest)
    limit = np.clip(SPREAD_RATIO * _spread(distances[1:]), *STRANGER_DISTANCES)
    limit -= SIBLING_WEIGHT * first.evidence * (1 - first.confidence)
    is_known = expit((max(limit, STRANGER_DISTANCES[0]) - distances[0].min()) / STRANGER_WIDTH)
    share = softmax([hit.score / VOTE_WIDTH for _, hit in found])[0]
    confidence = float(max(first.confidence, min(share * is_known, MAX_BY_LOOK)))
    guess = column.values[winner]
    return Tag(guess if confidence >= MATCH_CONFIDENCE else None, confidence, guess)


def tag_stored(search: Search, name: str, heading: str) -> Tag:
    """A store has no pixels, and a file may have gone. Such a picture goes by its look alone."""
    as_hit = Hit(0, None, 0.0, name)
    try:
        tag = tag_picture(search, search.path_of(name) or as_hit, heading)
    except (ImageError, FileNotFoundError):
        tag = tag_picture(search, as_hit, heading)
    return replace(tag, id=name)


def unlabelled(search: Search, heading: str) -> list[str]:
    codes = search.attributes.column(heading).codes[search.attributes.passing(None).rows]
    return sorted(
        name for name, code in zip(search.attributes.names, codes, strict=True) if code < 0
    )


def _spread(distances: np.ndarray) -> float:
    """Return the usual distance from an image to its nearest other. One image alone has none."""
    return float(np.median(np.sort(distances)[:, 1])) if len(distances) > 1 else 0.0

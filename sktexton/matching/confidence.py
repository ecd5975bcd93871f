"""The confidence: the probability that a query shows the very thing that a stored image does.

It is the product of five logistic regressions. Do the pictures line up? In more than a shared mark,
such as a caption? In more than a motif that repeats? Does no part plainly differ? Are the colours
the same?

Rivals are other stored images that claim the same part of the query. A sixth regression gives the
odds of each against this one, and the probability is shared by those odds.

examples/tools/make_confidence.py fits all the weights together. They are in confidence.json.
"""

import json
import math
from functools import cache
from importlib.resources import files

from scipy.special import expit

from .evidence import Evidence

MATCH_CONFIDENCE = 0.7
LIKELY_CONFIDENCE = 0.5
QUESTIONS = "lines_up", "not_a_mark", "not_a_motif", "nothing_differs", "same_colors"
MAX_POINTS = 60  # More say nothing new. A shared frame can have any number, all exact.
ROUGH, EXACT = 1.0, 3.3  # The exactness of a photo of a street, and that of a scan.
MIN_COVERAGE = 0.25  # Of either picture. Two corners can share a logo and nothing else.

Measures = dict[str, float]


def measures(evidence: Evidence) -> Measures:
    """Return the inputs of the regressions."""
    agreement, colors = evidence.agreement, evidence.colors
    exactness = -math.log(1.01 - agreement.best_correlation)
    # A difference is plain if the rest is exact. In a rough photo, it may be depth or a fold.
    plainness = min(max(exactness, ROUGH), EXACT) - ROUGH
    points, unique = math.log(min(evidence.consensus, MAX_POINTS)), evidence.alignment.unique_share
    return {
        "points": points,
        "unique_share": unique,
        "repeated_points": points * (1 - unique),
        "agreeing_cells": math.log1p((agreement.agrees * agreement.texture).sum()),
        "spread": math.log(agreement.spread + 0.05),
        "exactness": exactness,
        "other_patch": agreement.patch_difference,
        "other_tint": exactness * agreement.tint_difference if evidence.has_colors else 0.0,
        "plain_pattern": plainness * agreement.enclosed_difference,
        "plain_patch": plainness * agreement.patch_difference,
        **{f"color_{name}": value for name, value in colors._asdict().items()},
    }


def probability_alone(evidence: Evidence, values: Measures) -> float:
    answers = (expit(_log_odds(question, values)) for question in QUESTIONS)
    return float(math.prod(answers)) * min(max(evidence.shares) / MIN_COVERAGE, 1) ** 2


def odds_against(values: Measures) -> float:
    """Return how much likelier a rival is than the image."""
    return math.exp(min(-_log_odds("beats_rival", values), 50))


def _log_odds(question: str, values: Measures) -> float:
    values = values | {"intercept": 1}
    return sum(weight * values[name] for name, weight in weights()[question].items())


@cache
def weights() -> dict[str, Measures]:
    return json.loads(files(__package__).joinpath("confidence.json").read_text("utf-8"))

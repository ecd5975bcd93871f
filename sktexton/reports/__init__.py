"""Hits and sets as words, CSV and JSON, for both the command and the page."""

from .hits import HEADINGS, NO_MATCH, hit_as_json, hit_fact, hits_as_csv, verdict_of
from .sets import member_fact, set_title, sets_as_csv, sets_as_text
from .text import count, file_fact, parse_box, printable

__all__ = [
    "HEADINGS",
    "NO_MATCH",
    "count",
    "file_fact",
    "hit_as_json",
    "hit_fact",
    "hits_as_csv",
    "member_fact",
    "parse_box",
    "printable",
    "set_title",
    "sets_as_csv",
    "sets_as_text",
    "verdict_of",
]

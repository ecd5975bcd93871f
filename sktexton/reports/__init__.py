"""Hits and sets as words, CSV and JSON, for both the command and the page."""

from .hits import (
    BY_WORDS,
    HEADINGS,
    NO_MATCH,
    NOTHING_FITS,
    answer_rows,
    attribute_text,
    hit_as_json,
    hit_fact,
    hits_as_csv,
    listing_as_csv,
    tag_as_json,
    tags_as_csv,
    things_of,
    verdict_of,
)
from .sets import member_fact, set_as_json, set_title, sets_as_csv, sets_as_text
from .text import as_csv, count, error_text, file_fact, parse_box, parse_where, printable

__all__ = [
    "BY_WORDS",
    "HEADINGS",
    "NOTHING_FITS",
    "NO_MATCH",
    "answer_rows",
    "as_csv",
    "attribute_text",
    "count",
    "error_text",
    "file_fact",
    "hit_as_json",
    "hit_fact",
    "hits_as_csv",
    "listing_as_csv",
    "member_fact",
    "parse_box",
    "parse_where",
    "printable",
    "set_as_json",
    "set_title",
    "sets_as_csv",
    "sets_as_text",
    "tag_as_json",
    "tags_as_csv",
    "things_of",
    "verdict_of",
]

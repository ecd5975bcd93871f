"""A value is what was written."""

import re
import unicodedata
from typing import Any

BLANKS = {"", "-", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
ROUNDED_CODE = re.compile(r"\d([.,]\d+)?E\+[1-9]\d")


class TrueNumber(str):
    """A fraction that a workbook or a frame holds as a number, so its point is not in doubt."""


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def value_key(value: Any) -> str | None:
    """Return what tells values apart, which is all but case and spacing. A blank has none."""
    text = " ".join(str(value).split())
    if value is None or text in BLANKS:
        return None
    return re.sub(r"(?<!\d) | (?!\d)", "", plain(text))  # "1 1/2" is not "11/2".


def is_damaged(cell: Any) -> bool:
    """Tell whether a spreadsheet has rounded a long code, as to 4.00638E+12."""
    return isinstance(cell, str) and bool(ROUNDED_CODE.fullmatch(cell))

"""A file name may hold anything, and must stay text on a terminal, a page or a spreadsheet."""

import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

DIRECTION_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out control codes, undecodable bytes and the marks that reverse a line's direction."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in DIRECTION_OVERRIDES
        else character
        for character in text
    )


def parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, right, bottom = map(float, text.replace(",", " ").split())
    except ValueError:
        raise ValueError(f"The box {text!r} is not four numbers, such as 0,0,200,100.") from None
    return left, top, right, bottom


def parse_where(conditions: Iterable[str]) -> dict[str, list[Any]]:
    """Read conditions such as ``price=10..20``. Those on one column are alternatives."""
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        column, sign, value = (part.strip() for part in condition.partition("="))
        if not (column and sign) or column[-1] in "<>!":
            raise ValueError(
                f"{condition!r} is not a condition, such as size=M, price=10..20 or price=..20."
            )
        low, dots, high = value.partition("..")
        is_range = dots and (low or high) and all(re.search(r"\d|^$", end) for end in (low, high))
        where.setdefault(column, []).append(slice(low or None, high or None) if is_range else value)
    return where


def error_text(error: Exception) -> str:
    if isinstance(error, OSError):
        where = f": {os.fspath(error.filename)!r}" if error.filename else ""
        return f"{error.strerror or error}{where}."
    if isinstance(error, ValueError | ImportError) or type(error).__module__.startswith(
        "sktexton."
    ):
        return str(error)
    return f"Unexpected {error!r}. `sktexton --traceback COMMAND ...` shows where."


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def file_fact(size: tuple[int, int] | None, n_bytes: int | None) -> str:
    from jinja2.filters import do_filesizeformat  # Slow to load, and a search prints no sizes.

    dimensions = size and f"{size[0]}\N{MULTIPLICATION SIGN}{size[1]}"
    return ", ".join(filter(None, [dimensions, do_filesizeformat(n_bytes) if n_bytes else None]))


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return UTF-8, with the byte order mark that Excel needs if a name is not ASCII."""
    text = "".join(",".join(map(_quoted, row)) + "\r\n" for row in rows)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _quoted(value: Any) -> str:
    """Some spreadsheets split on semicolons, even within quotes. No part may then be a formula."""
    first, *parts = ("" if value is None else str(value)).split(";")
    text = ";".join(
        [first, *(f"'{part}" if _is_formula(part.lstrip('"')) else part for part in parts)]
    )
    return '"{}"'.format(text.replace('"', '""')) if re.search('[",;\r\n]', text) else text


def path_cell(path: str) -> str:
    """Start with ./ a path that a spreadsheet would take for a formula. It names the same file."""
    path = printable(path)
    return f"./{path}" if _is_formula(path) else path


def text_cell(value: Any) -> str:
    """Start with an apostrophe what a spreadsheet would take for a formula. Numbers stay."""
    text = printable(" ".join(str("" if value is None else value).split()))
    return f"'{text}" if _is_formula(text) and not re.fullmatch(r"-[\d.,]*", text) else text


def _is_formula(text: str) -> bool:
    return unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))

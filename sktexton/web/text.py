"""A file name may hold anything, and must stay text on a terminal, a page or a spreadsheet."""

import csv
import io
import unicodedata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..index import Hit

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


def hit_as_json(hit: "Hit") -> dict[str, Any]:
    match = hit.match and {"corners": hit.match.corners, "n_points": hit.match.n_points}
    return vars(hit) | {"path": hit.path and str(hit.path), "match": match}


def hits_as_csv(hits: "list[Hit]") -> bytes:
    """Return UTF-8, with the byte order mark that Excel needs if a name is not ASCII."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["rank", "path", "distance", "id", "match", "n_points"])
    for hit in hits:
        verdict = ["yes", hit.match.n_points] if hit.match else ["no", ""]
        path, distance = _cell(str(hit.path)), f"{hit.distance:.6f}"
        table.writerow([hit.rank, path, distance, _cell(hit.id), *verdict])
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _cell(path: str) -> str:
    """Start with ./ a path that a spreadsheet would take for a formula. It names the same file."""
    path = printable(path)
    return f"./{path}" if unicodedata.normalize("NFKC", path).lstrip()[:1] in "=+-@" else path

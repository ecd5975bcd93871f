"""The hits of a search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .text import as_csv, path_cell, text_cell

if TYPE_CHECKING:
    from ..index import Hit, Item, Tag

Approved = Sequence[tuple["Item", dict[str, Any]]]  # Each with its attributes.

# For each verdict, a title and what it means.
HEADINGS = {
    "match": ("Matches", "The very same thing, outlined where it lies."),
    "likely": ("Probably this one", "It could not be confirmed, so check it before you act."),
    "alike": ("Look-alikes", "These only look alike."),
}
CSV_COLUMNS = "rank", "path", "distance", "id", "match", "n_points", "likely", "confidence"
MAX_SHOWN = 80  # Characters of a value on a terminal. A shop's descriptions are long.
WORTH_TELLING = 0.2  # A lower confidence is not shown.
BY_WORDS = "Nearest to the words"
NOTHING_FITS = "Nothing seems to fit those words. These pictures are only the nearest."
NO_MATCH = "No match", "No picture was found to show the very same thing."


def verdict_of(hit: "Hit") -> str:
    return "match" if hit.match else "likely" if hit.likely else "alike"


def hit_fact(hit: "Hit") -> str:
    """Say what speaks for a hit. A distance would only puzzle, since it need not rise with rank."""
    if hit.match and not hit.match.n_points:
        return "identical"
    percent = f"{min(hit.confidence, 0.99):.0%}"  # Nothing but the same file is certain.
    if hit.match:
        return f"{percent} sure, {hit.match.n_points} points agree"
    return f"{percent} likely" if hit.confidence >= WORTH_TELLING else ""


def things_of(hits: "Sequence[Hit]") -> "list[list[Hit]]":
    """Sort the matches by the thing in the query that they show, the main subject first."""
    from ..matching import number_things  # Slow to load, and --help needs this module.

    matched = [hit for hit in hits if hit.match]
    things: dict[int, list[Hit]] = {}
    for hit, number in zip(
        matched, number_things([h.match for h in matched if h.match]), strict=True
    ):
        things.setdefault(number, []).append(hit)
    return list(things.values())


def hit_as_json(hit: "Hit") -> dict[str, Any]:
    match = hit.match and {
        name: getattr(hit.match, name) for name in ("corners", "n_points", "outline")
    }
    return vars(hit) | {"path": hit.path and str(hit.path), "match": match}


def attribute_text(attributes: dict[str, Any]) -> str:
    """Leave out the folder, which the path shows."""
    shown = ((name, " ".join(str(v).split())) for name, v in attributes.items() if name != "folder")
    return "; ".join(
        f"{name}: {text[:MAX_SHOWN]}{'...' * (len(text) > MAX_SHOWN)}" for name, text in shown
    )


def hits_as_csv(hits: "list[Hit]", approved: Approved = ()) -> bytes:
    """Pictures that were approved come first, each with that word as its rank."""
    return as_csv(_rows(hits, approved))


def listing_as_csv(hits: "list[Hit]") -> bytes:
    """Leave out what only a search has."""
    return as_csv([row[1], row[3], *row[len(CSV_COLUMNS) :]] for row in _rows(hits))


def answer_rows(query: str, hits: "list[Hit]", columns: list[str]) -> list[list[Any]]:
    """Return the headings, and a row for each hit of one of several queries."""
    headings, *rows = _rows(hits, columns=columns)
    return [["query", *headings], *([path_cell(query), *row] for row in rows)]


def tag_as_json(tag: "Tag") -> dict[str, Any]:
    return {"label": tag.label, "confidence": tag.confidence, "guess": tag.guess}


def tags_as_csv(tags: "list[tuple[str, Tag]]", column: str) -> bytes:
    rows = ([path_cell(name), text_cell(tag.label), f"{tag.confidence:.2f}"] for name, tag in tags)
    return as_csv([["file", text_cell(column), "confidence"], *rows])


def _rows(
    hits: "list[Hit]", approved: Approved = (), columns: list[str] | None = None
) -> list[list[Any]]:
    all_attributes = [*(hit.attributes for hit in hits), *(row for _, row in approved)]
    columns = columns or list(dict.fromkeys(name for row in all_attributes for name in row))
    # A shop's own "id" must not hide the hit's from a program that reads columns by name.
    headings = (
        f"{name} (attribute)" if name in (*CSV_COLUMNS, "query") else name for name in columns
    )
    rows: list[list[Any]] = [[*CSV_COLUMNS, *map(text_cell, headings)]]
    for item, row in approved:
        named = path_cell(str(item.path or item.id)), "", path_cell(item.id), "", "", "", ""
        rows.append(["approved", *named, *(text_cell(row.get(name)) for name in columns)])
    for hit in hits:
        place = (
            hit.rank,
            path_cell(str(hit.path or hit.id)),
            f"{hit.distance:.6f}",
            path_cell(hit.id),
        )
        verdict = ["yes", hit.match.n_points] if hit.match else ["no", ""]
        cells = (text_cell(hit.attributes.get(name)) for name in columns)
        verdict += ["yes" if hit.likely else "no", f"{hit.confidence:.3f}"]
        rows.append([*place, *verdict, *cells])
    return rows

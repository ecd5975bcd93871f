"""The hits of a search."""

from typing import TYPE_CHECKING, Any

from .text import as_csv, path_cell

if TYPE_CHECKING:
    from ..index import Hit

# For each verdict, a title and what it means.
HEADINGS = {
    "match": ("Matches", "The very same thing, outlined where it lies."),
    "likely": ("Probably this one", "It could not be confirmed, so check it before you act."),
    "alike": ("Look-alikes", "These only look alike."),
}
NO_MATCH = "No match", "No picture was found to show the very same thing."


def verdict_of(hit: "Hit") -> str:
    return "match" if hit.match else "likely" if hit.likely else "alike"


def hit_fact(hit: "Hit") -> str:
    if hit.match:
        return f"{hit.match.n_points} points agree" if hit.match.n_points else "identical"
    return "some details agree" if hit.likely else f"distance {hit.distance:.3f}"


def hit_as_json(hit: "Hit") -> dict[str, Any]:
    match = hit.match and {"corners": hit.match.corners, "n_points": hit.match.n_points}
    return vars(hit) | {"path": hit.path and str(hit.path), "match": match}


def hits_as_csv(hits: "list[Hit]") -> bytes:
    rows: list[list[Any]] = [["rank", "path", "distance", "id", "match", "n_points", "likely"]]
    for hit in hits:
        verdict = ["yes", hit.match.n_points] if hit.match else ["no", ""]
        path, distance = path_cell(str(hit.path)), f"{hit.distance:.6f}"
        rows.append(
            [hit.rank, path, distance, path_cell(hit.id), *verdict, "yes" if hit.likely else "no"]
        )
    return as_csv(rows)

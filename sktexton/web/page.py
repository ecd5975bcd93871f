"""One self-contained HTML page: sections of cards, each with its thumbnail inside it."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..images import ImageError, ImageSource
from ..index import Hit, Match
from .text import printable
from .thumbnails import make_thumbnail

MOST_CARDS, MOST_IN_A_GROUP = 2000, 24  # A page of groups must stay small enough to open.


@dataclass(frozen=True)
class Card:
    image: ImageSource
    name: str
    label: str
    fact: str | None = None  # By default, the image's size.
    match: Match | None = None


@dataclass(frozen=True)
class Section:
    title: str
    cards: list[Card]
    note: str = ""


def hit_sections(queries: list[Card], hits: list[Hit], is_matching: bool) -> list[Section]:
    matches: list[Card] = []
    alike: list[Card] = []
    for hit in hits:
        fact = f"distance {hit.distance:.3f}"
        if hit.match:
            fact = f"{hit.match.n_points} points" if hit.match.n_points else "identical"
        (matches if hit.match else alike).append(
            Card(str(hit.path), hit.id, f"#{hit.rank}", fact, hit.match)
        )
    sections = [Section("Query" if len(queries) == 1 else "Queries", queries)]
    if is_matching:
        note = "The very same thing, outlined where it lies."
        sections.append(
            Section(
                "Matches",
                matches,
                note if matches else "No match: no image shows the very same thing.",
            )
        )
    if alike or not hits:
        sections.append(
            Section("Look-alikes", alike, "" if alike else "The folder holds no other image.")
        )
    return sections


def group_sections(folder: Path, groups: list[list[Path]], first: str) -> list[Section]:
    sections: list[Section] = []
    n_cards = 0
    for paths in groups:
        if n_cards >= MOST_CARDS:
            rest = f"{len(groups) - len(sections):,} more groups"
            return [*sections, Section(rest, [], "The command prints them all.")]
        cards = [
            Card(path, path.relative_to(folder).as_posix(), first if i == 0 else "")
            for i, path in enumerate(paths[:MOST_IN_A_GROUP])
        ]
        note = f"The first {len(cards)} are shown." if len(cards) < len(paths) else ""
        sections.append(Section(f"{len(paths):,} image{'s' * (len(paths) > 1)}", cards, note))
        n_cards += len(cards)
    return sections or [Section("None found", [])]


def render(title: str, sections: list[Section]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    environment.filters |= {"inline": _inline, "within": _within, "printable": printable}
    return environment.get_template("page.html").render(title=title, sections=sections)


def _within(corners: Any, size: tuple[int, int]) -> list[list[float]]:
    """Cut an outline to the image, one edge at a time: a query may show more than its match."""
    points = np.array(corners, float)
    for axis, sign, edge in [(0, 1, 0), (1, 1, 0), (0, -1, size[0]), (1, -1, size[1])]:
        kept = []
        for start, stop in zip(points, np.roll(points, -1, axis=0), strict=True):
            here, there = sign * (start[axis] - edge), sign * (stop[axis] - edge)
            if here >= 0:
                kept.append(start)
            if here * there < 0:
                kept.append(start + (stop - start) * here / (here - there))
        points = np.reshape(kept, (-1, 2))
    return points.round(1).tolist()


def _inline(source: ImageSource) -> dict[str, Any] | None:
    """Return a data URL and the image's sizes, or None for a file that has gone."""
    try:
        jpeg, size = make_thumbnail(source)
        n_bytes = Path(source).stat().st_size if isinstance(source, str | Path) else None
    except (OSError, ImageError):
        return None
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    return {"url": url, "size": size, "n_bytes": n_bytes}

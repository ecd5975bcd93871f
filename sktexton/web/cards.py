"""A picture as the templates show it, on the server's pages and on the static one."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jinja2
import numpy as np

from ..index import Hit, Match
from ..reports import printable, things_of

N_ON_A_CARD = 5  # Attributes. A shop's export has dozens, and the large view shows them all.
# The headings of a product's name and of its price, in some common languages. These come first.
NAME = re.compile(
    r"((product|produkt|item|artikel)[ _-]?)?(name|title|titel|nom|nome|nombre|nama|naam)?", re.I
)
PRICE = re.compile(
    r"(variant |regular )?(price|preis|prix|precio|prezzo|preço|prijs|harga)\b", re.I
)


class Outline(NamedTuple):
    points: str  # As SVG takes them.
    number: int  # It is shown at the centre, unless it is 0.
    x: float
    y: float


@dataclass(frozen=True)
class Card:
    name: str
    url: str | None  # Of its thumbnail. None if the file can no longer be read.
    size: tuple[int, int] | None = None
    label: str = ""
    fact: str = ""
    match: Match | None = None
    key: str = ""  # These three are the server's: a card with a key can be acted on.
    path: str = ""
    # The URLs of two overlays that show differences: for the first of its set, and for it.
    differences: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    things: list[Match] = field(default_factory=list)  # A query's, with one match of each.
    thing: int = 0  # Which of those a hit shows, if there are several.

    @property
    def title(self) -> str | None:
        """The heading of the attribute that names the product."""
        headings = [each for each in self.attributes if each and NAME.fullmatch(each)]
        return max(headings, key=lambda each: len(str(self.attributes[each])), default=None)

    @property
    def rows(self) -> list[tuple[str, Any, str]]:
        """Each attribute in order, with its kind: the title, one on the card, or a further one."""
        title, headings = self.title, [each for each in self.attributes if each != "folder"]
        headings.sort(key=lambda each: (each != title, not PRICE.match(each)))
        kinds = ["title" if title else "", *[""] * (N_ON_A_CARD - 1), *["further"] * len(headings)]
        return [(each, self.attributes[each], kinds[i]) for i, each in enumerate(headings)]

    @property
    def outlines(self) -> list[Outline]:
        """Where the query lies in a hit, or where each thing lies in the query."""
        shapes = [self.match.corners] if self.match else [each.outline for each in self.things]
        outlines = []
        for number, corners in enumerate(shapes if self.size else [], 1):
            if self.size and len(points := _cut_to(self.size, corners)):
                text = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
                outlines.append(Outline(text, number if shapes[1:] else 0, *points.mean(axis=0)))
        return outlines


def with_things(query: Card, hits: list[Hit]) -> tuple[Card, dict[str, int]]:
    """Return a query with its things outlined, and each hit's number if there are several."""
    things = things_of(hits)
    numbers = {hit.id: i for i, thing in enumerate(things, 1) for hit in thing if things[1:]}
    return replace(query, things=[thing[0].match for thing in things if thing[0].match]), numbers


def _cut_to(size: tuple[int, int], corners: Any) -> np.ndarray:
    """Return the part of a polygon that lies within an image."""
    points, (width, height) = np.array(corners, float), size
    for axis, sign, edge in [(0, 1, 0), (1, 1, 0), (0, -1, width), (1, -1, height)]:
        kept = []
        for start, stop in zip(points, np.roll(points, -1, axis=0), strict=True):
            here, there = sign * (start[axis] - edge), sign * (stop[axis] - edge)
            if here >= 0:
                kept.append(start)
            if here * there < 0:
                kept.append(start + (stop - start) * here / (here - there))
        points = np.reshape(kept, (-1, 2))
    return points


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # Markup is a subclass.


# Whatever a template prints is escaped, and has its control codes spelt out.
TEMPLATE_OPTIONS: dict[str, Any] = {
    "autoescape": True,
    "finalize": _as_text,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "loader": jinja2.ChoiceLoader(
        [jinja2.PackageLoader(__package__, folder) for folder in ("templates", "static")]
    ),
}

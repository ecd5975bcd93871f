"""Reads a request's arguments. A page and its JSON endpoint take the same ones."""

import math
from dataclasses import dataclass
from typing import Self

from flask import abort, request

from ..index import Hit, Item
from ..reports import parse_box
from .collection import collection, source_of
from .uploads import Upload

N_HITS, MOST_HITS = 48, 1000
PICTURES_A_PAGE, GROUPS_A_PAGE = 120, 20


def integer(name: str, default: int, highest: int) -> int:
    value = request.args.get(name, type=int) if name in request.args else default
    if value is None or not 1 <= value <= highest:
        abort(400, f"{name} must be a whole number from 1 to {highest}.")
    return value


@dataclass(frozen=True)
class Page:
    number: int
    last: int
    length: int

    @classmethod
    def asked(cls, n_things: int, length: int) -> Self:
        """A page past the end is the last one, since a list may shrink under a bookmark."""
        last = max(math.ceil(n_things / length), 1)
        return cls(min(integer("page", 1, 10**9), last), last, length)

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.length, self.number * self.length)


def pictures_asked() -> tuple[Page, list[Item]]:
    total = collection().status().searchable
    page = Page.asked(total, PICTURES_A_PAGE)
    return page, collection().catalog.page(page.part.start, page.length) if total else []


@dataclass(frozen=True)
class Search:
    query: Item | Upload
    liked: list[Item]
    unliked: list[Item]
    box: tuple[float, float, float, float] | None
    color: bool
    n_hits: int

    @classmethod
    def asked(cls) -> Self:
        arguments, find = request.args, collection().catalog.keyed
        if not arguments.get("q"):
            abort(400, "A search needs q, the key of a picture or of an upload.")
        if arguments.get("color", "1") not in ("0", "1"):
            abort(400, "color must be 0 or 1.")
        liked, unliked = (
            list(filter(None, map(find, dict.fromkeys(arguments.getlist(name)))))
            for name in ("like", "unlike")
        )
        return cls(
            collection().find(arguments["q"]),
            liked,
            unliked,
            parse_box(arguments["box"]) if arguments.get("box") else None,
            arguments.get("color") != "0",
            integer("n", N_HITS, MOST_HITS),
        )

    def run(self) -> tuple[list[tuple[Hit, Item]], str]:
        """Return the hits, and what they leave out."""
        hits = collection().index.search(
            [source_of(self.query), *self.liked],
            self.n_hits,
            unlike=self.unliked,
            box=self.box,
            color=self.color,
        )
        items = collection().catalog.named(hit.id for hit in hits)
        return [(hit, items[hit.id]) for hit in hits if hit.id in items], hits.caveat

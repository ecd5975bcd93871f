"""Reads a request's arguments. A page and its JSON endpoint take the same ones."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from flask import abort, request

from ..index import EmptyIndexError, Hit, Item, Tag
from ..reports import hits_as_csv, parse_box, parse_where
from .collection import collection, source_of
from .uploads import Upload

N_HITS, MAX_HITS = 48, 1000
N_SPARE = 24  # Further hits, which take the place of files that have gone.
PICTURES_A_PAGE, GROUPS_A_PAGE = 120, 20


def integer(name: str, default: int, highest: int) -> int:
    value = request.args.get(name, type=int) if name in request.args else default
    if value is None or not 1 <= value <= highest:
        abort(400, f"{name} must be a whole number from 1 to {highest}.")
    return value


def wants_csv() -> bool:
    if request.args.get("format", "json") not in ("json", "csv"):
        abort(400, "format must be json or csv.")
    return request.args.get("format") == "csv"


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


class Pictures(NamedTuple):
    page: Page
    total: int
    items: list[tuple[Item, dict[str, Any]]]  # Each with its attributes.
    caveat: str = ""


def pictures_asked() -> Pictures:
    index, catalog, arguments = collection().index, collection().catalog, request.args
    where, per, text = (
        parse_where(arguments.getlist("where")),
        arguments.get("per"),
        arguments.get("find", ""),
    )
    if (total := collection().status().searchable) and (where or per or text):
        hits = index.select(where, per=per or None, containing=text)
        page = Page.asked(len(hits), PICTURES_A_PAGE)
        named = catalog.named(hit.id for hit in hits[page.part])
        items = [(named[hit.id], hit.attributes) for hit in hits[page.part] if hit.id in named]
        return Pictures(page, len(hits), items, hits.caveat)
    page = Page.asked(total, PICTURES_A_PAGE)
    found = catalog.page(page.part.start, page.length) if total else []
    return Pictures(page, total, list(zip(found, attributes_of(found), strict=True)))


def attributes_of(items: list[Item]) -> list[dict[str, Any]]:
    """The pictures can be shown while their table cannot be read."""
    with suppress(OSError, ValueError, EmptyIndexError):
        return collection().index.attributes([item.id for item in items])
    return [{} for _ in items]


class Answer(NamedTuple):
    hits: list[tuple[Hit, Item]]
    caveat: str = ""
    has_more: bool = False
    n_changed: int = 0  # The hits that were left out, since their files are not as they were.


@dataclass(frozen=True)
class Search:
    query: Item | Upload
    liked: dict[str, Item]  # By the key in the address, which a renamed file no longer has.
    unliked: dict[str, Item]
    n_hits: int
    options: dict[str, Any]  # For `ImageIndex.search`.

    @classmethod
    def asked(cls) -> Self:
        arguments = request.args
        if arguments.get("color", "1") not in ("0", "1"):
            abort(400, "color must be 0 or 1.")
        options = {
            "box": _box_asked(),
            "color": arguments.get("color") != "0",
            "where": parse_where(arguments.getlist("where")),
            "per": arguments.get("per") or None,
            "labels": arguments.get("labels") or None,
        }
        n_hits = integer("n", N_HITS, MAX_HITS)
        return cls(query_asked(), _marks("like"), _marks("unlike"), n_hits, options)

    def run(self) -> Answer:
        hits = collection().index.search(
            [source_of(self.query), *self.liked.values()],
            self.n_hits + N_SPARE,
            unlike=list(self.unliked.values()),
            **self.options,
        )
        items = collection().catalog.unchanged(hit.id for hit in hits)
        kept = [hit for hit in hits if hit.id in items]
        found = [(replace(hit, rank=rank), items[hit.id]) for rank, hit in enumerate(kept, 1)]
        has_more = len(kept) > self.n_hits or len(hits) == self.n_hits + N_SPARE
        return Answer(found[: self.n_hits], hits.caveat, has_more, len(hits) - len(kept))

    def as_csv(self, answer: Answer) -> bytes:
        approved = list(self.liked.values())
        rows = collection().index.attributes([item.id for item in approved]) if approved else []
        marked = list(zip(approved, rows, strict=True))
        return hits_as_csv([hit for hit, _ in answer.hits], marked)


def query_asked() -> Item | Upload:
    key = request.args.get("q") or abort(400, "q must be the key of a picture or of an upload.")
    return collection().find(key)


def tag_asked(column: str) -> Tag:
    return collection().index.tag([source_of(query_asked())], column, box=_box_asked())[0]


def _box_asked() -> tuple[float, float, float, float] | None:
    return parse_box(request.args["box"]) if request.args.get("box") else None


def _marks(name: str) -> dict[str, Item]:
    found = {key: collection().catalog.keyed(key) for key in request.args.getlist(name)}
    return {key: item for key, item in found.items() if item}

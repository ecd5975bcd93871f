"""Reads a request's arguments. A page and its JSON endpoint take the same ones."""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from flask import abort, request

from ..index import EmptyIndexError, Item
from ..reports import parse_where
from .collection import collection
from .uploads import Upload, read_upload

PICTURES_A_PAGE, GROUPS_A_PAGE = 120, 20


def integer(name: str, default: int, highest: int) -> int:
    value = request.values.get(name, type=int) if name in request.values else default
    if value is None or not 1 <= value <= highest:
        abort(400, f"{name} must be a whole number from 1 to {highest}.")
    return value


def wants_csv() -> bool:
    if request.values.get("format", "json") not in ("json", "csv"):
        abort(400, "format must be json or csv.")
    return request.values.get("format") == "csv"


def upload_asked() -> Upload:
    file = request.files.get("image")
    if file is None:
        abort(400, "Send the photo as a file, in the form field 'image'.")
    return read_upload(file.filename or "photo", file.read())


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
    n_changed: int = 0  # Those that were left out, since their files are not as they were.


def pictures_asked(ignored: Container[str] = ()) -> Pictures:
    index, lookup, text = collection().index, collection().lookup, request.args.get("find", "")
    where = parse_where(request.args.getlist("where"))
    per = None if "per" in ignored else request.args.get("per") or None
    if (total := collection().status().searchable) and (where or per or text):
        hits = index.select(where, per=per, containing=text)
        total, caveat, page = len(hits), hits.caveat, Page.asked(len(hits), PICTURES_A_PAGE)
        rows = {hit.id: hit.attributes for hit in hits[page.part]}
    else:
        caveat, page = "", Page.asked(total, PICTURES_A_PAGE)
        found = lookup.page(page.part.start, page.length) if total else []
        rows = dict(zip((item.id for item in found), attributes_of(found), strict=True))
    items = [(item, rows[name]) for name, item in lookup.unchanged(rows).items()] if rows else []
    return Pictures(page, total, items, caveat, len(rows) - len(items))


def attributes_of(items: list[Item]) -> list[dict[str, Any]]:
    """The pictures can be shown while their table cannot be read."""
    with suppress(OSError, ValueError, EmptyIndexError):
        return collection().index.attributes([item.id for item in items])
    return [{} for _ in items]

"""A search, as a page or an endpoint is asked for it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from flask import abort, request

from ..index import Hit, Item, Tag
from ..reports import hits_as_csv, parse_box, parse_where
from .arguments import integer, upload_asked
from .collection import collection, source_of
from .uploads import Upload

N_HITS, MAX_HITS = 48, 1000
N_SPARE = 24  # Further hits, which take the place of files that have gone.


class Answer(NamedTuple):
    hits: list[tuple[Hit, Item]]
    caveat: str = ""
    has_more: bool = False
    n_changed: int = 0  # The hits that were left out, since their files are not as they were.
    nothing_fits: bool = False


@dataclass(frozen=True)
class Search:
    query: Item | Upload | None  # With none, it is by words.
    liked: dict[str, Item]  # By the key in the address, which a renamed file no longer has.
    unliked: dict[str, Item]
    n_hits: int
    options: dict[str, Any]  # For `ImageIndex.search`.

    @classmethod
    def asked(cls, ignored: Container[str] = ()) -> Self:
        """The arguments of a POST may be in its form, as well as in its address."""
        arguments = request.values
        if arguments.get("color", "1") not in ("0", "1"):
            abort(400, "color must be 0 or 1.")
        options = {
            "text": arguments.get("text", "").strip() or None,
            "box": _box_asked(),
            "color": arguments.get("color") != "0",
            "where": parse_where(arguments.getlist("where")),
        }
        for name in ("per", "labels"):
            options[name] = None if name in ignored else arguments.get(name) or None
        has_picture = arguments.get("q") or "image" in request.files or "image" in request.form
        query = _query_asked() if has_picture or not options["text"] else None
        return cls(query, _marks("like"), _marks("unlike"), integer("n", N_HITS, MAX_HITS), options)

    @property
    def can_match(self) -> bool:
        """Words cannot, and nor can a store's own image, whose pixels are not kept."""
        return self.query is not None and not isinstance(source_of(self.query), Item)

    def run(self) -> Answer:
        served, n_asked = collection(), self.n_hits + N_SPARE * bool(collection().folder) + 1
        like = [*([source_of(self.query)] if self.query else []), *self.liked.values()]
        if served.folder is None and not served.status().searchable:
            return Answer([])
        unlike = list(self.unliked.values())
        hits = served.turns.run("search", like, n_asked, unlike=unlike, **self.options)
        items = served.lookup.unchanged(hit.id for hit in hits) if hits else {}
        kept = [hit for hit in hits if hit.id in items]
        found = [
            (replace(hit, rank=rank, path=served.path_of(hit.id)), items[hit.id])
            for rank, hit in enumerate(kept[: self.n_hits], 1)
        ]
        has_more = len(kept) > self.n_hits or len(hits) == n_asked
        return Answer(found, hits.caveat, has_more, len(hits) - len(kept), hits.nothing_fits)

    def match_that_is_filtered_out(self, answer: Answer) -> tuple[Hit, Item] | None:
        if not (self.can_match and self.options["where"]) or any(h.match for h, _ in answer.hits):
            return None
        hits = replace(self, n_hits=1, options=self.options | {"where": None}).run().hits
        is_listed = hits and any(hit.id == hits[0][0].id for hit, _ in answer.hits)
        return hits[0] if hits and hits[0][0].match and not is_listed else None

    def named(self) -> list[tuple[Hit, Item]]:
        """Return the pictures that have the words in a name or a value, the very text first."""
        if self.query is not None:
            return []
        where, per, text = (self.options[name] for name in ("where", "per", "text"))
        marked = {item.id for item in [*self.liked.values(), *self.unliked.values()]}
        hits = collection().index.select(where, per=per, containing=text)
        hits[:] = [hit for hit in hits if hit.id not in marked][: self.n_hits]
        items = collection().lookup.unchanged(hit.id for hit in hits) if hits else {}
        return [(hit, items[hit.id]) for hit in hits if hit.id in items]

    def as_csv(self, answer: Answer) -> bytes:
        served = collection()
        approved = [replace(item, path=served.path_of(item.id)) for item in self.liked.values()]
        rows = served.index.attributes([item.id for item in approved]) if approved else []
        return hits_as_csv([hit for hit, _ in answer.hits], list(zip(approved, rows, strict=True)))


def tag_asked(column: str) -> Tag:
    source, box = source_of(_query_asked()), _box_asked()
    return collection().turns.run("tag", [source], column, box=box)[0]


def _query_asked() -> Item | Upload:
    if request.method == "POST" and ("image" in request.files or "q" not in request.values):
        return upload_asked()
    message = "q must be the key of a picture or of an upload, unless text has some words."
    return collection().find(request.values.get("q") or abort(400, message))


def _box_asked() -> tuple[float, float, float, float] | None:
    return parse_box(request.values["box"]) if request.values.get("box") else None


def _marks(name: str) -> dict[str, Item]:
    found = {key: collection().lookup.keyed(key) for key in request.values.getlist(name)}
    return {key: item for key, item in found.items() if item}

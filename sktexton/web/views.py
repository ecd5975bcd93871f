"""The pages. All that a page shows is in its address, so back, reload and bookmarks work."""

import base64
from dataclasses import replace
from typing import Any

from flask import Blueprint, abort, g, render_template, request

from ..index import DuplicateSet, EmptyIndexError, IndexFileError, Item, Member, Status
from ..reports import HEADINGS, NO_MATCH, count, file_fact, hit_fact, member_fact, verdict_of
from .arguments import (
    GROUPS_A_PAGE,
    MAX_HITS,
    PICTURES_A_PAGE,
    Answer,
    Page,
    Pictures,
    Search,
    attributes_of,
    pictures_asked,
    tag_asked,
)
from .cards import Card, with_things
from .collection import collection
from .guard import signed
from .uploads import Upload

views = Blueprint("views", __name__)
SHOWN_OF_A_SET = {"duplicates": 24, "similar": 24, "groups": 8}
FILES_A_PAGE = 200


@views.before_request
def _note_the_update() -> None:
    # Read first: a page that misses the update's end would never be brought up to date.
    g.update = collection().update
    g.is_updating = g.update.is_running


def surroundings() -> dict[str, Any]:
    """Return what every page shows. A page that tells of a damaged index needs it too."""
    if "update" not in g:
        _note_the_update()
    try:
        status = collection().status()
    except IndexFileError:
        status = Status()
    return {"is_updating": g.is_updating, "update": g.update, "status": status, "count": count}


@views.get("/")
def browse() -> str:
    if not collection().status().searchable:
        return _render("waiting.html")
    try:
        found, refusal = pictures_asked(), ""
    except ValueError as error:  # A filter is mistyped. The controls must stay, to fix it.
        found, refusal = Pictures(Page(1, 1, 0), 0, []), str(error)
    cards = [_card(item, attributes=attributes) for item, attributes in found.items]
    has_captions = any(card.attributes.keys() - {"folder"} for card in cards)
    return _render(
        "browse.html",
        found=found,
        cards=cards,
        page=found.page,
        refusal=refusal,
        columns=_columns(),
        has_captions=has_captions,
    )


@views.get("/search")
def search() -> str:
    asked, refusal, tag = Search.asked(), "", None
    try:
        answer = asked.run()
        if column := request.args.get("tag"):
            tag = tag_asked(column)
    except EmptyIndexError:
        return _render("waiting.html")
    except ValueError as error:  # A filter is mistyped. The controls must stay, to fix it.
        answer, refusal = Answer([]), str(error)
    size = asked.query.size or collection().large_picture(asked.query.key).size
    [row] = attributes_of([asked.query]) if isinstance(asked.query, Item) else [{}]
    query, things = with_things(
        _card(asked.query, size=size, attributes=row), [hit for hit, _ in answer.hits]
    )
    cards: dict[str, list[Card]] = {verdict: [] for verdict in HEADINGS}
    for hit, item in answer.hits:
        facts = {"label": str(hit.rank), "match": hit.match, "attributes": hit.attributes}
        card = _card(item, thing=things.get(hit.id, 0), **facts)
        cards[verdict_of(hit)].append(replace(card, fact=hit_fact(hit) or card.fact))
    return _render(
        "search.html",
        search=asked,
        answer=answer,
        refusal=refusal,
        query=query,
        marks={
            kind: [_card(item, key=key) for key, item in marked.items()]
            for kind, marked in [("like", asked.liked), ("unlike", asked.unliked)]
        },
        cards=cards,
        headings=HEADINGS | {"none": NO_MATCH},
        columns=_columns(),
        tag=tag,
        csv="" if refusal else base64.b64encode(asked.as_csv(answer)).decode(),
        more=answer.has_more and asked.n_hits < MAX_HITS and min(2 * asked.n_hits, MAX_HITS),
    )


@views.get("/<any(duplicates, similar, groups):kind>")
def grouping(kind: str) -> str:
    try:
        job, sets = collection().grouping(kind)
    except EmptyIndexError:
        return _render("waiting.html")
    found = _with_singles_together(sets or [])
    page = Page.asked(len(found), GROUPS_A_PAGE)
    return _render(
        "groups.html",
        kind=kind,
        error=job.error if sets is None else None,
        is_working=sets is None and not job.error,
        n_sets=len(found),
        sets=[(each, _cards(kind, each, slice(SHOWN_OF_A_SET[kind]))) for each in found[page.part]],
        singles=found[-1] if sets and len(sets[-1]) == 1 else None,
        n_undone=len(job.result.sets) - len(sets) if sets is not None else 0,
        csv=signed("api.grouping", kind=kind, format="csv"),
        page=page,
    )


@views.get("/<any(duplicates, similar, groups):kind>/<key>")
def group(kind: str, key: str) -> str:
    """Show the whole of the set that holds a picture."""
    sets, path = collection().grouping(kind)[1], getattr(collection().find(key), "path", None)
    if sets is None:
        return grouping(kind)
    found = next((each for each in _with_singles_together(sets) if path in each), None)
    if found is None:
        abort(404, "That picture is no longer in a group.")
    page = Page.asked(len(found), PICTURES_A_PAGE)
    return _render(
        "group.html", kind=kind, found=found, cards=_cards(kind, found, page.part), page=page
    )


@views.get("/files")
def files() -> str:
    report = None if g.is_updating else g.update.result
    rows = []
    if report:
        rows += [("Skipped", each.path, each.reason) for each in report.skipped]
        rows += [("Note", each.path, each.text) for each in report.notes]
    page = Page.asked(len(rows), FILES_A_PAGE)
    return _render("files.html", report=report, rows=rows[page.part], page=page)


def _render(template: str, **values: Any) -> str:
    return render_template(template, **surroundings(), **values)


def _columns() -> dict[str, list[Any]]:
    """Return those that have any value. A table that cannot be read has had its say already."""
    try:
        return {name: values for name, values in collection().index.columns().items() if values}
    except (OSError, ValueError):
        return {}


def _with_singles_together(sets: list[DuplicateSet]) -> list[DuplicateSet]:
    singles = [each.members[0] for each in sets if len(each) == 1]
    larger = [each for each in sets if len(each) > 1]
    return [*larger, DuplicateSet(singles, "")] if singles else larger


def _cards(kind: str, found: DuplicateSet, part: slice) -> list[Card]:
    members: list[Member] = found.members[part]
    if kind != "groups" and part.start:  # Each page compares with the first of the whole set.
        members.insert(0, found.members[0])
    items = collection().catalog.unchanged(member.id for member in members)
    if kind == "groups":
        return list(map(_card, items.values()))
    cards: list[Card] = []
    for member in members:
        if item := items.get(member.id):
            pairs = [(cards[0].key, item.key), (item.key, cards[0].key)] if cards else []
            overlays = [signed("api.differences", key=key, other=other) for key, other in pairs]
            label = "Keep" if found.reason and member is found.members[0] else ""
            cards.append(
                _card(item, label=label, fact=member_fact(found, member), differences=overlays)
            )
    return cards


def _card(picture: Item | Upload, **facts: Any) -> Card:
    if isinstance(picture, Item):
        n_bytes, path = picture.n_bytes, str(picture.path)
    else:
        n_bytes, path = len(picture.contents), ""
    url, fact = signed("api.picture", key=picture.key), file_fact(picture.size, n_bytes)
    return replace(
        Card(picture.id, url, picture.size, fact=fact, key=picture.key, path=path), **facts
    )

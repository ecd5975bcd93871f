"""The pages. All that a page shows is in its address, so back, reload and bookmarks work."""

from dataclasses import replace
from typing import Any

from flask import Blueprint, abort, render_template, url_for

from ..index import Item
from ..reports import HEADINGS, count, file_fact, hit_fact, verdict_of
from .arguments import GROUPS_A_PAGE, MOST_HITS, PICTURES_A_PAGE, Page, Search, pictures_asked
from .cards import Card
from .collection import collection
from .uploads import Upload

views = Blueprint("views", __name__)
SHOWN_OF_A_GROUP = {"duplicates": 24, "groups": 8}
FILES_A_PAGE = 200


@views.context_processor
def _surroundings() -> dict[str, Any]:
    update = collection().update
    # Read first: a page that misses the update's end would never be brought up to date.
    is_updating = update.is_running
    status = collection().status()
    return {"is_updating": is_updating, "update": update, "status": status, "count": count}


@views.get("/")
def browse() -> str:
    is_settled = not collection().update.is_running
    page, items = pictures_asked()
    cards = list(map(_card, items))
    return render_template("browse.html", cards=cards, page=page, is_settled=is_settled)


@views.get("/search")
def search() -> str:
    asked = Search.asked()
    found, caveat = asked.run()
    cards: dict[str, list[Card]] = {verdict: [] for verdict in HEADINGS}
    for hit, item in found:
        card = replace(_card(item), label=str(hit.rank), fact=hit_fact(hit), match=hit.match)
        cards[verdict_of(hit)].append(card)
    size = asked.query.size or collection().large_picture(asked.query.key).size
    url = url_for("api.picture", key=asked.query.key, large=1)
    return render_template(
        "search.html",
        search=asked,
        query=replace(_card(asked.query), url=url, size=size),
        marks={"like": list(map(_card, asked.liked)), "unlike": list(map(_card, asked.unliked))},
        cards=cards,
        headings=HEADINGS,
        caveat=caveat,
        more=min(2 * asked.n_hits, MOST_HITS) if len(found) == asked.n_hits < MOST_HITS else None,
    )


@views.get("/<any(duplicates, groups):command>")
def grouping(command: str) -> str:
    job = collection().grouping(command)
    is_working = job.is_running
    found = _with_singles_together(job.result or [])
    page = Page.asked(len(found), GROUPS_A_PAGE)
    groups = [
        (len(paths), _members(command, paths[: SHOWN_OF_A_GROUP[command]], is_start=True))
        for paths in found[page.part]
    ]
    return render_template(
        "groups.html", command=command, job=job, is_working=is_working, groups=groups, page=page
    )


@views.get("/<any(duplicates, groups):command>/<key>")
def group(command: str, key: str) -> str:
    """Show the whole of the group that holds a picture."""
    job, path = collection().grouping(command), _card(collection().find(key)).path
    if job.is_running or job.error:
        return grouping(command)
    paths = next((paths for paths in _with_singles_together(job.result) if path in paths), None)
    if paths is None:
        abort(404, "That picture is no longer in a group.")
    page = Page.asked(len(paths), PICTURES_A_PAGE)
    cards = _members(command, paths[page.part], is_start=page.number == 1)
    return render_template("group.html", command=command, total=len(paths), cards=cards, page=page)


@views.get("/files")
def files() -> str:
    is_settled, report = not collection().update.is_running, collection().update.result or {}
    rows = [("Skipped", each["path"], each["reason"]) for each in report.get("skipped", [])]
    rows += [("Used", each["path"], each["text"]) for each in report.get("notes", [])]
    page = Page.asked(len(rows), FILES_A_PAGE)
    return render_template("files.html", rows=rows[page.part], page=page, is_settled=is_settled)


def _with_singles_together(groups: list[list[str]]) -> list[list[str]]:
    singles = [paths[0] for paths in groups if len(paths) == 1]
    return [paths for paths in groups if len(paths) > 1] + ([singles] if singles else [])


def _members(command: str, paths: list[str], is_start: bool) -> list[Card]:
    cards = list(map(_card, collection().items_at(paths)))
    if cards and is_start and command == "duplicates":
        cards[0] = replace(cards[0], label="Best")
    return cards


def _card(picture: Item | Upload) -> Card:
    if isinstance(picture, Item):
        n_bytes, path = picture.n_bytes, str(picture.path)
    else:
        n_bytes, path = len(picture.contents), ""
    url, fact = url_for("api.picture", key=picture.key), file_fact(picture.size, n_bytes)
    return Card(picture.id, url, picture.size, fact=fact, key=picture.key, path=path)

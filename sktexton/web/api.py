"""The JSON endpoints, and the pictures. docs/browser.md describes them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request

from ..index import Item
from ..reports import hit_as_json, set_as_json, sets_as_csv, tag_as_json
from .arguments import GROUPS_A_PAGE, Page, Search, pictures_asked, tag_asked, wants_csv
from .collection import collection, source_of
from .thumbnails import FULL_SIDE, difference_overlay, make_thumbnail

api = Blueprint("api", __name__, url_prefix="/api")
LASTING = {"Cache-Control": "private, max-age=31536000, immutable"}  # A key stands for contents.


@api.get("/status")
def status() -> Any:
    job = collection().update
    progress = {"updating": job.is_running, "error": job.error}
    report = job.result and asdict(job.result, dict_factory=_with_paths_as_text)
    return progress | {"report": report} | asdict(collection().status())


@api.post("/update")
def update() -> Any:
    collection().update_again(prune=request.args.get("prune") == "1")
    return status(), 202


@api.get("/pictures")
def pictures() -> Any:
    page, _, items, _ = pictures_asked()
    found = [_as_json(item) | {"attributes": attributes} for item, attributes in items]
    return {"page": page.number, "pages": page.last, "pictures": found}


@api.get("/pictures/<key>")
def picture(key: str) -> Response:
    if "full" in request.args:
        made = make_thumbnail(source_of(collection().find(key)), FULL_SIDE)
    elif "large" in request.args:
        made = collection().large_picture(key)
    else:
        made = collection().thumbnail(key)
    return Response(made.jpeg, headers=LASTING, mimetype="image/jpeg")


@api.get("/differences/<key>/<other>")
def differences(key: str, other: str) -> Response:
    png = difference_overlay(*(source_of(collection().find(each)) for each in (key, other)))
    if png is None:
        abort(409, "These two pictures cannot be lined up.")
    return Response(png, headers=LASTING, mimetype="image/png")


@api.post("/uploads")
def upload() -> Any:
    file = request.files.get("image") or abort(400, "Send the photo as the form field 'image'.")
    kept = collection().uploads.add(file.filename or "photo", file.read())
    return {"key": kept.key, "size": kept.size}, 201


@api.get("/search")
def search() -> Any:
    is_csv, asked = wants_csv(), Search.asked()
    answer = asked.run()
    if is_csv:
        return _download(asked.as_csv(answer), "hits")
    return [_as_json(item) | hit_as_json(hit) for hit, item in answer.hits]


@api.get("/columns")
def columns() -> Any:
    return collection().index.columns()


@api.get("/tag")
def tag() -> Any:
    return tag_as_json(tag_asked(request.args.get("column", "")))


@api.get("/<any(duplicates, similar, groups):kind>")
def grouping(kind: str) -> Any:
    job, sets = collection().grouping(kind)
    if sets is None:
        return abort(409, job.error) if job.error else ({"working": True}, 202)
    if kind != "groups" and wants_csv():
        return _download(sets_as_csv(sets), kind)
    page, named = Page.asked(len(sets), GROUPS_A_PAGE), collection().catalog.named
    found = [named(member.id for member in each.members).values() for each in sets[page.part]]
    facts = {} if kind == "groups" else {"sets": list(map(set_as_json, sets[page.part]))}
    groups = [list(map(_as_json, items)) for items in found]
    return {"page": page.number, "pages": page.last, "groups": groups} | facts


def _download(table: bytes, name: str) -> Response:
    saved = {"Content-Disposition": f"attachment; filename={name}.csv"}
    return Response(table, headers=saved, mimetype="text/csv")


def _as_json(item: Item) -> dict[str, Any]:
    return asdict(item, dict_factory=_with_paths_as_text)


def _with_paths_as_text(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: str(value) if isinstance(value, Path) else value for name, value in fields}

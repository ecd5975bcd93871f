"""The JSON endpoints, and the pictures. docs/browser.md describes them."""

from dataclasses import asdict
from typing import Any

from flask import Blueprint, Response, abort, request

from ..index import Item
from ..reports import hit_as_json, hits_as_csv
from .arguments import GROUPS_A_PAGE, Page, Search, pictures_asked
from .collection import collection

api = Blueprint("api", __name__, url_prefix="/api")


@api.get("/status")
def status() -> Any:
    job = collection().update
    progress = {"updating": job.is_running, "error": job.error, "report": job.result}
    return progress | asdict(collection().status())


@api.post("/update")
def update() -> Any:
    collection().update_again(prune=request.args.get("prune") == "1")
    return status(), 202


@api.get("/pictures")
def pictures() -> Any:
    page, items = pictures_asked()
    return {"page": page.number, "pages": page.last, "pictures": list(map(_as_json, items))}


@api.get("/pictures/<key>")
def picture(key: str) -> Response:
    make = collection().large_picture if "large" in request.args else collection().thumbnail
    lasting = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(make(key).jpeg, headers=lasting, mimetype="image/jpeg")


@api.post("/uploads")
def upload() -> Any:
    file = request.files.get("image") or abort(400, "Send the photo as the form field 'image'.")
    kept = collection().uploads.add(file.filename or "photo", file.read())
    return {"key": kept.key, "size": kept.size}, 201


@api.get("/search")
def search() -> Any:
    if request.args.get("format", "json") not in ("json", "csv"):
        abort(400, "format must be json or csv.")
    found = Search.asked().run()[0]
    if request.args.get("format") == "csv":
        saved = {"Content-Disposition": "attachment; filename=hits.csv"}
        return Response(hits_as_csv([hit for hit, _ in found]), headers=saved, mimetype="text/csv")
    return [_as_json(item) | hit_as_json(hit) for hit, item in found]


@api.get("/<any(duplicates, groups):command>")
def grouping(command: str) -> Any:
    job = collection().grouping(command)
    if job.is_running:
        return {"working": True}, 202
    if job.error:
        abort(409, job.error)
    page = Page.asked(len(job.result), GROUPS_A_PAGE)
    found = [list(map(_as_json, collection().items_at(paths))) for paths in job.result[page.part]]
    return {"page": page.number, "pages": page.last, "groups": found}


def _as_json(item: Item) -> dict[str, Any]:
    return vars(item) | {"path": str(item.path)}

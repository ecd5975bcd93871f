"""Puts the WSGI application together."""

import hmac
import mimetypes
import tempfile
import warnings
from pathlib import Path
from typing import Any

from flask import Flask, render_template, request
from werkzeug.exceptions import HTTPException

from ..index import EmptyIndexError, ImageIndex, IndexFileError, PartialIndexWarning
from ..reports import WORTH_TELLING, count, error_text, set_title
from . import guard
from .address import Address, check_token
from .api import api
from .cards import TEMPLATE_OPTIONS
from .collection import Collection, collection
from .uploads import MAX_UPLOAD_BYTES, UploadsOnDisk
from .views import surroundings, views

MAX_REQUEST_BYTES = MAX_UPLOAD_BYTES + 100_000  # With the rest of its form.


def create_app(
    index: ImageIndex, *, token: str, writable: bool = False, url: str | None = None
) -> Flask:
    """Make the page and the JSON endpoints of an index, for any WSGI server.

    It starts no thread and keeps no file open, so a server may fork its workers from it. A folder
    is updated only on request. No reply holds an absolute path.

    Parameters
    ----------
    index : ImageIndex
        A folder's, or a store.
    token : str
        The secret that each request must have, of 16 characters or more.
    writable : bool, default=False
        Whether a store takes ``PUT`` and ``DELETE``.
    url : str, default=None
        Where browsers reach it, such as ``"https://example.org/search"``. Without that, it answers
        only as localhost or by an IP address.

    Returns
    -------
    app : Flask

    Examples
    --------
    >>> from sktexton import ImageIndex
    >>> from sktexton.web import create_app
    >>> app = create_app(ImageIndex(None, "products.db"), token="a-long-and-random-secret")
    >>> app.test_client().get("/api/status").status_code
    403
    """
    check_token(token)
    served = Collection(index, is_shared=True, writable=writable)
    name = hmac.digest(token.encode(), bytes(index.index_file.absolute()), "sha256").hex()[:24]
    served.uploads = UploadsOnDisk(Path(tempfile.gettempdir(), f"sktexton-{name}"))
    return build_app(served, token, Address("0.0.0.0", url))


def build_app(served: Collection, token: str, address: Address) -> Flask:
    warnings.simplefilter("ignore", PartialIndexWarning)  # The page says so.
    # Windows may have other types for these, and a browser then refuses them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("image/svg+xml", ".svg")
    app = Flask(__package__)
    app.url_map.merge_slashes = False  # An id may be a URL.
    app.jinja_options = TEMPLATE_OPTIONS
    app.jinja_env.filters["told"] = served.told
    app.jinja_env.globals |= {
        "served": served,
        "max_upload": MAX_UPLOAD_BYTES,
        "worth_telling": WORTH_TELLING,
        "count": count,
        "set_title": set_title,
    }
    app.extensions["sktexton"] = served
    app.config |= {"TOKEN": token, "ADDRESS": address, "MAX_CONTENT_LENGTH": MAX_REQUEST_BYTES}
    app.before_request(guard.admit)
    app.after_request(guard.harden)
    app.register_blueprint(views)
    app.register_blueprint(api)
    for error in (HTTPException, ImportError, IndexFileError, OSError, ValueError):
        app.register_error_handler(error, _explain)
    if address.prefix:
        app.wsgi_app = _under(address.prefix, app.wsgi_app)  # type: ignore[method-assign]
    return app


def _under(prefix: str, application: Any) -> Any:
    """The proxy passes each path on whole, with the prefix. A program here may leave that out."""

    def mounted(environ: dict[str, Any], start_response: Any) -> Any:
        path = environ.get("PATH_INFO", "")
        if not environ.get("SCRIPT_NAME") and f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix) or "/"
        return application(environ | {"SCRIPT_NAME": prefix, "PATH_INFO": path}, start_response)

    return mounted


def _explain(error: Exception) -> Any:
    headers = []
    if isinstance(error, HTTPException):
        message, code = error.description, error.code
        headers = [each for each in error.get_headers() if each[0] != "Content-Type"]
    elif isinstance(error, EmptyIndexError):
        is_gone, code = collection().is_gone, 409
        message = "The folder is no longer there." if is_gone else "No picture can be searched yet."
    elif isinstance(error, OSError) and error.filename:
        cause = f"Cannot read {error.filename}: {error.strerror}"
        message, code = f"{cause}. Look for changes, under Files.", 404
    else:
        message, code = error_text(error), 400 if isinstance(error, ValueError) else 409
    message = collection().told(message)
    if request.path.startswith("/api/"):
        return {"error": message}, code, headers
    if code == 403:  # One who is refused learns nothing, not even the folder's name.
        return render_template("refusal.html", message=message), code
    return render_template("error.html", message=message, **surroundings()), code, headers

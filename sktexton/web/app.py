"""Puts the WSGI application together, and runs it for the command."""

import hmac
import logging
import mimetypes
import secrets
import socket
import tempfile
import threading
import warnings
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import waitress
from flask import Flask, render_template, request
from joblib import cpu_count
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import ClosingIterator

from ..index import EmptyIndexError, ImageIndex, IndexFileError, PartialIndexWarning
from ..pipelines import WITHOUT_DOWNLOAD
from ..reports import MIN_SHOWN_CONFIDENCE, count, error_text, set_title
from .access import Address, admit, check_token, harden
from .api import api
from .collection import MAX_UPLOAD_BYTES, Collection, UploadsOnDisk, collection, status_of
from .page import TEMPLATE_OPTIONS
from .views import template_context, views
from .workers import ThreadJob

MAX_REQUEST_BYTES = MAX_UPLOAD_BYTES + 100_000  # With the rest of its form.

N_SPARE_THREADS = 8  # For a browser's six thumbnails at once, and to refuse when the queue is full.
MAX_PROCESSES = 3  # Each has the index in memory.
MAX_CONNECTIONS = 400  # Waitress watches them with select, which on Windows takes 512.


def create_app(
    index: ImageIndex, *, token: str, writable: bool = False, url: str | None = None
) -> Flask:
    """Make the page and the JSON endpoints of an index, for any WSGI server.

    Making it starts no thread and keeps no file open, so a server may fork its workers from it.
    It never starts a process: updates, duplicates and groups run on threads. A folder is updated
    only on request. No reply holds an absolute path.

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

    See Also
    --------
    sktexton.ImageIndex : The index that it serves.

    Examples
    --------
    >>> from sktexton import ImageIndex
    >>> from sktexton.web import create_app
    >>> app = create_app(ImageIndex(None, "products.db"), token="a-long-and-random-secret")
    >>> app.test_client().get("/api/status").status_code
    403
    """
    check_token(token)
    name = hmac.digest(token.encode(), bytes(index.index_file.absolute()), "sha256").hex()[:24]
    uploads = UploadsOnDisk(Path(tempfile.gettempdir(), f"sktexton-{name}"))
    served = Collection(index, is_shared=True, writable=writable, uploads=uploads, job=ThreadJob)
    return build_app(served, token, Address("0.0.0.0", url))


def build_app(served: Collection, token: str, address: Address, ticket: str | None = None) -> Flask:
    """The ``ticket`` can be traded once for the token."""
    warnings.simplefilter("ignore", PartialIndexWarning)  # The page says so.
    # Windows may have other types for these, and a browser then refuses them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("image/svg+xml", ".svg")
    app = Flask(__package__)
    app.url_map.merge_slashes = False  # An id may be a URL.
    app.jinja_options = TEMPLATE_OPTIONS
    app.jinja_env.filters |= {"redact_paths": served.redact_paths, "message": served.message}
    app.jinja_env.globals |= {
        "served": served,
        "max_upload": MAX_UPLOAD_BYTES,
        "min_shown_confidence": MIN_SHOWN_CONFIDENCE,
        "count": count,
        "set_title": set_title,
    }
    app.extensions["sktexton"] = served
    app.config |= {"TOKEN": token, "TICKET": ticket, "ADDRESS": address}
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.before_request(admit)
    app.after_request(harden)
    app.register_blueprint(views)
    app.register_blueprint(api)
    for error in (HTTPException, ImportError, IndexFileError, OSError, ValueError):
        app.register_error_handler(error, _explain)
    application = _never_empty(_connected(served.index, app.wsgi_app))
    if address.prefix:
        application = _under(address.prefix, application)
    app.wsgi_app = application  # type: ignore[method-assign]
    return app


def _connected(index: ImageIndex, application: Any) -> Any:
    """Let all that one request reads from the index share a connection."""

    def answer(environ: dict[str, Any], start_response: Any) -> Any:
        with index.connected():
            return application(environ, start_response)

    return answer


def _never_empty(application: Any) -> Any:
    """Hypercorn sends the status with the first chunk, and a 304 or the reply to HEAD has none."""

    def answer(environ: dict[str, Any], start_response: Any) -> Any:
        body = application(environ, start_response)
        return ClosingIterator(chain(body, [b""]), getattr(body, "close", None))

    return answer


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
    message = collection().message(message)
    if request.path.startswith("/api/"):
        return {"error": message}, code, headers
    if code == 403:  # One who is refused learns nothing, not even the folder's name.
        return render_template("refusal.html", message=message), code
    return render_template("error.html", message=message, **template_context()), code, headers


def serve(
    index: ImageIndex,
    address: Address,
    port: int,
    token: str | None,
    writable: bool,
    open_browser: bool,
    announce: Callable[[str], None],
) -> None:
    """Serve an index, after passing the link to ``announce``. Port 0 is any free one."""
    check_token(token := secrets.token_urlsafe(24) if token is None else token)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with (
        suppress(KeyboardInterrupt),
        _listen(address.host, port) as listener,
        closing(_collection_for(index, address, writable)) as served,
    ):
        # On a shared address, a ticket could be used from another machine.
        ticket = secrets.token_urlsafe(24) if open_browser and address.is_private else None
        app = build_app(served, token, address, ticket)
        if served.folder:
            served.start_update()
        else:
            threading.Thread(target=served.warm_up, daemon=True).start()
        server = waitress.create_server(
            app,
            sockets=[listener],
            threads=served.pool.capacity + N_SPARE_THREADS,
            connection_limit=MAX_CONNECTIONS,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        base = address.public_url or _own_url(address, listener)
        announce(f"{base}/?token={quote(token, safe='')}")
        if ticket:
            door = f"{base}/?ticket={ticket}"
            threading.Thread(target=webbrowser.open, args=[door], daemon=True).start()
        server.run()


def _collection_for(index: ImageIndex, address: Address, writable: bool) -> Collection:
    """One person's clicks need no second process, and a network would be loaded in each."""
    is_shared, n_processes = not address.is_private, 0
    if (is_shared or index.folder is None) and status_of(index).method in (None, *WITHOUT_DOWNLOAD):
        n_processes = min(cpu_count() - 1, MAX_PROCESSES)
    n_threads = 1 if n_processes else None
    return Collection(
        index, is_shared=is_shared, writable=writable, n_threads=n_threads, n_processes=n_processes
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0].lower()
        raise OSError(
            f"Cannot use port {port} of {host} ({cause}). Choose another with --port or --host"
        ) from None


def _own_url(address: Address, listener: socket.socket) -> str:
    host = address.host
    if address.is_everywhere:
        host = "localhost"
        # This sends nothing. It asks which address leads out, with one that is kept for examples.
        outside = "2001:db8::1" if listener.family == socket.AF_INET6 else "192.0.2.1"
        with suppress(OSError), socket.socket(listener.family, socket.SOCK_DGRAM) as probe:
            probe.connect((outside, 9))
            host = probe.getsockname()[0]
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

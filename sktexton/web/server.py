"""Puts the app together, and runs it on the loopback address until it is interrupted."""

import logging
import mimetypes
import os
import secrets
import socket
import threading
import warnings
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import waitress
from flask import Flask, render_template, request
from werkzeug.exceptions import HTTPException

from ..index import EmptyIndexError, IndexFileError, PartialIndexWarning
from ..reports import error_text, set_title
from . import guard
from .api import api
from .cards import TEMPLATE_OPTIONS
from .collection import Collection
from .uploads import MAX_UPLOAD_BYTES
from .views import surroundings, views

N_THREADS = 8  # A browser asks for six thumbnails at once, and a search must not wait for them.
FORM_BYTES = 10_000  # Around an upload.


def serve(
    folder: Path,
    index_file: Path | None,
    port: int,
    open_browser: bool,
    announce: Callable[[str], None],
    **table: Any,
) -> None:
    """Serve a folder, after passing the link to ``announce``. Port 0 is any free one."""
    try:
        listener = socket.create_server((guard.HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise OSError(f"Cannot use port {port} ({cause}). Choose another with --port") from None
    warnings.simplefilter("ignore", PartialIndexWarning)  # The page says so.
    os.environ["PYTHONSAFEPATH"] = "1"  # A job's Python must import nothing from among the photos.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with (
        suppress(KeyboardInterrupt),
        listener,
        closing(Collection(folder, index_file, **table)) as collection,
    ):
        app = create_app(collection, token := secrets.token_urlsafe(24))
        server = waitress.create_server(
            app,
            sockets=[listener],
            threads=N_THREADS,
            max_request_body_size=MAX_UPLOAD_BYTES + FORM_BYTES,
        )
        base = f"http://{guard.HOST}:{listener.getsockname()[1]}"
        announce(f"{base}/?token={token}")
        if open_browser:
            ticket = app.config["TICKET"] = secrets.token_urlsafe(24)
            door = f"{base}/?ticket={ticket}"
            threading.Thread(target=webbrowser.open, args=[door], daemon=True).start()
        server.run()


def create_app(collection: Collection, token: str) -> Flask:
    # Windows may have other types for these, and a browser then refuses them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("image/svg+xml", ".svg")
    app = Flask(__package__)
    app.jinja_options = TEMPLATE_OPTIONS
    app.jinja_env.globals |= {
        "folder": collection.folder,
        "max_upload": MAX_UPLOAD_BYTES,
        "set_title": set_title,
    }
    app.extensions["sktexton"], app.config["TOKEN"] = collection, token
    app.before_request(guard.admit)
    app.after_request(guard.harden)
    app.register_blueprint(views)
    app.register_blueprint(api)
    for error in (HTTPException, ImportError, IndexFileError, OSError, ValueError):
        app.register_error_handler(error, _explain)
    return app


def _explain(error: Exception) -> Any:
    if isinstance(error, HTTPException):
        message, code = error.description, error.code
    elif isinstance(error, EmptyIndexError):
        message, code = "No picture can be searched yet. Files tells if any are on the way.", 409
    elif isinstance(error, OSError) and error.filename:
        cause = f"Cannot read {error.filename}: {error.strerror}"
        message, code = f"{cause}. Look for changes, under Files.", 404
    else:
        message, code = error_text(error), 400 if isinstance(error, ValueError) else 409
    if request.path.startswith("/api/"):
        return {"error": message}, code
    if code == 403:  # One who is refused learns nothing, not even the folder's name.
        return render_template("refusal.html", message=message), code
    return render_template("error.html", message=message, **surroundings()), code

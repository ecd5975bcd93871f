"""Runs the application until it is interrupted."""

import logging
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import quote

import waitress
from joblib import cpu_count

from ..index import ImageIndex
from ..pipelines import WITHOUT_DOWNLOAD
from .address import Address, check_token
from .app import MAX_REQUEST_BYTES, build_app
from .collection import Collection
from .turns import Turns

N_SPARE_THREADS = 8  # For a browser's six thumbnails at once, and to refuse when the queue is full.
MAX_PROCESSES = 3  # Each has the index in memory.
MAX_CONNECTIONS = 400  # Waitress watches them with select, which on Windows takes 512.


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
    os.environ["PYTHONSAFEPATH"] = "1"  # A job's Python must import nothing from among the photos.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with (
        suppress(KeyboardInterrupt),
        _listen(address.host, port) as listener,
        closing(Collection(index, not address.is_private, writable)) as served,
    ):
        # One person's clicks need no second process, and a network would be loaded in each.
        is_for_many = served.is_shared or served.folder is None
        if is_for_many and served.status().method in (None, *WITHOUT_DOWNLOAD):
            served.turns = Turns(served.index, 1, min(cpu_count() - 1, MAX_PROCESSES))
        app = build_app(served, token, address)
        if served.folder:
            served.start_update()
        else:
            threading.Thread(target=served.warm_up, daemon=True).start()
        server = waitress.create_server(
            app,
            sockets=[listener],
            threads=served.turns.capacity + N_SPARE_THREADS,
            connection_limit=MAX_CONNECTIONS,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
        base = (address.url or _own_url(address, listener)).rstrip("/")
        announce(f"{base}/?token={quote(token, safe='')}")
        if open_browser and address.is_private:  # A ticket could be used from another machine.
            ticket = app.config["TICKET"] = secrets.token_urlsafe(24)
            door = f"{base}/?ticket={ticket}"
            threading.Thread(target=webbrowser.open, args=[door], daemon=True).start()
        server.run()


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

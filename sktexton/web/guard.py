"""Keeps out other machines, this one's other accounts, and the other sites in the user's browser.

There is no cookie, since a browser sends one to every port of a host. The page's script keeps the
token in storage that is this port's alone, and sends it in a header. An image cannot send a header,
so its address has a signature that is good for it alone.
"""

import hmac
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Response, abort, current_app, redirect, request, url_for

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admit() -> Any:
    """Refuse a request, or trade the ticket in it for the token, or let it through."""
    address, token = current_app.config["ADDRESS"], current_app.config["TOKEN"]
    if not address.has_host(request.host):
        abort(403, "This server does not answer by that name. Behind a proxy, give it its URL.")
    if request.origin is not None and not address.has_origin(request.origin, request.host):
        abort(403, "This server answers only its own pages. Behind a proxy, give it its URL.")
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    arguments, bearer = request.args, credentials.strip() if scheme.lower() == "bearer" else None
    if request.endpoint == "static" or _is_same(arguments.get("token") or bearer, token):
        return None
    if request.method == "GET" and _is_same(arguments.get("sign"), _signature(request.path)):
        return None
    if _takes_ticket():
        return redirect(url_for("views.browse", token=token))
    abort(403, "Open the link that sktexton printed when it started. It holds the token.")


def signed(endpoint: str, **values: Any) -> str:
    """Return an address that needs no token."""
    path = url_for(endpoint, **values).partition("?")[0].removeprefix(request.script_root)
    return url_for(endpoint, **values, sign=_signature(path))


def harden(response: Response) -> Response:
    response.headers.update(HEADERS)
    # Going back must not show a page that was fetched with the token, or a refusal, in its stead.
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _signature(path: str) -> str:
    return hmac.digest(current_app.config["TOKEN"].encode(), path.encode(), "sha256")[:16].hex()


def _is_same(offered: str | None, secret: str | None) -> bool:
    return bool(offered and secret and hmac.compare_digest(offered.encode(), secret.encode()))


def _takes_ticket() -> bool:
    """The browser is opened with a ticket, as other accounts can read its command line."""
    if not _is_same(request.args.get("ticket"), current_app.config.get("TICKET")):
        return False
    return not _is_from_another_account() and bool(current_app.config.pop("TICKET", None))


def _is_from_another_account() -> bool:
    """Ask Linux who holds the other end. Elsewhere, a browser's link is on no such command line."""
    port = int(request.environ.get("REMOTE_PORT", 0))
    for name in ("tcp", "tcp6"):
        with suppress(OSError):
            ours = Path("/proc/self").stat().st_uid
            for line in Path("/proc/net", name).read_text().splitlines()[1:]:
                _, address, _, _, _, _, _, owner, *_ = line.split()
                # Root relays the browser of a Windows host.
                if address.endswith(f":{port:04X}") and int(owner) not in (ours, 0):
                    return True
    return False

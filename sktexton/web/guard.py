"""Keeps out the machine's other accounts, and the other sites in the user's browser."""

import hmac
from typing import Any
from urllib.parse import urlencode

from flask import Response, abort, current_app, redirect, request

HOST = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    # A page on another port of this machine counts as the same site, and gets the cookie sent.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admit() -> Any:
    """Refuse a request, or trade the token in a link for a cookie, or let it through."""
    # Any port will do, as through a tunnel. A stranger's name that leads here will not.
    name, _, port = request.host.lower().partition(":")
    if name not in (HOST, "localhost"):
        abort(403, f"This server answers only as {HOST} or localhost.")
    if request.origin not in (None, f"http://{request.host}"):
        abort(403, "This server answers only its own pages.")
    if request.endpoint == "static":
        return None
    cookie = f"sktexton-{port}"
    bearer = request.authorization and request.authorization.token
    offered = request.args.get("token") or bearer or request.cookies.get(cookie, "")
    if not hmac.compare_digest(offered.encode(), current_app.config["TOKEN"].encode()):
        abort(403, "Open the link that `sktexton serve` printed. Each run has a new token.")
    if "token" in request.args and request.blueprint == "views":
        rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = redirect(request.base_url + (rest and f"?{rest}"))
        response.set_cookie(cookie, offered, httponly=True, samesite="Lax")
        return response
    return None


def harden(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "private, no-cache")
    return response

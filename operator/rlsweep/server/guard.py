"""Keeps other users of this machine, and other sites in the same browser, away from the UI."""

import secrets
from urllib.parse import urlsplit

from flask import Flask, Response, redirect, request
from werkzeug import Response as AnyResponse

_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    # The URL holds the token. With no-referrer, a browser would also hide its Origin from us.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: Flask) -> None:
        # Not a cookie, which a browser would send to every other port of this machine.
        self.token = secrets.token_urlsafe(24)
        # For the browser's command line, which other users can read. It is exchanged for the token, once.
        self.ticket = secrets.token_urlsafe(24)
        self._unused = [self.ticket]
        app.before_request(self._check)
        app.after_request(self._add_headers)

    def _check(self) -> AnyResponse | None:
        # Any port, since an SSH tunnel may change it.
        if urlsplit(f"//{request.host}").hostname not in ("127.0.0.1", "localhost", "::1"):
            return _refusal("rlsweep ui answers only under the names 127.0.0.1 and localhost.")
        if request.origin not in (None, f"http://{request.host}"):
            return _refusal("rlsweep ui answers only its own pages.")
        if self._unused and _same(request.args.get("ticket", ""), self.ticket):
            self._unused.clear()
            return redirect(f"/?token={self.token}")
        if not _same(request.args.get("token", ""), self.token):
            return _refusal(
                "This URL lacks the token of the rlsweep ui that is running now. "
                "Open the URL that it printed in its terminal."
            )
        return None

    def _add_headers(self, response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _refusal(text: str) -> Response:
    return Response(text, 403, mimetype="text/plain")

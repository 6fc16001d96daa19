"""`rlsweep.ui`, which serves the live UI on loopback."""

import contextlib
import logging
import socket
import threading
import webbrowser
from pathlib import Path
from typing import Any, Self

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from rlsweep.api.loading import BadInput
from rlsweep.client.kube_api import KubeApi
from rlsweep.server.background import Kept
from rlsweep.server.guard import Guard
from rlsweep.server.routes import add_api, add_page
from rlsweep.server.sources import ClusterSource, FolderSource, Source

_HOST = "127.0.0.1"
_THREADS = 24
_REQUEST_BYTES = 1024 * 1024


class UI:
    """A running server. `url` opens it, and holds the token."""

    def __init__(self, source: Source, port: int) -> None:
        try:
            listener = socket.create_server((_HOST, port))
        except (OSError, OverflowError) as error:
            raise BadInput(f"cannot listen on port {port} ({error}); choose another, or 0 for any") from None
        app, kept = Flask(__name__, static_folder=None), Kept()
        guard, address = Guard(app), f"http://{_HOST}:{listener.getsockname()[1]}/"
        add_page(app, guard.token)
        add_api(app, source, kept)
        self.url, self._first_url = f"{address}?token={guard.token}", f"{address}?ticket={guard.ticket}"
        # It would warn whenever a page asks for several things at once.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        self._server = create_server(
            app, self._sockets, sockets=[listener], threads=_THREADS, max_request_body_size=_REQUEST_BYTES
        )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(kept,), daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<UI {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Block until it is closed, or until Ctrl-C."""
        self._closing.wait()

    def close(self) -> None:
        """Stop serving. The sweeps go on."""
        self._closing.set()
        self._thread.join()

    def _open_browser(self) -> None:
        # With some browsers, this returns only when the browser exits.
        threading.Thread(target=webbrowser.open, args=(self._first_url,), daemon=True).start()

    def _serve(self, kept: Kept) -> None:
        with kept.tended(), contextlib.ExitStack() as stack:
            stack.callback(wasyncore.close_all, self._sockets)
            stack.callback(self._server.task_dispatcher.shutdown, timeout=2)
            while not self._closing.is_set():
                wasyncore.loop(0.2, use_poll=True, map=self._sockets, count=1)


def ui(
    *,
    dir: str | Path | None = None,
    port: int = 0,
    browser: bool = True,
    namespace: str | None = None,
    all_namespaces: bool = False,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    reader_image: str | None = None,
) -> UI:
    """Serve the live UI in the background: for the runs in `dir` if given, else for the cluster.

    The port 0 means any free one. With `browser`, the UI is opened there.
    """
    if dir is not None:
        source: Source = FolderSource(Path(dir))
    else:
        source = ClusterSource(KubeApi(namespace, context, kubeconfig), all_namespaces, reader_image)
    served = UI(source, port)
    if browser:
        served._open_browser()
    return served

"""Builds the HTML page: with everything in it for the report, or with links to its server for the live UI."""

import base64
import html
import json
from collections.abc import Mapping
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.web.importance import importance
from rlsweep.web.page_data import overview, trial_row

ASSETS = Path(__file__).with_name("assets")
_REPORT_POLICY = "default-src 'none'; script-src 'unsafe-inline' data:"
_LIVE_POLICY = "default-src 'none'; script-src 'self' 'nonce-{nonce}'; connect-src 'self'"
_SHARED_POLICY = "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"


def scripts() -> dict[str, Path]:
    """The page's JavaScript modules, by the names under which they import each other."""
    own = {file.relative_to(ASSETS).with_suffix("").as_posix(): file for file in ASSETS.rglob("*.js")}
    return own | {
        "plotly": _shipped_by("plotly", "package_data/plotly.min.js"),
        "datatables": _shipped_by("itables", "html/dt_bundle.js"),
    }


def report_page(sweep: Sweep, trials: list[Trial], now: datetime, abandoned: bool = False) -> str:
    """`abandoned` says that the sweep is unfinished, and that nothing has run it since `now`."""
    data = {
        "now": now.timestamp(),
        "sweep": overview(sweep, trials, now) | {"abandoned": abandoned},
        "trials": [trial_row(sweep.spec, trial, now) for trial in trials],
        "importance": importance(sweep.spec, trials),
    }
    files = {name: file for name, file in scripts().items() if not name.startswith("live/")}
    plotly = files.pop("plotly").read_text("utf-8")
    urls = {
        name: f"data:text/javascript;base64,{base64.b64encode(file.read_bytes()).decode()}"
        for name, file in files.items()
    }
    extra = f'<script type="application/json" id="data">{_json(data)}</script>\n<script>{plotly}</script>'
    return _page(f"{sweep.metadata.name} · rlsweep", _REPORT_POLICY, "", urls, extra, "report")


def live_page(urls: Mapping[str, str], nonce: str) -> str:
    """`urls` says where the server has each of the `scripts`."""
    first = (url for name, url in urls.items() if name != "report")
    extra = "\n".join(f'<link rel="modulepreload" href="{html.escape(url)}">' for url in first)
    return _page("rlsweep", _LIVE_POLICY.format(nonce=nonce), nonce, urls, extra, "live/main")


def _page(title: str, policy: str, nonce: str, urls: Mapping[str, str], extra: str, main: str) -> str:
    return Template((ASSETS / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        policy=f"{policy}; {_SHARED_POLICY}",
        nonce=nonce,
        style=(ASSETS / "style.css").read_text("utf-8"),
        imports=_json({"imports": urls}),
        extra=extra,
        main=main,
    )


def _json(value: Any) -> str:
    # Escaping < keeps a user's text from closing the script element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _shipped_by(package: str, path: str) -> Path:
    """Importing these packages would take a second, and only their JavaScript is needed."""
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is not installed"
    return Path(spec.origin).parent / path

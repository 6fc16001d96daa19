"""The UI's URLs. A page asks for changes a few times a second, and each answer comes from memory."""

import contextlib
import secrets
from typing import Any, TypeVar

import pydantic_core
from flask import Flask, Response, abort, request, send_file
from pydantic import Field, ValidationError

from rlsweep.api.base import Input
from rlsweep.api.loading import BadInput
from rlsweep.client.backends.base import Snapshot
from rlsweep.client.handle import SweepHandle
from rlsweep.server import actions
from rlsweep.server.background import Follower, Job, Kept
from rlsweep.server.comparisons import Compared, comparison_data
from rlsweep.server.curve_feed import MOST_TRIALS, CurveFeed
from rlsweep.server.downloads import Download, checkpoints_of
from rlsweep.server.log_feed import LogFeed
from rlsweep.server.sources import Source
from rlsweep.server.sweep_feed import PATIENCE_SECONDS, SweepFeed, problem_of
from rlsweep.web import page
from rlsweep.web.page_data import Data, summary

_Body = TypeVar("_Body", bound=Input)


class _Curves(Input):
    trials: list[int] = Field(max_length=MOST_TRIALS)
    x: str
    y: str


def add_page(app: Flask, token: str) -> None:
    scripts = page.scripts()

    @app.get("/")
    def index() -> str:
        urls = {name: f"/scripts/{name}.js?token={token}" for name in scripts}
        return page.live_page(urls, secrets.token_urlsafe())

    @app.get("/scripts/<path:name>.js")
    def script(name: str) -> Response:
        content = (scripts.get(name) or abort(404)).read_bytes()
        # With this hint, Chrome compiles Plotly on another thread, so it blocks the page less.
        hint = b"//# allFunctionsCalledOnLoad\n" * (name == "plotly")
        return Response(
            hint + content, mimetype="text/javascript", headers={"Cache-Control": "max-age=86400"}
        )


def add_api(app: Flask, source: Source, kept: Kept) -> None:
    def feed(sweep_id: str = "") -> SweepFeed:
        sweep_id = sweep_id or request.args["sweep"]
        return kept.get(("sweep", sweep_id), lambda: SweepFeed(source, sweep_id))

    def listing() -> Data:
        follower = kept.get("sweeps", lambda: Follower(source.listings))
        found = follower.wait(PATIENCE_SECONDS)
        rows = None if found is None else [_listed(*entry) for entry in found.items()]
        # While the browser starts or the user reads the list, the sweep that they most likely want is read.
        if readable := [row for row in rows or () if "phase" in row]:
            with contextlib.suppress(BadInput):
                feed(max(readable, key=lambda row: (row["phase"] == "Running", row["created"] or 0))["id"])
        return {"sweeps": rows, "firstStep": source.first_step, "problem": problem_of(follower)}

    Job(lambda _: listing())

    def trial_index() -> int:
        return request.args.get("trial", -1, type=int)

    def download() -> Download:
        sweep, path = feed(), request.args["path"]
        found = sweep.trial(trial_index())
        key = ("download", sweep.id, found.name, path, request.args["id"])
        return kept.get(key, lambda: Download(sweep, found, path))

    @app.errorhandler(BadInput)
    def refuse(error: BadInput) -> tuple[Response, int]:
        return _json({"refusal": str(error)}), 400

    @app.get("/api/place")
    def place() -> Response:
        return _json({"place": source.place})

    @app.get("/api/sweeps")
    def sweeps() -> Response:
        return _json(listing())

    @app.get("/api/sweep")
    def sweep() -> Response:
        return _json(feed().changes(request.args.get("since", "")))

    @app.get("/api/importance")
    def importance() -> Response:
        return _json(feed().importance())

    @app.post("/api/curves")
    def curves() -> Response:
        sweep, asked = feed(), _body(_Curves)
        curves = kept.get(("curves", sweep), lambda: CurveFeed(sweep.backend))
        return _json(curves.lines(sweep.state, set(asked.trials), asked.x, asked.y))

    @app.get("/api/trial")
    def trial() -> Response:
        found = feed().trial(trial_index())
        return _json({"metrics": found.status.metrics, "checkpoints": list(checkpoints_of(found).items())})

    @app.get("/api/log")
    def log() -> Response:
        sweep, index, raw = feed(), trial_index(), bool(request.args.get("raw"))
        lines = kept.get(("log", sweep, sweep.trial(index).name, raw), lambda: LogFeed(sweep, index, raw))
        return _json(lines.changes(request.args.get("since", "")))

    @app.post("/api/checkpoint")
    def prepare_checkpoint() -> Response:
        (job := download().job).wait(1)
        return _json(job.status())

    @app.get("/api/checkpoint")
    def checkpoint() -> Response:
        return send_file(download().job.result or abort(404), as_attachment=True)

    @app.post("/api/comparison")
    def comparison() -> Response:
        asked = _body(Compared)
        job = kept.get(asked.model_dump_json(), lambda: Job(lambda say: comparison_data(source, asked, say)))
        job.wait(1)
        return _json(job.status() | {"comparison": job.result})

    @app.post("/api/action")
    def action() -> Response:
        notes: list[str] = []
        handle = SweepHandle(source.backend(request.args["sweep"], notes.append), notes.append)
        return _json({"done": actions.take(_body(actions.Action), handle), "notes": notes})


def _listed(sweep_id: str, state: Snapshot | str) -> Data:
    if isinstance(state, str):
        return {"id": sweep_id, "trouble": state, "conditions": []}
    return summary(state.sweep) | {"id": sweep_id, "trouble": state.trouble, "abandoned": state.abandoned}


def _body(kind: type[_Body]) -> _Body:
    try:
        return kind.model_validate(request.get_json())
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _json(value: Any) -> Response:
    return Response(pydantic_core.to_json(value, inf_nan_mode="null"), mimetype="application/json")

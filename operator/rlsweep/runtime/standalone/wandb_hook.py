"""Captures wandb.log, and fills wandb.config as a W&B agent would."""

from __future__ import annotations

import contextlib
import functools
import json
import netrc
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from . import capture, protocol

# The last value of each named metric, since a program often copies it into the summary too.
_logged: dict[str, Any] = {}
_has_logged_in = False


def patch(wandb: Any) -> None:
    run_class = wandb.sdk.wandb_run.Run
    run_class.log = _logging(run_class.log)
    if "WandB" not in capture.captured:
        return
    os.environ.setdefault("WANDB_DIR", os.environ[protocol.TRIAL_DIR_VARIABLE])
    summary = wandb.sdk.wandb_summary.Summary
    summary.update = _summarising(summary.update)
    init, login = wandb.init, wandb.login

    @functools.wraps(login)
    def log_in(*given: Any, **named: Any) -> Any:
        global _has_logged_in
        _has_logged_in = _has_logged_in or bool(named.get("key") or any(given))
        return login(*given, **named) if _has_account(wandb) else False

    @functools.wraps(init)
    def start(*given: Any, **named: Any) -> Any:
        own_key = getattr(named.get("settings"), "api_key", None)
        if (named.get("mode") or os.environ.get("WANDB_MODE", "online")) == "online" and not (
            own_key or _has_account(wandb)
        ):
            protocol.say("there is no W&B API key, so wandb runs offline; set WANDB_API_KEY to log to W&B")
            named["mode"] = "offline"
        if named.get("sync_tensorboard") or named.get("tensorboard"):
            capture.captured.add("TensorBoard")
        run = init(*given, **named)
        _fill_config(run.config)
        if getattr(run.log, "__func__", None) is not run_class.log:
            _capture_disabled(wandb, run)
        return run

    wandb.init, wandb.login = start, log_in


def _capture_disabled(wandb: Any, run: Any) -> None:
    """A disabled run has a log of its own, which only fills its own kind of summary."""
    summary: Any = type(run.summary)
    if not hasattr(summary.update, "__wrapped__"):
        summary.update = _summarising(summary.update)
        summary.__setitem__ = summary.__setattr__ = lambda self, name, value: self.update({name: value})
    log = _logging(lambda _, data, *given, **named: summary.update.__wrapped__(run.summary, data))
    run.log = wandb.log = functools.partial(log, run)


def _has_account(wandb: Any) -> bool:
    if _has_logged_in or os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        server = urlsplit(wandb.setup().settings.base_url)
        hosts = netrc.netrc(os.environ.get("NETRC") or os.path.expanduser("~/.netrc")).hosts
        return server.netloc in hosts or server.hostname in hosts
    return False


def _fill_config(config: Any) -> None:
    """Locked, so that the program's own defaults cannot replace them."""
    with open(os.path.join(os.environ[protocol.TRIAL_DIR_VARIABLE], protocol.WANDB_CONFIG), "rb") as file:
        values = json.load(file)
    for key, value in list(values.items()):
        if isinstance(value, dict) and isinstance(config.get(key), Mapping):
            values[key] = _merged(config[key], value)
    config.update_locked(values, user="sweep", _allow_val_change=True)


def _merged(base: Mapping[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = [key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), Mapping)]
    return {**base, **over, **{key: _merged(base[key], over[key]) for key in both}}


def _logging(log: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(log)
    def logged(self: Any, data: Any, step: Any = None, *more: Any, **named: Any) -> Any:
        # Read first, because wandb replaces some values with its own types.
        values = dict(_flatten(data)) if isinstance(data, Mapping) else {}
        result = log(self, data, step, *more, **named)
        _logged.update((name, repr(values[name])) for name in capture.NAMED if name in values)
        capture.report("WandB", values, step)
        return result

    return logged


def _summarising(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def updated(self: Any, d: Any) -> Any:
        values = {name: value for name, value in _flatten(d) if _logged.get(name) != repr(value)}
        result = update(self, d)
        capture.report("WandB", values, None)
        return result

    return updated


def _flatten(data: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """W&B joins nested names with dots. The Sweep may also join them with slashes, as in other reports."""
    for key, value in data.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        else:
            slashed = prefix.replace(".", "/") + str(key)
            yield slashed if slashed in capture.NAMED else name, value

"""Turns what a program logs into report lines. Each is written during the call, so an exit loses none."""

from __future__ import annotations

import contextlib
import json
import numbers
import os
from collections.abc import Mapping
from typing import Any

from . import protocol

# A pipe keeps a write of up to 4,096 bytes in one piece, however many processes share it.
_LINE_BYTES = 3_900
_NAME_LENGTH = 200

_program = json.loads(os.environ.get(protocol.PROGRAM_VARIABLE, "{}"))
# The metrics that the Sweep names.
NAMED: list[str] = _program.get("metrics", [])
# The loggers whose values are reported. Of any other, only its use is.
captured = {_program.get("reports")}
_told: set[str] = set()
_opened: tuple[int, os.stat_result] | None = None


def report(logger: str, values: Mapping[str, Any], step: Any) -> None:
    if logger not in captured:
        named = next((name for name in values if name in NAMED), "")
        if f"{logger}/{bool(named)}" not in _told:
            _told.add(f"{logger}/{bool(named)}")
            _send(protocol.line(protocol.NOTE_MARKER, {"logger": logger, "logged": named}), 2)
        return
    metrics: dict[str, float] = {}
    content: dict[str, Any] = {"metrics": metrics, "logger": logger}
    if (whole := _number(step)) is not None and 0 <= whole < 2**53:
        content = {"step": int(whole), **content}
    size = 0
    # The named ones go together in the first line.
    for name in sorted(values, key=lambda name: name not in NAMED):
        if (number := _number(values[name])) is None:
            if name in NAMED:
                warn(f"{name} was logged as {values[name]!r:.60}, which is not one number", once=name)
        elif len(name) <= _NAME_LENGTH:
            if (size := size + (needed := len(name.encode(errors="replace")) + 32)) > _LINE_BYTES:
                _send(protocol.line(protocol.MARKER, content))
                metrics.clear()
                size = needed
            metrics[name] = number
    if metrics:
        _send(protocol.line(protocol.MARKER, content))


def warn(message: str, once: str) -> None:
    if once not in _told:
        _told.add(once)
        _send(protocol.note("warning", protocol.BAD_REPORT, message))


def _number(value: Any) -> float | None:
    """The value of a number, or of an array or a tensor that holds one."""
    with contextlib.suppress(Exception):
        if not isinstance(value, (numbers.Number, str)):
            value = value.item() if hasattr(value, "item") else value.numpy().item()
        return float(value)
    return None


def _send(line: bytes, otherwise: int = 1) -> None:
    with contextlib.suppress(OSError):
        protocol.write(_pipe() or otherwise, line)


def _pipe() -> int | None:
    global _opened
    with contextlib.suppress(OSError):
        # A program may close any descriptor, and get its number again for a file.
        if _opened and os.path.samestat(os.fstat(_opened[0]), _opened[1]):
            return _opened[0]
    try:
        # Without O_NONBLOCK, this would wait for ever once the launcher is gone.
        pipe = os.open(os.environ[protocol.PIPE_VARIABLE], os.O_WRONLY | os.O_NONBLOCK)
    except (KeyError, OSError):
        return None
    os.set_blocking(pipe, True)
    _opened = pipe, os.fstat(pipe)
    return pipe

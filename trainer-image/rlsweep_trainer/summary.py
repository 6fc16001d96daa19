"""Writes the termination message, which the operator uses to recover from reports that it missed."""

import json
from pathlib import Path

from rlsweep.api.trial import Checkpoint, TrialStatus
from rlsweep.metrics.reports import Summary

# The kubelet cuts a termination message at 4096 bytes.
_BYTES = 4000


def write_summary(path: Path, status: TrialStatus, kept: list[Checkpoint] | None) -> None:
    summary = Summary(
        step=status.step,
        scores=status.scores,
        checkpoint=status.progress.checkpoint,
        kept=kept,
        device=status.device,
        verdict=status.verdict,
    )
    if len(_text(summary)) > _BYTES * 3 // 4:
        summary.kept = None
    room = _BYTES - len(_text(summary))
    for name, value in status.metrics.items():
        room -= len(json.dumps({name: float(value)}))
        if room < 0:
            break
        summary.metrics[name] = float(value)
    # In place, since /dev/termination-log is a mount that cannot be replaced.
    path.write_text(_text(summary))


def _text(summary: Summary) -> str:
    return json.dumps(summary.to_dict(), separators=(",", ":"))

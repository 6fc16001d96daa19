"""Everything that the page shows, as JSON values."""

import bisect
from datetime import datetime
from typing import Any

from rlsweep.api.status import Best
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.metrics.lines import printable
from rlsweep.planning import gpu_time
from rlsweep.web import curves
from rlsweep.web.axes import axes_of, parameter_names
from rlsweep.web.importance import importance

_CAUSES_SHOWN = 5


def page_data(sweep: Sweep, trials: list[Trial], now: datetime) -> dict[str, Any]:
    spec, status = sweep.spec, sweep.status
    # Confirmation trials repeat configurations that were picked for their scores, so they would bias plots.
    scored = [
        t
        for t in trials
        if t.status.value is not None and t.status.phase != "Failed" and not t.spec.confirmation
    ]
    axes = axes_of(spec, scored)
    ended = [trial for trial in scored if trial.status.ended]
    return {
        "name": sweep.metadata.name,
        "written": now.isoformat(timespec="seconds"),
        "phase": status.phase,
        "conditions": [c.to_dict() for c in status.conditions if c.status == "True"],
        "setup": _setup_summary(sweep),
        "objective": spec.objective and spec.objective.to_dict(),
        "best": status.best and _result(status.best),
        "rankings": list(map(_result, status.rankings)),
        "parameters": parameter_names(spec, trials),
        "trials": [_trial_data(sweep, trial, now) for trial in trials],
        "leaders": [curves.band(seeds) for seeds in curves.leading_groups(sweep, trials)],
        "plotted": [trial.spec.index for trial in scored],
        "axes": [vars(axis) for axis in axes],
        "importance": importance(axes_of(spec, ended), _ranks(sweep, ended)),
        "failures": _failures(trials),
    }


def _result(best: Best) -> dict[str, Any]:
    return best.to_dict() | {"failures": best.failures}


def _setup_summary(sweep: Sweep) -> str:
    spec, trainer = sweep.spec, sweep.spec.trainer
    what = f"{trainer.rllib.algorithm} on {trainer.rllib.env}" if trainer.rllib else trainer.trainable
    if trainer.rllib and (spec.tasks or any(p.name in ("algorithm", "env") for p in spec.parameters)):
        what = "RLlib"
    parts = [what or " ".join(trainer.command or [])[:60].partition("\n")[0], f"{spec.algorithm} search"]
    parts += [f"{spec.pruning.algorithm} pruning"] if spec.pruning else []
    parts += [f"{len(spec.tasks)} tasks"] if spec.tasks else []
    parts += [f"{spec.repeats} seeds each"] if spec.repeats > 1 else []
    parts += [f"top {spec.confirm.top} confirmed on {spec.confirm.seeds} fresh seeds"] if spec.confirm else []
    return " · ".join(parts)


def _trial_data(sweep: Sweep, trial: Trial, now: datetime) -> dict[str, Any]:
    status = trial.status
    return {
        "index": trial.spec.index,
        "name": trial.name,
        "displayName": trial.spec.display_name,
        "phase": status.phase,
        "reason": status.reason,
        "role": "confirmation"
        if trial.spec.confirmation
        else trial.spec.parent and f"clone of {trial.spec.parent.trial}",
        "task": trial.spec.task,
        "value": status.value,
        # Comparable across tasks, with higher being better.
        "merit": sweep.spec.merit(trial),
        "step": status.step,
        "seed": trial.spec.seed,
        "parameters": trial.spec.parameters,
        "steps": [point.step for point in status.curve],
        "curve": [float(f"{point.value:.6g}") for point in status.curve],
        "start": status.start_time and status.start_time.timestamp(),
        "end": (status.completion_time or now).timestamp(),
        "seconds": (seconds := status.seconds_run(now)),
        # On average while it ran.
        "gpus": gpu_time.seconds_used(sweep.spec, trial, now) / seconds if seconds else 0,
    }


def _ranks(sweep: Sweep, trials: list[Trial]) -> list[float]:
    """Each trial's rank, from 0 to 1. The sooner one was pruned, the lower it ranks."""
    keys = [
        (t.status.step or 0 if t.status.phase == "Pruned" else float("inf"), sweep.spec.merit(t))
        for t in trials
    ]
    ordered = sorted(keys)
    return [
        (bisect.bisect_left(ordered, k) + bisect.bisect_right(ordered, k)) / (2 * len(keys)) for k in keys
    ]


def _failures(trials: list[Trial]) -> list[dict[str, Any]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.status.phase == "Failed":
            groups.setdefault(trial.status.reason or "Failed", []).append(trial)
    result = []
    for reason, failed in sorted(groups.items(), key=lambda entry: -len(entry[1])):
        distinct = {(t.status.message, *t.status.log_tail[-1:]): t for t in reversed(failed)}
        examples = [
            {"trial": t.name, "message": printable(t.status.message or ""), "log": t.status.log_tail}
            for t in sorted(distinct.values(), key=lambda t: t.spec.index)[:_CAUSES_SHOWN]
        ]
        result.append({"reason": reason, "trials": [t.spec.index for t in failed], "examples": examples})
    return result

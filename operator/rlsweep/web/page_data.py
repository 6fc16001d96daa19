"""What the pages show of a sweep and its trials, as JSON values. Times are in seconds since 1970."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rlsweep.api.status import Best
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.metrics.lines import printable
from rlsweep.planning import gpu_time
from rlsweep.planning.leaderboard import Row, leaderboard
from rlsweep.web.failures import cause_of

Data = dict[str, Any]


def summary(sweep: Sweep) -> Data:
    """What the Sweep alone tells, which is enough for a list of sweeps."""
    spec, status, created = sweep.spec, sweep.status, sweep.metadata.creation_timestamp
    return {
        "name": sweep.metadata.name,
        "uid": sweep.metadata.uid,
        "created": created and created.timestamp(),
        "phase": status.phase,
        "conditions": [c.to_dict() for c in status.conditions if c.status == "True"],
        "setup": _setup(spec),
        "objective": spec.objective and spec.objective.to_dict(),
        "best": status.best and _result(status.best),
        "counts": status.trials.to_dict(),
        "planned": status.planned_trials,
        "gpuHours": status.gpu_hours,
        "maxGPUHours": spec.max_gpu_hours,
    }


def overview(sweep: Sweep, trials: list[Trial], now: datetime) -> Data:
    spec = sweep.spec
    used = sum(gpu_time.seconds_used(spec, trial, now) for trial in trials) / gpu_time.HOUR
    return summary(sweep) | {
        "gpuHours": used + (sweep.status.deleted_gpu_hours or 0),
        "rankings": list(map(_result, sweep.status.rankings)),
        "parameters": _parameters(spec, trials),
        "tasks": [task.name for task in spec.tasks],
        "metrics": sorted({name for trial in trials for name in trial.status.metrics}),
        "config": list(_fixed_config(spec)),
        "leaderboard": _leaderboard(spec, trials),
    }


def trial_row(spec: SweepSpec, trial: Trial, now: datetime) -> Data:
    status, seconds = trial.status, trial.status.seconds_run(now)
    row = {
        "index": trial.spec.index,
        "name": trial.name,
        "displayName": trial.spec.display_name,
        "phase": status.phase,
        "reason": status.reason,
        "message": status.message and printable(status.message),
        "cause": cause_of(trial) if status.phase == "Failed" else None,
        "logTail": status.log_tail or None,
        "warnings": [warning.to_dict() for warning in status.warnings] or None,
        "confirmation": trial.spec.confirmation,
        "parent": trial.spec.parent and trial.spec.parent.trial,
        "task": trial.spec.task,
        "value": status.value,
        # Comparable across tasks, with higher being better.
        "merit": None if status.value is None else spec.merit(trial),
        "step": status.step,
        "seed": trial.spec.seed,
        "parameters": trial.spec.parameters,
        "steps": [point.step for point in status.curve],
        "curve": [point.value for point in status.curve],
        "checkpoint": status.checkpoint,
        "device": status.device,
        "start": status.start_time and status.start_time.timestamp(),
        "end": status.completion_time and status.completion_time.timestamp(),
        "attemptCount": status.attempts,
        "attempts": _attempts(trial),
        "finishedSeconds": status.running_seconds,
        # On average while it ran.
        "gpus": gpu_time.seconds_used(spec, trial, now) / seconds if seconds else 0,
    }
    return _known(row)


def _attempts(trial: Trial) -> list[Data]:
    rows = [
        {
            "number": past.number,
            "start": past.start_time and past.start_time.timestamp(),
            "end": past.end_time.timestamp(),
            "node": past.node,
            "reason": past.reason,
            "message": past.message and printable(past.message),
        }
        for past in trial.status.past_attempts or ()
    ]
    if attempt := trial.status.attempt:
        start = attempt.start_time and attempt.start_time.timestamp()
        waiting = attempt.waiting.to_dict() if attempt.waiting else {}
        rows.append({"number": attempt.number, "start": start, "node": attempt.node} | waiting)
    return list(map(_known, rows))


def _known(fields: Data) -> Data:
    return {name: value for name, value in fields.items() if value is not None}


def _result(best: Best) -> Data:
    return best.to_dict() | {"failures": best.failures}


def _setup(spec: SweepSpec) -> str:
    trainer = spec.trainer
    what = f"{trainer.rllib.algorithm} on {trainer.rllib.env}" if trainer.rllib else trainer.trainable
    if trainer.rllib and (spec.tasks or any(p.name in ("algorithm", "env") for p in spec.parameters)):
        what = "RLlib"
    parts = [what or " ".join(trainer.command or [])[:60].partition("\n")[0], f"{spec.algorithm} search"]
    parts += [f"{spec.pruning.algorithm} pruning"] if spec.pruning else []
    parts += [f"{len(spec.tasks)} tasks"] if spec.tasks else []
    parts += [f"{spec.repeats} seeds each"] if spec.repeats > 1 else []
    parts += [f"top {spec.confirm.top} confirmed on {spec.confirm.seeds} fresh seeds"] if spec.confirm else []
    return " · ".join(parts)


def _parameters(spec: SweepSpec, trials: list[Trial]) -> list[Data]:
    """Each with the scale of its range, if it has one. The spec may have changed since the trials ran."""
    scales: dict[str, str | None] = {}
    for parameter in spec.parameters:
        bounds = parameter.float_range or parameter.int_range
        logit = parameter.float_range and parameter.float_range.logit
        scale = "logit" if logit else "log" if bounds and bounds.log else "linear"
        scales[parameter.name] = scale if bounds else None
    names = dict.fromkeys([*scales, *(name for trial in trials for name in trial.spec.parameters)])
    return [{"name": name, "scale": scales.get(name)} for name in names]


def _fixed_config(spec: SweepSpec) -> Iterator[tuple[str, Any]]:
    """Its values by their dotted names, without those that a parameter always replaces."""
    swept = tuple(f"{parameter.name}." for parameter in spec.parameters if not parameter.when)
    for task, config in [("", spec.config), *((f" (on {task.name})", task.config) for task in spec.tasks)]:
        for name, value in _leaves(config, ""):
            if not f"{name}.".startswith(swept):
                yield name + task, value


def _leaves(config: Data, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _leaderboard(spec: SweepSpec, trials: list[Trial]) -> list[Data]:
    groups: dict[str, list[int]] = {}
    for trial in [] if spec.search.pbt else trials:
        groups.setdefault(trial.spec.group_key, []).append(trial.spec.index)

    def fields(row: Row) -> Data:
        own, result = [trial.spec.index for trial in row.trials], row.result
        # Those of the search once it is confirmed, and until then its confirmations.
        others = sorted({*groups.get(row.trials[0].spec.group_key, ())} - {*own})
        return {
            "state": row.state,
            "trials": own,
            "otherTrials": others or None,
            "mean": result and result.value,
            "interval": result and result.interval and result.interval.to_dict(),
            "tasks": {task.name: task.value for task in result.tasks} if result and result.tasks else None,
            "seeds": row.seeds,
            "failedSeeds": row.failed_seeds or None,
            "searchMean": row.search_mean,
        }

    return [_known(fields(row)) for row in leaderboard(spec, trials)]

"""Builds the Sweep that trains an earlier sweep's winner for longer."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rlsweep.api.base import GROUP
from rlsweep.api.loading import BadInput
from rlsweep.api.overlay import overlay
from rlsweep.api.placeholders import is_told_to_resume
from rlsweep.api.scoring import OBJECTIVE, AtMost
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Provenance, Trial
from rlsweep.client.backends.base import Snapshot
from rlsweep.client.definition import changed_field, manifest_of, with_changes
from rlsweep.planning.code_versions import intended

# On the new Sweep: the earlier one's name, how many configurations it tried, whether these checkpoints were
# chosen by their own scores, and how many of the winner's trials could not go on. `compare` reads them.
CONTINUES, TRIED, PICKED, LEFT_OUT = (
    f"{GROUP}/{name}" for name in ("continues", "configurations-tried", "picked-by-score", "trials-left-out")
)
# They served the search, or would cut the longer training short.
_DROPPED = (
    *("constraints", "pruning", "confirm", "repeats", "maxTrials", "maxFailedTrials", "suspend", "stop"),
    *("deadlineSeconds", "trialTimeoutSeconds", "maxGPUHours", "ttlSecondsAfterFinished"),
    *("startFrom", "startStep", "startPoints", "stopTrials", "retryTrials"),
)
# They count the trial's steps, so a checkpoint's step is their value.
_STEP_COUNTS = ("step", "training_iteration")


@dataclass(frozen=True)
class Continuation:
    sweep: Sweep
    # What the first of its checkpoints was trained with.
    provenance: Provenance


@dataclass(frozen=True)
class _Source:
    checkpoint: str
    step: int | None
    task: str | None
    # None if its Trial has been deleted.
    trial: Trial | None


def continuation(
    state: Snapshot,
    name: str,
    chosen: Trial | None,
    changes: Sequence[str],
    all_seeds: bool,
    say: Callable[[str], None],
) -> Continuation:
    old, best = state.sweep, state.sweep.status.best
    if name == old.metadata.name:
        raise BadInput(f"--name {name} is the earlier sweep's own name; choose a new one")
    if chosen is None and best is None:
        raise BadInput(f"{old.metadata.name} has no best trial; wait for one, or name one with --trial")
    sources = _sources(state, chosen, all_seeds, say)
    parameters = chosen.spec.parameters if chosen else best.parameters if best else {}
    fields = [changed_field(change)[1:] for change in changes]
    spec = {key: value for key, value in manifest_of(old)["spec"].items() if key not in _DROPPED}
    # A parameter would override what --set puts in config, so its value moves there first.
    paths = [
        ".".join(map(str, field[1:])) + "." for field in fields if field[:1] == ("config",) and field[1:]
    ]
    moved = {
        k: v
        for k, v in parameters.items()
        if any(p.startswith(f"{k}.") or f"{k}.".startswith(p) for p in paths)
    }
    spec["config"] = overlay(spec.get("config", {}), moved)
    spec["parameters"] = _fixed(old.spec, {k: v for k, v in parameters.items() if k not in moved})
    spec["search"] = {"algorithm": "Grid", "seed": old.spec.search.seed}
    if "objective" in spec:
        spec["objective"] = {k: v for k, v in spec["objective"].items() if k not in ("goal", "require")}
    if "tasks" in spec:
        spec["tasks"] = [task for task in spec["tasks"] if any(each.task == task["name"] for each in sources)]
    if not any(field[:1] == ("stop",) for field in fields):
        spec["stop"] = _twice_as_long(old.spec, sources)
    spec |= _start_fields(sources)
    metadata = {
        "name": name,
        "labels": _kept(old.metadata.labels),
        "annotations": _origin(state, sources, all_seeds),
    }
    sweep = with_changes(copy.deepcopy({"metadata": metadata, "spec": spec}), changes)
    _check(sweep.spec, sources, bool(changes), say)
    ran = (
        sources[0].trial.status.provenance if sources[0].trial else best and best.provenance
    ) or Provenance()
    if ran.command_hash not in (None, intended(old.spec).command_hash):
        say("trainer.command, args or pip was edited after that trial ran; the new sweep has the edited one")
    return Continuation(sweep, ran)


def configurations_tried(sweep: Sweep, trials: list[Trial]) -> int:
    """Including those of the sweep that it continues."""
    earlier = (sweep.metadata.annotations or {}).get(TRIED, "")
    return len({trial.spec.group_key for trial in trials}) + (int(earlier) - 1 if earlier.isdecimal() else 0)


def trials_left_out(sweep: Sweep) -> int:
    count = (sweep.metadata.annotations or {}).get(LEFT_OUT, "")
    return int(count) if count.isdecimal() else 0


def _sources(
    state: Snapshot, chosen: Trial | None, all_seeds: bool, say: Callable[[str], None]
) -> list[_Source]:
    best, by_name = state.sweep.status.best, {trial.name: trial for trial in state.trials}
    if chosen is None and not state.ended:
        say(f"{state.sweep.metadata.name} has not finished, so this continues its best so far")
    if all_seeds:
        if (member := chosen or by_name.get(best.trial if best else "")) is None:
            raise BadInput(
                "the winner's Trial has been deleted, so its seeds are not known; leave out --all-seeds"
            )
        return _every_seed(state, member, chosen, say)
    if chosen:
        return [_source(chosen, latest=True)]
    assert best
    if (best.seeds or 1) > 1:
        say(
            f"this continues only the best of {best.seeds} seeds, which is the luckiest; --all-seeds "
            "continues each"
        )
    if best.tasks:
        return [
            _source(by_name[t.trial]) if t.trial in by_name else _deleted(t.trial, t.checkpoint, None, t.name)
            for t in best.tasks
        ]
    if best.trial in by_name:
        return [_source(by_name[best.trial])]
    return [_deleted(best.trial, best.checkpoint, best.checkpoint_step, None)]


def _every_seed(
    state: Snapshot, member: Trial, chosen: Trial | None, say: Callable[[str], None]
) -> list[_Source]:
    """A stopped seed goes on too, because leaving out one that looked bad would flatter the mean."""
    group = state.group_of(member)
    usable = [
        trial
        for trial in group
        if trial is chosen
        or trial.status.phase == "Succeeded"
        or (trial.status.phase == "Pruned" and trial.status.checkpoint)
    ]
    by_task = [[trial for trial in usable if trial.spec.task == task] for task in state.sweep.spec.task_names]
    if not (seeds := min(map(len, by_task))):
        raise BadInput(
            f"the configuration of {member.name} has no finished seed on some task; leave out --all-seeds"
        )
    for trials in by_task:
        while len(trials) > seeds:
            trials.pop(-2 if trials[-1] is chosen else -1)
    if left_out := len(group) - seeds * len(by_task):
        say(
            f"{left_out} of its {len(group)} trials are left out, as only {seeds} seeds can go on in every "
            "task; to keep them, first let them finish, or run the failed ones again with rlsweep retry"
        )
    kept = (trials[seed] for seed in range(seeds) for trials in by_task)
    return [_source(trial, latest=trial.status.phase != "Succeeded") for trial in kept]


def _source(trial: Trial, latest: bool = False) -> _Source:
    """The checkpoint of its score, or else its `latest`."""
    status, score = trial.status, trial.status.scores.get(OBJECTIVE)
    named = [status.progress.checkpoint, *(each.checkpoint for each in status.scores.values())]
    uri = status.checkpoint if latest or score is None else trial.uri(score.checkpoint)
    if uri is None:
        cure = "a sweep needs storage, and a command must report checkpoints or have checkpoints.files"
        if status.checkpoint:
            cure = f"it saved one only after its best step, which --trial {trial.spec.index} continues"
        raise BadInput(f"{trial.name} has no checkpoint to continue from; {cure}")
    if not status.ended:
        raise BadInput(
            f"{trial.name} is still {status.phase}, and may delete its checkpoint; wait for it, or stop it"
        )
    step = next((each.step for each in named if each and trial.uri(each) == uri), status.step)
    return _Source(uri, step, trial.spec.task, trial)


def _deleted(name: str, uri: str | None, step: int | None, task: str | None) -> _Source:
    if uri is None:
        raise BadInput(f"{name} has no checkpoint to continue from")
    return _Source(uri, step, task, None)


def _fixed(spec: SweepSpec, parameters: dict[str, Any]) -> list[dict[str, Any]]:
    """Each parameter with only that value. An expression is kept, as --set may change what it reads."""
    fixed: dict[str, dict[str, Any]] = {}
    for each in spec.parameters:
        if each.name in parameters and each.applies_to(parameters):
            value = parameters[each.name]
            # Only a range gives the program 1.0 as a float.
            whole = each.float_range and type(value) is int
            one = {"float": {"min": value, "max": value, "step": 1}} if whole else {"values": [value]}
            fixed[each.name] = {"expression": each.expression} if each.expression else one
    return [{"name": name} | fixed.get(name, {"values": [parameters[name]]}) for name in fixed | parameters]


def _twice_as_long(spec: SweepSpec, sources: list[_Source]) -> dict[str, Any]:
    """Each criterion that counts something is doubled. One on a score would end the training at once."""
    # A count may be scored too, to find what learns soonest, but then lower is better.
    scored = {each.metric for each in spec.scoring.metric_specs.values() if each.mode == "Max"}
    counted = {
        name: limit
        for name, limit in spec.stop.items()
        if name not in scored and not isinstance(limit, AtMost)
    }
    stop = {name: 2 * limit for name, limit in counted.items() if limit > 0}
    if not stop and spec.trainer.rllib:
        stop["step"] = 2 * max(each.step or 1 for each in sources)
    return stop


def _start_fields(sources: list[_Source]) -> dict[str, Any]:
    if len(sources) == 1:
        return {"startFrom": sources[0].checkpoint, "startStep": sources[0].step, "parallelism": 1}
    points = [{"checkpoint": each.checkpoint, "step": each.step, "task": each.task} for each in sources]
    return {"startPoints": points, "repeats": len(sources) // len({each.task for each in sources})}


def _kept(labels: dict[str, str] | None) -> dict[str, str] | None:
    """Those that choose a queue. Others may mark it as belonging to a tool that would then delete it."""
    return {key: value for key, value in (labels or {}).items() if key.startswith("kueue.x-k8s.io/")} or None


def _origin(state: Snapshot, sources: list[_Source], all_seeds: bool) -> dict[str, str]:
    old, tried = state.sweep, len({trial.spec.group_key for trial in state.trials})
    confirmed = all(each.trial and each.trial.spec.confirmation for each in sources)
    best_seed = not all_seeds and bool(old.status.best and (old.status.best.seeds or 1) > 1)
    picked = best_seed or (tried > 1 and not confirmed) or PICKED in (old.metadata.annotations or {})
    notes = {CONTINUES: old.metadata.name, TRIED: str(configurations_tried(old, state.trials))}
    left_out = trials_left_out(old)
    if all_seeds and (member := sources[0].trial):
        left_out += len(state.group_of(member)) - len(sources)
    notes |= {LEFT_OUT: str(left_out)} if left_out else {}
    return notes | ({PICKED: "true"} if picked else {})


def _check(spec: SweepSpec, sources: list[_Source], changed: bool, say: Callable[[str], None]) -> None:
    for name, limit in spec.stop.items():
        for each in sources:
            at_end = each.trial and each.trial.status.step == each.step
            metrics = each.trial.status.metrics if each.trial and at_end else {}
            value = each.step if name in _STEP_COUNTS and name not in metrics else metrics.get(name)
            if value is not None and (
                value <= limit.at_most if isinstance(limit, AtMost) else value >= limit
            ):
                raise BadInput(
                    f"stop.{name} is already met by the checkpoint, which has {value:g}; steps and counts go "
                    f"on from there, so give the new total, as with --set stop.{name}=N"
                )
    if spec.trainer.command and spec.checkpoints.files and not is_told_to_resume(spec):
        say(
            "the program gets its checkpoint only as RLSWEEP_CHECKPOINT, and starts from scratch unless it "
            "reads that; to pass it as an argument, add --set "
            "'trainer.resumeArgs=[\"--resume=${trial.checkpoint}\"]'"
        )
    if not (spec.trainer.rllib or changed):
        say(
            "if the program has a limit of its own, such as a number of steps, raise it with --set "
            "config.NAME=N"
        )

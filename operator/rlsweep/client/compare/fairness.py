"""Finds what would make a comparison unfair."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from rlsweep.api import reasons
from rlsweep.api.trial import Provenance, Trial
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.client.compare.curves import metric_for
from rlsweep.client.compare.entries import Entry
from rlsweep.client.continuation import PICKED, configurations_tried, trials_left_out
from rlsweep.client.launching import uses_own_code
from rlsweep.client.series import ENV_STEPS, STEP
from rlsweep.local.code_record import differing_files

# Trials overshoot a limit by part of a step, so lengths within this factor count as equal.
_TOLERANCE = 1.1
_LISTED = 6
_TOLD_OTHERWISE = (reasons.NO_STORAGE, reasons.FAILED_SEEDS)


def unfair(entries: Sequence[Entry], tasks: Sequence[str], across_sweeps: bool) -> Iterator[str]:
    yield from _lengths(entries, tasks)
    if across_sweeps:
        yield from _tuning(entries)
    yield from _code(entries)
    yield from _seeds(entries)
    for task in tasks:
        envs = {entry.label: entry.env_of(entry.by_task[task][0]) for entry in entries}
        if len(set(envs.values()) - {None}) > 1:
            yield f"the task {task} is not the same env everywhere: {_listed(envs)}"
    for entry in entries if across_sweeps else entries[:1]:
        name, degraded = entry.backend.name, entry.sweep.status.condition("Degraded")
        if not entry.state.ended:
            yield f"{name} has not finished, so its results may still change"
        if degraded and degraded.reason not in _TOLD_OTHERWISE:
            yield f"{name}: {degraded.reason}: {degraded.message}"


def was_picked_by_these_seeds(entry: Entry) -> bool:
    if PICKED in (entry.sweep.metadata.annotations or {}):
        return True
    rivals = {trial.spec.group_key for trial in entry.state.trials}
    return len(rivals) > 1 and not entry.trials[0].spec.confirmation


def _lengths(entries: Sequence[Entry], tasks: Sequence[str]) -> Iterator[str]:
    def length(entry: Entry, trial: Trial, axis: str) -> float:
        name = metric_for(axis, entry, trial)
        return (trial.status.step or 0) if name == STEP else trial.status.metrics.get(name or "", 0)

    for task in tasks:
        ran = [(e, [t for t in e.by_task[task] if not t.status.failed_or_stopped]) for e in entries]
        axis = (
            ENV_STEPS if all(length(entry, t, ENV_STEPS) for entry, trials in ran for t in trials) else STEP
        )
        lengths = {
            entry.label: fmean(length(entry, t, axis) for t in trials) for entry, trials in ran if trials
        }
        if max(lengths.values(), default=0) > _TOLERANCE * min(lengths.values(), default=0):
            listed = _listed({label: f"{value:,.0f}" for label, value in lengths.items()})
            where = f" on {task}" if len(tasks) > 1 else ""
            unit = "env steps" if axis == ENV_STEPS else "steps"
            yield f"the training budgets differ{where}; the {unit} of a trial are {listed}"


def _tuning(entries: Sequence[Entry]) -> Iterator[str]:
    tried = {entry.label: configurations_tried(entry.sweep, entry.state.trials) for entry in entries}
    if max(tried.values()) > _TOLERANCE * min(tried.values()):
        yield f"the tuning budgets differ; the configurations tried are {_listed(tried)}"


def _code(entries: Sequence[Entry]) -> Iterator[str]:
    compared = {"image_digest": "images", "command_hash": "values of trainer.command, args or pip"}
    # A local run records the files in its folder even if RLlib uses none of them.
    compared |= {"code_hash": "files"} if any(uses_own_code(entry.sweep) for entry in entries) else {}
    for field, what in compared.items():
        versions = {
            entry.label: {
                v for t in entry.trials if (v := getattr(t.status.provenance or Provenance(), field))
            }
            for entry in entries
        }
        if len(set().union(*versions.values())) < 2:
            continue
        if field == "code_hash" and (names := _edited_files(entries, versions)) is not None:
            if names:
                listed = ", ".join(names[:_LISTED]) + " and more" * (len(names) > _LISTED)
                yield f"the code differs, as these files were not the same for all trials: {listed}"
        else:
            short = {
                label: "+".join(sorted(v.rpartition(":")[2][:8] for v in own))
                for label, own in versions.items()
            }
            yield f"the code differs, as the trials ran different {what}: {_listed(short)}"


def _edited_files(entries: Sequence[Entry], versions: Mapping[str, set[str]]) -> list[str] | None:
    """None unless every entry is a local run whose record lists the files that its trials ran."""
    records = []
    for entry in entries:
        if not isinstance(entry.backend, FolderBackend) or len(versions[entry.label]) != 1:
            return None
        [ran] = versions[entry.label]
        records.append((entry.backend.folder.code_record, ran))
    return differing_files(records)


def _seeds(entries: Sequence[Entry]) -> Iterator[str]:
    searched = [entry for entry in entries if was_picked_by_these_seeds(entry)]
    unconfirmed = [e.label for e in searched if e.sweep.spec.confirm and not e.trials[0].spec.confirmation]
    if unconfirmed:
        yield (
            f"{', '.join(unconfirmed[:_LISTED])} ran only on the seeds of the search, whose leaders tend to "
            "score too high; confirm gives fresh seeds only to the best confirm.top configurations"
        )
    if picked := [entry.label for entry in searched if entry.label not in unconfirmed]:
        yield (
            f"the seeds of {', '.join(picked[:_LISTED])} are those that picked the winner, so its score is "
            "probably too high; add confirm to the Sweep to get fresh seeds, and continue those with "
            "--all-seeds"
        )
    for entry in entries:
        starts = [(t.spec.task, t.spec.start.checkpoint) for t in entry.trials if t.spec.start]
        if len(set(starts)) < len(starts):
            yield f"the seeds of {entry.label} all start from one checkpoint, so its intervals are too narrow"
        if count := trials_left_out(entry.sweep):
            yield (
                f"{entry.label} was continued without {count} of its configuration's trials, which had "
                "failed or not finished, so its score is probably too high"
            )


def _listed(values: Mapping[str, object]) -> str:
    known = [f"{value} for {label}" for label, value in values.items() if value]
    return ", ".join(known[:_LISTED]) + " and more" * (len(known) > _LISTED)

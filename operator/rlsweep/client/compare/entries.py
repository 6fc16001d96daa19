"""Chooses what to compare: the trials of each sweep's winner, or those of one sweep's best configurations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.api.overlay import overlay
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json
from rlsweep.client.backends.base import Backend, Snapshot
from rlsweep.client.history import Reports
from rlsweep.planning.leaderboard import leaderboard

# The one task of a sweep that has none, unless RLlib's env names it.
ONLY_TASK = "score"


@dataclass
class Entry:
    label: str
    backend: Backend
    state: Snapshot
    parameters: dict[str, Any]
    trials: list[Trial]
    # By the name of each trial.
    reports: dict[str, Reports] = field(default_factory=dict)
    # Likewise, those of the training that it was continued from. None until they have been looked for.
    earlier: dict[str, Reports] | None = None
    # The trials whose reports are partly or wholly gone.
    incomplete: set[str] = field(default_factory=set)

    @property
    def sweep(self) -> Sweep:
        return self.state.sweep

    @property
    def by_task(self) -> dict[str, list[Trial]]:
        tasks: dict[str, list[Trial]] = {}
        for trial in self.trials:
            tasks.setdefault(trial.spec.task or self.env_of(trial) or ONLY_TASK, []).append(trial)
        return tasks

    def env_of(self, trial: Trial) -> str | None:
        if (rllib := self.sweep.spec.trainer.rllib) is None:
            return None
        return str(
            overlay(self.sweep.spec.config_of(trial.spec.task), trial.spec.parameters).get("env", rllib.env)
        )


def winners(backends: Sequence[Backend]) -> list[Entry]:
    entries = [_winner(backend, backend.snapshot()) for backend in backends]
    labels = [entry.label for entry in entries]
    for number, entry in enumerate(entries, 1):
        entry.label += f" ({number})" if labels.count(entry.label) > 1 else ""
    return entries


def configurations(backend: Backend, top: int) -> list[Entry]:
    state = backend.snapshot()
    if state.sweep.spec.objective is None:
        raise BadInput(
            f"{backend.name} has no objective to rank its configurations by; see rlsweep best --metric"
        )
    if state.sweep.status.best:
        # Without the winner's Trial, the runner-up would pass for it.
        _winner(backend, state)
    if not (rows := [row for row in leaderboard(state.sweep.spec, state.trials) if row.result][:top]):
        raise BadInput(f"no configuration of {backend.name} has a score on all its seeds and tasks")
    names = list(dict.fromkeys(name for row in rows for name in row.parameters))
    varied = [name for name in names if len({to_json(row.parameters.get(name)) for row in rows}) > 1]
    for digits in (3, 6, 17):
        labels = [
            _label({n: row.parameters[n] for n in varied if n in row.parameters}, digits) for row in rows
        ]
        if len(set(labels)) == len(labels):
            break
    else:
        # PBT can give two trials the same parameters.
        labels = [
            f"{label} (trial {row.trials[0].spec.index})".strip()
            for label, row in zip(labels, rows, strict=True)
        ]
    return [
        Entry(label or backend.name, backend, state, row.parameters, row.trials)
        for label, row in zip(labels, rows, strict=True)
    ]


def _winner(backend: Backend, state: Snapshot) -> Entry:
    if (best := state.sweep.status.best) is None:
        raise BadInput(f"{backend.name} has no best trial; it needs an objective, and a trial with a score")
    if (trial := next((each for each in state.trials if each.name == best.trial), None)) is None:
        raise BadInput(f"the Trial of {backend.name}'s winner has been deleted; restore it from a backup")
    return Entry(
        backend.name,
        backend,
        state,
        state.sweep.spec.typed(best.parameters),
        state.group_of(trial) if best.seeds else [trial],
    )


def _label(parameters: dict[str, Any], digits: int) -> str:
    def shown(value: Any) -> str:
        if not isinstance(value, float):
            return value if isinstance(value, str) else to_json(value)
        # The leading nines of 0.9995 do not count as digits.
        nines = int(-math.log10(1 - abs(value))) if 0.9 < abs(value) < 1 else 0
        return f"{value:.{min(digits + nines, 17)}g}"

    return " ".join(f"{name}={shown(value)}" for name, value in parameters.items())

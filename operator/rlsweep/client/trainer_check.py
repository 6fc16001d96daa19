"""Has the bundled trainer check a Sweep's RLlib config. Ray is imported only in a subprocess."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.preview import preview
from rlsweep.metrics.lines import printable
from rlsweep.planning.samplers import sampler_named
from rlsweep.runtime.contract import Site, divide, launch_for

# Among the first trials, those are checked that bring a new value or task.
_CONSIDERED = 200
_MOST_CHECKED = 24


def check_with_trainer(sweeps: Sequence[Sweep], say: Callable[[str], None]) -> None:
    """Raises BadInput if the trainer would refuse each of a Sweep's trials that were checked."""
    if not (chosen := [(sweep, _varied_trials(sweep)) for sweep in sweeps if sweep.spec.trainer.rllib]):
        return
    if not all(map(importlib.util.find_spec, ("ray", "torch"))):
        return say("RLlib's settings were not checked; for that, install rlsweep with its rllib extra")
    setups = [[_setup_of(sweep, trial) for trial in trials] for sweep, trials in chosen]
    errors = []
    for (sweep, trials), answers in zip(chosen, _ask(setups, say), strict=False):
        name = sweep.metadata.name
        for warning in dict.fromkeys(text for answer in answers for text in answer["warnings"]):
            say(printable(f"{name}: {warning}"))
        problems = dict.fromkeys(text for answer in answers for text in answer["problems"])
        # The trial's own image or packages may have an env that this machine lacks.
        doubtful = ("trainer.rllib.env",) if sweep.spec.trainer.image or sweep.spec.trainer.pip else ()
        if all(any(not text.startswith(doubtful) for text in each["problems"]) for each in answers):
            errors += [f"{name}: {text}" for text in problems]
            continue
        for text in problems:
            trial = next(t for t, answer in zip(trials, answers, strict=False) if text in answer["problems"])
            say(printable(f"{name}: trial {trial.spec.index} would fail here: {text}"))
    if errors:
        raise BadInput("\n".join(errors))


def _setup_of(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    setup = launch_for(sweep, trial, Site("", "python", "", 1)).setup
    if setup.training and sweep.spec.trials_per_pod:
        divide(setup.training, sweep.spec.trials_per_pod)
    return setup.to_dict()


def _varied_trials(sweep: Sweep) -> list[Trial]:
    seen: set[str] = set()
    ranked, listed = [], {p.name for p in sweep.spec.parameters if p.values is not None}
    for trial in preview(
        sweep, _MOST_CHECKED if sampler_named(sweep.spec.algorithm).adaptive else _CONSIDERED
    ).first:
        values = {json.dumps([key, value]) for key, value in trial.spec.parameters.items() if key in listed}
        values.add(json.dumps(trial.spec.task))
        ranked.append((values <= seen, json.dumps([trial.spec.parameters, trial.spec.task]), trial))
        seen |= values
    distinct: dict[str, Trial] = {}
    for _, key, trial in sorted(ranked, key=lambda each: each[0]):
        distinct.setdefault(key, trial)
    return list(distinct.values())[:_MOST_CHECKED]


def _ask(setups: list[list[Any]], say: Callable[[str], None]) -> list[list[dict[str, list[str]]]]:
    # In an empty folder, so that none of the user's files can be imported in place of a library.
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        file = Path(scratch, "trials.json")
        file.write_text(json.dumps(setups))
        done = subprocess.run(
            [sys.executable, "-m", "rlsweep_trainer.check", str(file)],
            cwd=scratch,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if done.returncode:
            reason = done.stdout.decode(errors="replace").strip().rpartition("\n")[2]
            say(printable(f"RLlib's settings were not checked, because the trainer failed here: {reason}"))
            return []
        return json.loads(file.read_text())

"""Merges a trial's parameters into `config`, and fills in its `${...}` placeholders."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlsweep.api.overlay import leaves, look_up, overlay
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial

FACTS = (
    "sweep.name",
    "trial.name",
    "trial.index",
    "trial.dir",
    "trial.seed",
    "trial.checkpoint",
    "trial.task",
)
CHECKPOINT = "${trial.checkpoint}"
_PLACEHOLDER = re.compile(rf"\$\{{({'|'.join(map(re.escape, FACTS))}|params\.[^{{}}]+)\}}")


@dataclass(frozen=True)
class Placeholders:
    facts: Mapping[str, Any]
    # None leaves ${params.NAME} unfilled, as it must be inside `config`.
    params: dict[str, Any] | None = None
    # Whether a value that is nothing but ${trial.seed} or ${trial.index} becomes a number.
    typed: bool = False

    def fill(self, text: str) -> str:
        """Fill in each placeholder once. Inserted text is never expanded again."""
        return _PLACEHOLDER.sub(self._text_for, text)

    def fill_all(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill_all(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill_all(item) for item in value]
        if self.typed and value in ("${trial.seed}", "${trial.index}"):
            return self.facts[value[2:-1]]
        return self.fill(value) if isinstance(value, str) else value

    def _text_for(self, match: re.Match[str]) -> str:
        name = match[1]
        try:
            if not name.startswith("params."):
                value = self.facts[name]
            elif self.params is None:
                return match[0]
            else:
                value = look_up(self.params, name.removeprefix("params."))
        except KeyError:
            return ""
        return as_argument(value)


def as_argument(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_told_to_resume(spec: SweepSpec) -> bool:
    """Whether the program gets its checkpoint as an argument or a setting, and so surely loads it."""
    texts = [spec.trainer.command, spec.config, *(task.config for task in spec.tasks)]
    return bool(spec.trainer.resume_args or spec.search.pbt) or CHECKPOINT in json.dumps(texts)


def placeholders_for(sweep: Sweep, trial: Trial, folder: str = "", checkpoint: str = "") -> Placeholders:
    facts = {
        "sweep.name": sweep.metadata.name,
        "trial.name": trial.name,
        "trial.index": trial.spec.index,
        "trial.seed": trial.spec.seed,
        "trial.dir": folder,
        "trial.checkpoint": checkpoint,
        "trial.task": trial.spec.task or "",
    }
    # Hydra and wandb.config would keep a number in text as text.
    typed = sweep.spec.trainer.args is not None or sweep.spec.trainer.reports == "WandB"
    config = Placeholders(facts, typed=typed).fill_all(sweep.spec.config_of(trial.spec.task))
    texts = (".".join(map(str, at)) for at, value in leaves(config, ()) if isinstance(value, str))
    command = " ".join(sweep.spec.trainer.command or ())
    groups = [name for name in texts if typed or f"${{params.{name}}}" in command]
    return Placeholders(facts, overlay(config, sweep.spec.typed(trial.spec.parameters), groups))

"""`trainer.args`: writes a trial's config and parameters as command-line arguments for one parser."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from rlsweep.api.overlay import values_of
from rlsweep.api.placeholders import Placeholders, as_argument
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import TrialSpec
from rlsweep.runtime.standalone.protocol import AGENT_FILE

Writer = Callable[[str, Any], list[str]]

# Hydra reads such a word as text, unless it is one of its constants.
_HYDRA_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)\Z)[A-Za-z_/][\w/.-]*", re.ASCII)


def with_arguments(spec: SweepSpec, trial: TrialSpec, placeholders: Placeholders) -> list[str]:
    """The whole command."""
    params, fill = placeholders.params or {}, placeholders.fill
    command, style = spec.trainer.command or [], spec.trainer.args
    if style == "WandB" and not MACROS.isdisjoint(command):
        values = values_of(agent_names(spec, trial), params)
        return [part for word in command for part in _expand(word, values, fill)]
    named = _dotted(spec, trial, placeholders).items() if style else ()
    return [*map(fill, command), *(part for name, value in named for part in _STYLES[style](name, value))]


def _dotted(spec: SweepSpec, trial: TrialSpec, placeholders: Placeholders) -> dict[str, Any]:
    """Every value by its dotted name: config first, and then the parameters in the Sweep's order."""
    values = dict(_flatten(placeholders.params or {}))
    if spec.trainer.args == "Hydra":
        # Choosing a group does not undo the settings that config makes inside it.
        groups = tuple(f"{name}." for name, value in trial.parameters.items() if isinstance(value, str))
        config = Placeholders(placeholders.facts, typed=True).fill_all(spec.config_of(trial.task))
        values = {n: v for n, v in _flatten(config) if n.startswith(groups)} | values
    order = {parameter.name: at for at, parameter in enumerate(spec.parameters)}
    return dict(sorted(values.items(), key=lambda item: order.get(item[0], -1)))


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _item(value: Any) -> str:
    """As a word of its own. argparse would take -1e-05 for an option, but not -0.00001."""
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")
    return str(value) if value is None or isinstance(value, bool) else as_argument(value)


def _flags(name: str, value: Any) -> list[str]:
    option = name if name.startswith("-") else f"--{name}"
    if value is None or isinstance(value, bool):
        return [option] if value else []
    return [option, *map(_item, value)] if isinstance(value, list) else [f"{option}={as_argument(value)}"]


def _tyro(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        parent, dot, last = name.rpartition(".")
        return [f"--{name}" if value else f"--{parent}{dot}no-{last}"]
    if isinstance(value, str) and value.startswith("-"):
        return [f"--{name}={value}"]
    return [f"--{name}", *_tyro_items(value)]


def _tyro_items(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [part for key, item in value.items() for part in (key, *_tyro_items(item))]
    return (
        [part for item in value for part in _tyro_items(item)] if isinstance(value, list) else [_item(value)]
    )


def _hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str) or _HYDRA_WORD.fullmatch(value):
        return as_argument(value)
    # Backslashes are doubled only where they precede something that needs one.
    plain = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + (m[2] and "\\'"), plain) + "'"


_STYLES: dict[str | None, Writer] = {
    "Flags": _flags,
    "Tyro": _tyro,
    "Hydra": lambda name, value: [f"{name}={_hydra(value)}"],
    "WandB": lambda name, value: [f"--{name}={value}"],
}
# The forms in which a W&B agent can pass each value.
_AGENT_FORMS: dict[str, Writer] = {
    "${args}": _STYLES["WandB"],
    "${args_no_boolean_flags}": lambda n, v: _flags(n, v) if isinstance(v, bool) else [f"--{n}={v}"],
    "${args_no_equals}": lambda name, value: [f"--{name}", str(value)],
    "${args_no_hyphens}": lambda name, value: [f"{name}={value}"],
    "${args_append_hydra}": lambda name, value: [f"+{name}={value}"],
    "${args_override_hydra}": lambda name, value: [f"++{name}={value}"],
}
JSON_FILE_MACRO = "${args_json_file}"
MACROS = {*_AGENT_FORMS, "${args_json}", JSON_FILE_MACRO}


def agent_names(spec: SweepSpec, trial: TrialSpec) -> list[str]:
    """W&B keeps a dotted name flat, and passes a map whole. A map is what `config` has as one."""
    config = spec.config_of(trial.task)
    maps = tuple(f"{key}." for key, value in config.items() if isinstance(value, dict))
    swept = [p.name for p in spec.parameters if p.name in trial.parameters and not p.name.startswith(maps)]
    return list(dict.fromkeys([*config, *swept]))


def _expand(word: str, values: dict[str, Any], fill: Callable[[str], str]) -> list[str]:
    if word in _AGENT_FORMS:
        return [part for name, value in values.items() for part in _AGENT_FORMS[word](name, value)]
    if word == JSON_FILE_MACRO:
        return [f"{fill('${trial.dir}')}/{AGENT_FILE}"]
    return [json.dumps(values) if word in MACROS else fill(word)]

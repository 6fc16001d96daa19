"""Warns of values that `trainer.args` cannot get through to the parser that a script declares."""

from collections.abc import Sequence
from typing import Any

from rlsweep.api.base import suggest
from rlsweep.convert.script import Option, Script


def why_not_parsed(name: str, values: Sequence[Any], style: str, script: Script) -> str | None:
    """`values` are some of those that the name takes."""
    fitting = {"Flags": ("Flags", "WandB"), "Tyro": ("Tyro", "Flags", "WandB")}.get(
        script.style or "", (script.style,)
    )
    if script.style and style not in fitting:
        return f"is passed in the {style} style, but the script seems to need trainer.args: {script.style}"
    if script.style in (None, "Hydra") or not script.options or name.startswith("-"):
        return None
    option = script.options.get(name.replace("-", "_") if script.style == "Tyro" else name)
    if option:
        return next(filter(None, (_why_lost(name, value, style, option) for value in values)), None)
    # It may be a map of options, and argparse accepts the start of a name.
    known = any(each.startswith(name) or name.startswith(f"{each}.") for each in script.options)
    negated = name.removeprefix("no-") in script.options
    if known or negated or script.has_others:
        return None
    return f"is not an option of the script; {suggest(name, script.options)}"


def _why_lost(name: str, value: Any, style: str, option: Option) -> str | None:
    if isinstance(value, bool):
        if option.kind == "bool" and option.takes_value and not value:
            return "has type=bool, which reads the text False as true; make it a flag, and use args: Flags"
        if style != "WandB" and option.takes_value:
            return f"takes a value, but {style} passes a boolean as a flag; use the text 'True' and 'False'"
        if style == "Flags" and option.true_by_default and not value:
            cure = f"sweep its opposite, such as no-{name}"
            return f"is true by default, and Flags passes nothing for false, so false never arrives; {cure}"
    elif value is None and style == "Flags" and option.default is not None:
        return f"gets its default of {option.default!r:.40} for null, as Flags passes nothing; use that value"
    elif isinstance(value, float) and option.kind == "int":
        return f"is an int in the script, which refuses {value}; use an int range or whole values"
    elif isinstance(value, list) and option.repeats and style == "Flags" and len(value) > 1:
        cure = "remove trainer.args, and write each item in command, as in ${params.NAME.0}"
        return f"must be repeated for each item, but Flags passes --{name} once; {cure}"
    return None

"""`init --from`: the trainer, the parameters and the objective that fit a script."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from rlsweep.api import limits
from rlsweep.api.kubectl_yaml import plain_scalar
from rlsweep.convert.ranges import clean_float
from rlsweep.convert.script import Option, Script, read_script

_HOW = {
    "TensorBoard": "what it logs through SummaryWriter",
    "WandB": "what it passes to wandb.log",
    "KeyValue": "what it prints, such as loss=0.31",
}
# What is usually worth tuning, the most important first: a pattern for its name, and its kind of range.
_TUNED = (
    (r"(\w+_)?(lr|learning_?rate)", "log"),
    (r"gamma|discount(_factor)?", "logit"),
    (r"(gae_)?(lam|lambda)", "logit"),
    (r"ent(ropy)?_(coef+|cost|weight)", "log"),
    (r"clip_(coef|range|param|eps|ratio)", "half"),
    (r"tau|weight_decay", "log"),
    (r"momentum", "logit"),
    (r"(mini_?)?batch_size", "double"),
)
_MOST_PARAMETERS = 4
# The usual objectives, the best first.
_OBJECTIVES = (
    (r"(eval|test).*(return|reward|success)", "Max"),
    (r"return|reward|ep_rew", "Max"),
    (r"(val|eval|test).*(acc|score|f1|auc)", "Max"),
    (r"score|success|(?<![a-z])acc|f1|auc", "Max"),
    (r"(val|eval|test).*(loss|err)", "Min"),
    (r"loss|err|mse|cost", "Min"),
)
_RESUME = (
    r"resume(_from)?(_checkpoint|_path)?|(load_)?(checkpoint|ckpt)(_path|_file)?|"
    r"load(_model|_path|_from)?|restore"
)
# Packages that scripts often need and the trainer image lacks, by the name that is imported.
_PACKAGES = {
    "tyro": "tyro",
    "hydra": "hydra-core",
    "wandb": "wandb",
    "stable_baselines3": "stable-baselines3",
}


def sweep_for_script(path: Path, folder: Path) -> tuple[str, list[str]]:
    """The YAML for a Sweep in `folder`, down to its objective, and a note on each thing left to the user."""
    script, notes = read_script(path), []
    reports, metric, mode = _objective(script)
    options = script.options or script.wandb_defaults
    if not script.options and script.wandb_defaults:
        reports = "WandB"
    if metric is None:
        notes.append("no metric was found in the script; set objective.metric and trainer.reports")
    command = ["python", Path(os.path.relpath(path, folder)).as_posix()]
    if command[1].startswith("../"):
        notes.append(
            f"{path} lies outside the Sweep's folder, so --code will not send it; put both in one folder"
        )
    lines = ["trainer:", f"  command: {_flow(command)}"]
    if script.style:
        lines += [
            "  # Each trial's config and parameters are appended in this style.",
            f"  args: {script.style}",
        ]
    lines += [f"  # The metrics are {_HOW[reports]}.", f"  reports: {reports}"]
    lines += [
        "  # What it writes to relative paths is kept in its trial's own folder.",
        "  workingDir: Trial",
    ]
    lines += _pip(script, folder, reports)
    lines += _checkpoints(script)
    config = {name: "${trial.seed}" for name in options if name == "seed"}
    if not config:
        notes.append(
            "the script has no seed option; unless it seeds itself at random, have it read RLSWEEP_SEED"
        )
    parameters = _parameters(options)
    if missing := [
        name for name, each in options.items() if each.required and name not in {*config, *parameters}
    ]:
        notes.append(
            f"the script requires {', '.join(missing)}; add {'it' if len(missing) == 1 else 'them'} to config"
        )
    lines += ["# The same for every trial.", f"config: {_flow(config)}"]
    lines += ["# The parameters to vary, with ranges around the script's defaults."]
    lines += ["parameters:" + " []" * (not parameters)]
    lines += [f"  - {_flow({'name': name, **bounds})}" for name, bounds in parameters.items()]
    if not parameters:
        notes.append("no option to tune was found in the script; list some under parameters")
    noisy = {"window": 20} if re.search(r"episod(e|ic)_(return|reward)\Z", metric or "") else {}
    lines += [
        "# A trial's score is the mean of the last `window` values of this metric, or else its last value."
    ]
    lines += [f"objective: {_flow({'metric': metric or 'loss', 'mode': mode, **noisy})}"]
    return "".join(f"  {line}\n" for line in lines), notes


def _objective(script: Script) -> tuple[str, str | None, str]:
    """trainer.reports, the metric and its mode."""
    metrics = {reports: script.metrics.get(reports, []) for reports in _HOW}
    if "stable_baselines3" in script.imports and "learn" in script.words:
        reports = "TensorBoard" if "tensorboard_log" in script.words else "KeyValue"
        own = ["eval/mean_reward"] * ("EvalCallback" in script.words) + ["rollout/ep_rew_mean"]
        metrics[reports] = own + metrics[reports]
    found = [(r, n) for r, names in metrics.items() for n in names if 0 < len(n) <= limits.METRIC_NAME_LENGTH]
    for pattern, mode in _OBJECTIVES:
        for reports, name in found:
            if re.search(pattern, name.lower()) and not re.search("std|best|max|min", name.lower()):
                return reports, name, mode
    return (
        (*found[-1], "Max") if found else ("WandB" if "wandb" in script.imports else "KeyValue", None, "Min")
    )


def _parameters(options: dict[str, Option]) -> dict[str, dict[str, Any]]:
    chosen: dict[str, dict[str, Any]] = {}
    usable = {
        name: each for name, each in options.items() if re.fullmatch(r"[\w-]{1,60}(\.[\w-]{1,20}){0,3}", name)
    }
    for pattern, kind in (*_TUNED, (None, "half")):
        for name, option in usable.items():
            wanted = re.fullmatch(pattern, _plain(name)) if pattern else option.is_float and not chosen
            # An option may have two spellings.
            new = all(option is not usable[other] for other in chosen)
            if wanted and new and len(chosen) < _MOST_PARAMETERS and (bounds := _around(option, kind)):
                chosen[name] = bounds
    return chosen


def _around(option: Option, kind: str) -> dict[str, Any] | None:
    default = 0.001 if option.default is None and option.is_float and kind == "log" else option.default
    if type(default) not in (int, float) or not 1e-30 < default < 1e9:
        return None
    if kind == "double":
        return (
            {"values": [math.ceil(default / 2), default, 2 * default]}
            if type(default) is int and default > 1
            else None
        )
    if kind == "logit":
        low, high = max(1 - 10 * (1 - default), default / 2), 1 - (1 - default) / 10
        bounds = {"min": clean_float(low), "max": clean_float(high), "logit": True}
        return {"float": bounds} if default < 0.999999 else None
    factor = 10 if kind == "log" else 2
    return {
        "float": {"min": clean_float(default / factor), "max": clean_float(default * factor), "log": True}
    }


def _pip(script: Script, folder: Path, reports: str) -> list[str]:
    if (folder / "requirements.txt").is_file():
        return ["  # Installed once for the sweep.", '  pip: ["-r requirements.txt"]']
    needed = script.imports - (script.optional_imports & {"wandb"} if reports != "WandB" else set())
    wanted = [package for module, package in _PACKAGES.items() if module in needed]
    if (
        "gymnasium" in script.imports
        and "final_info" in script.words
        and "autoreset_mode" not in script.words
    ):
        # With a later version, such a script never sees an episode end.
        wanted.append("gymnasium<1")
    wanted += ["tensorboard"] * (reports == "TensorBoard" and "tensorboardX" not in script.imports)
    return [
        "  # Installed once for the sweep, unless they are there already.",
        f"  pip: {_flow(wanted)}",
    ] * bool(wanted)


def _checkpoints(script: Script) -> list[str]:
    globs = [re.sub(r"\*+", "*", os.path.normpath(each)) for each in script.saves]
    usable = [
        each
        for each in globs
        if re.fullmatch(r"\w[\w*./-]{0,200}|\*[\w*./-]*\.\w+", each) and ".." not in each
    ]
    if not usable:
        return []
    # SB3 adds the suffix itself.
    files = usable[0] + ".zip" * (
        "stable_baselines3" in script.imports and not os.path.splitext(usable[0])[1]
    )
    paths = [n for n, each in script.options.items() if re.fullmatch(_RESUME, _plain(n)) and not each.default]
    lines = []
    if paths and script.options[paths[0]].default is not False:
        argument = f"{'--' * (script.style != 'Hydra')}{paths[0]}=${{trial.checkpoint}}"
        lines += ["  # Added only when an interrupted trial resumes.", f"  resumeArgs: {_flow([argument])}"]
    return [
        *lines,
        "# The newest whole match is a trial's checkpoint.",
        f"checkpoints: {_flow({'files': files})}",
    ]


def _plain(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").lower()


def _flow(value: Any) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    plain = (
        isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value) and plain_scalar(value) == value
    )
    return value if plain else json.dumps(value)

"""Warns where a Sweep and the files beside it do not fit, as when a parameter cannot reach the program."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rlsweep.api import limits
from rlsweep.api.expressions import Expression
from rlsweep.api.loading import BadInput
from rlsweep.api.placeholders import is_told_to_resume
from rlsweep.api.search import Parameter
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.values import to_json
from rlsweep.client.lint import LintWarning
from rlsweep.client.option_lint import why_not_parsed
from rlsweep.convert.script import Script, read_script
from rlsweep.runtime.arguments import MACROS

_MODULES_READ = 200
_TRIAL_FOLDER = re.compile(r"RLSWEEP_TRIAL_DIR|\$\{trial\.dir\}")
_READS_WANDB_CONFIG = re.compile(r"\.config\b|wandb import .*\bconfig\b")


def lint_program(spec: SweepSpec, folder: Path) -> Iterator[LintWarning]:
    yield from _lint_requirements(spec, folder)
    if not (command := spec.trainer.command):
        return
    files = [folder / word for word in command if len(word) < 256 and os.path.isfile(folder / word)]
    main = next((file for file in files if file.suffix == ".py"), None)
    script, modules = None, list(itertools.islice(folder.glob("*.py"), _MODULES_READ))
    with contextlib.suppress(BadInput):
        script = read_script(main) if main else None
    # Only the modules that the program imports say anything about it.
    imported = [each for each in modules if script is None or each.stem in script.imports]
    imported += [file for name in (script.imports if script else ()) for file in (folder / name).glob("*.py")]
    given = to_json([command, spec.trainer.resume_args, spec.config, [task.config for task in spec.tasks]])
    source = given + "".join(map(_text_of, [*files, *imported[:_MODULES_READ]]))
    for word in command:
        if word.startswith("../") and folder / word in files:
            effect = "so it is not sent to a cluster, and an edit of it is not noticed"
            yield (
                ("spec", "trainer", "command"),
                f"{word} lies outside the code's folder, {effect}; give --code",
            )
    swept, style = {parameter.name for parameter in spec.parameters}, spec.trainer.args
    for name, value in spec.config.items() if MACROS.isdisjoint(command) else ():
        plain = name not in swept and not isinstance(value, dict)
        if style and script and plain and (problem := why_not_parsed(name, [value], style, script)):
            yield ("spec", "config", name), f"{name} {problem}"
    for at, parameter in enumerate(spec.parameters):
        if problem := _why_not_reached(spec, parameter, source, script):
            yield ("spec", "parameters", at), f"{parameter.name} {problem}"
    if spec.checkpoints.files and spec.trainer.working_dir != "Trial" and not _TRIAL_FOLDER.search(source):
        cure = "set trainer.workingDir: Trial, or pass ${trial.dir} to the program"
        yield ("spec", "checkpoints", "files"), f"only the trial's own folder is searched; {cure}"
    if spec.checkpoints.files and not is_told_to_resume(spec) and "RLSWEEP_CHECKPOINT" not in source:
        cure = 'if the program can resume, add trainer.resumeArgs, such as ["--resume=${trial.checkpoint}"]'
        yield ("spec", "checkpoints", "files"), f"an interrupted trial will start over; {cure}"
    if spec.trainer.resume_args and not spec.checkpoints.files and "RLSWEEP " not in source:
        yield (
            ("spec", "trainer", "resumeArgs"),
            "there will be no checkpoint to resume from; set checkpoints.files",
        )


def _why_not_reached(spec: SweepSpec, parameter: Parameter, source: str, script: Script | None) -> str | None:
    name, trainer = parameter.name, spec.trainer
    if trainer.args and script and MACROS.isdisjoint(trainer.command or ()):
        values = parameter.values or ([float(parameter.float_range.min)] if parameter.float_range else [])
        return why_not_parsed(name, values, trainer.args, script)
    named = re.findall(r"\$\{params\.([^{}]+)\}", to_json([trainer.command, spec.resources.to_dict()]))
    named += [
        used for each in spec.parameters if each.expression for used in Expression(each.expression).names
    ]
    named += [each.when.parameter for each in spec.parameters if each.when]
    if trainer.args or any(f"{a}.".startswith(f"{b}.") for n in named for a, b in ((n, name), (name, n))):
        return None
    if "params.json" in source or (
        trainer.reports == "WandB" and (not script or _READS_WANDB_CONFIG.search(source))
    ):
        return None
    cure = f"set trainer.args, or put ${{params.{name}}} in the command"
    return f"cannot reach the program, unless it reads $RLSWEEP_TRIAL_DIR/params.json; {cure}"


def _lint_requirements(spec: SweepSpec, folder: Path) -> Iterator[LintWarning]:
    listed = [line.partition(" #")[0].strip() for line in _text_of(folder / "requirements.txt").splitlines()]
    wanted, given = {line for line in listed if line and line[0] != "#"}, spec.trainer.pip or []
    if wanted - set(given) and "requirements.txt" not in to_json([given, spec.trainer.command]):
        cure = 'unless the image has its packages, add "-r requirements.txt" to trainer.pip'
        yield ("spec", "trainer"), f"the requirements.txt beside this Sweep is not used; {cure}"


def _text_of(file: Path) -> str:
    with contextlib.suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(limits.FILE_BYTES // 4)
    return ""

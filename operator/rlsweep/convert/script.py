"""Reads a Python script's source for its options, its metrics and its checkpoints. Nothing in it is run."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlsweep.api import limits
from rlsweep.api.loading import BadInput
from rlsweep.convert.hydra_config import hydra_settings

_SAVERS = ("save", "save_model", "save_checkpoint", "save_weights", "savez")
_PRINTED_NAME = re.compile(r"([A-Za-z][\w/.-]*)['\"]? ?[=:] *(?:\Z|[%{\d])")


@dataclass
class Option:
    # None if it has none, or if it is not a literal.
    default: Any = None
    is_float: bool = False
    required: bool = False
    # Leaving the option out does not make it false.
    true_by_default: bool = False
    # The name of its type, if it declares one.
    kind: str = ""
    # It is surely not a flag, and it is given once for each item of a list.
    takes_value: bool = False
    repeats: bool = False


@dataclass
class Script:
    # The value for trainer.args, if it has a parser.
    style: str | None = None
    # By the name that reaches it.
    options: dict[str, Option] = field(default_factory=dict)
    # Whether it may have other options than those, such as from another module.
    has_others: bool = False
    # What it passes to wandb.init as its config.
    wandb_defaults: dict[str, Option] = field(default_factory=dict)
    # By the value for trainer.reports, the names that it reports that way.
    metrics: dict[str, list[str]] = field(default_factory=dict)
    # A glob for each path that it saves to.
    saves: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    # Those that it imports only in some cases.
    optional_imports: set[str] = field(default_factory=set)
    # The names of its calls and keyword arguments, and its strings.
    words: set[str] = field(default_factory=set)


def read_script(path: Path) -> Script:
    try:
        if path.stat().st_size > limits.FILE_BYTES:
            raise BadInput(f"{path}: is over {limits.FILE_BYTES // 2**20} MiB; give the script that trains")
        with warnings.catch_warnings(action="ignore"):
            return _Reader(ast.parse(path.read_bytes()), path.parent).script
    except OSError as error:
        raise BadInput(f"{path}: cannot be read: {error.strerror}") from None
    except SyntaxError as error:
        raise BadInput(
            f"{path}:{error.lineno or 1}: is not valid Python: {error.msg}; give a Python script"
        ) from None
    except (RecursionError, MemoryError):
        raise BadInput(f"{path}: is nested too deeply to read; write the Sweep with rlsweep init") from None


class _Reader:
    def __init__(self, tree: ast.Module, folder: Path) -> None:
        self.script, self._folder = Script(), folder
        nodes = sorted(
            (n for n in ast.walk(tree) if isinstance(n, ast.stmt | ast.expr)), key=lambda n: n.lineno
        )
        self._definitions = {n.name: n for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)}
        self._assigned = {
            target.id: node.value
            for node in reversed(nodes)
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        for node in nodes:
            if isinstance(node, ast.Import):
                self.script.imports |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                self.script.imports.add(node.module.partition(".")[0])
        always = "".join(
            ast.unparse(n) + "\n" for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom)
        )
        self.script.optional_imports = self.script.imports - set(re.findall(r"\w+", always))
        self.script.words |= {
            n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)
        }
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            self._read_call(call)

    def _read_call(self, call: ast.Call) -> None:
        script, name = self.script, ast.unparse(call.func)
        last, named = name.rpartition(".")[2], {k.arg: k.value for k in call.keywords if k.arg}
        first = call.args[0] if call.args else next(iter(named.values()), None)
        script.words |= {last, *named}
        if last == "add_argument" or (last == "option" and "click" in script.imports):
            self._read_flag(call, named)
        elif last == "cli" and "tyro" in script.imports and first:
            script.style = "Tyro"
            script.options |= dict(self._fields(ast.unparse(first), "", depth=0))
        elif (last == "main" and "hydra" in name) or last == "hydra_task_config":
            script.style, script.has_others = "Hydra", True
            folder, config = (self._literal(named.get(key)) for key in ("config_path", "config_name"))
            if isinstance(config, str):
                found = hydra_settings(self._folder / str(folder or "."), config)
                script.options |= {key: _option(value) for key, value in found.items()}
        elif name == "wandb.init":
            script.wandb_defaults |= {
                key: _option(value) for key, value in self._entries(named.get("config"))
            }
        elif last == "log" and "wandb" in script.imports and not name.startswith(("math", "np", "torch")):
            self._add_metrics("WandB", [key for key, _ in self._entries(first)])
        elif last == "add_scalar" or name.endswith("logger.record"):
            self._add_metrics("TensorBoard", [self._literal(first)])
        elif last in ("print", "info", "set_postfix", "write"):
            texts = [
                n.value for n in ast.walk(call) if isinstance(n, ast.Constant) and isinstance(n.value, str)
            ]
            printed = [found for text in texts for found in _PRINTED_NAME.findall(text[:1000])]
            self._add_metrics("KeyValue", [*printed, *named] if last == "set_postfix" else printed)
        elif last == "CheckpointCallback":
            folder = named.get("save_path") or next(iter(call.args[1:]), None)
            script.saves.insert(0, f"{self._glob(folder)}/*_steps.zip")
        elif last in _SAVERS and call.args and not name.startswith("wandb"):
            script.saves.append(self._glob(call.args[-1] if name == "torch.save" else call.args[0]))
        # A parser that is passed elsewhere may gain options there.
        script.has_others |= "parents" in named or any(
            "parser" in ast.unparse(a).lower() for a in call.args if isinstance(a, ast.Name)
        )

    def _read_flag(self, call: ast.Call, named: dict[str, ast.expr]) -> None:
        spellings = [self._literal(argument) for argument in call.args]
        flags = [
            each.partition("/")[0].strip() for each in spellings if isinstance(each, str) and each[:2] == "--"
        ]
        self.script.has_others |= not all(isinstance(each, str) for each in spellings)
        default, action = self._literal(named.get("default")), self._literal(named.get("action"))
        option = _option(default)
        option.kind = ast.unparse(named["type"]) if "type" in named else ""
        option.is_float |= option.kind == "float"
        argparse = ast.unparse(call.func).endswith("add_argument")
        option.takes_value = argparse and bool(option.kind) and not {"action", "nargs"} & set(named)
        option.repeats = action == "append" or self._literal(named.get("multiple")) is True
        option.required = self._literal(named.get("required")) is True
        option.true_by_default = default is True and action != "store_false"
        self.script.options |= {flag[2:]: option for flag in flags}
        self.script.style = self.script.style or "Flags"

    def _fields(self, name: str, prefix: str, depth: int) -> Iterator[tuple[str, Option]]:
        """The options that tyro makes of a dataclass or a function."""
        definition, found = self._definitions.get(name), []
        if isinstance(definition, ast.FunctionDef):
            given = definition.args
            defaults = [
                *[None] * (len(given.args) - len(given.defaults)),
                *given.defaults,
                *given.kw_defaults,
            ]
            arguments = zip([*given.args, *given.kwonlyargs], defaults, strict=False)
            found = [(argument.arg, argument.annotation, default) for argument, default in arguments]
        elif isinstance(definition, ast.ClassDef):
            fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
            found = [(ast.unparse(node.target), node.annotation, node.value) for node in fields]
        self.script.has_others |= definition is None or bool(getattr(definition, "bases", None))
        for key, annotation, default in found[: limits.VALUES]:
            kind = ast.unparse(annotation) if annotation else ""
            if kind in self._definitions and depth < 3 and len(found) < 100 // (depth + 1):
                yield from self._fields(kind, f"{prefix}{key}.", depth + 1)
            else:
                option = _option(self._literal(default))
                option.is_float, option.required = option.is_float or kind == "float", default is None
                # tyro makes a flag only of a plain bool that has a default.
                option.takes_value = "bool" in kind and (
                    option.required or "None" in kind or "Optional" in kind
                )
                option.kind = "" if "bool" in kind else kind
                yield f"{prefix}{key}", option

    def _add_metrics(self, reports: str, names: list[Any]) -> None:
        self.script.metrics.setdefault(reports, []).extend(name for name in names if isinstance(name, str))

    def _resolved(self, node: ast.expr | None) -> ast.expr | None:
        return self._assigned.get(node.id, node) if isinstance(node, ast.Name) else node

    def _literal(self, node: ast.expr | None) -> Any:
        with contextlib.suppress(ValueError, TypeError):
            return ast.literal_eval(self._resolved(node) or ast.Constant(None))
        return None

    def _entries(self, node: ast.expr | None) -> list[tuple[str, Any]]:
        """The keys of a dict that is written out, with any values that are literals."""
        node = self._resolved(node)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict":
            return [(each.arg, self._literal(each.value)) for each in node.keywords if each.arg]
        pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
        return [
            (name, self._literal(value))
            for key, value in pairs
            if isinstance(name := self._literal(key), str)
        ]

    def _glob(self, node: ast.expr | None, depth: int = 0) -> str:
        """A path, with * for each part that is known only when the script runs."""
        if isinstance(node, ast.Name) and node.id in self._assigned and depth < 3:
            return self._glob(self._assigned[node.id], depth + 1)
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        if isinstance(node, ast.JoinedStr):
            return "".join(
                self._glob(
                    getattr(part, "value", None) if isinstance(part, ast.FormattedValue) else part, depth
                )
                for part in node.values
            )
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Add):
            return ("/" * isinstance(node.op, ast.Div)).join(
                self._glob(each, depth) for each in (node.left, node.right)
            )
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in (
            "join",
            "Path",
            "str",
        ):
            return "/".join(self._glob(argument, depth) for argument in node.args)
        if isinstance(node, ast.Attribute):
            options = self.script.options
            default = (options.get(node.attr) or options.get(node.attr.replace("_", "-")) or Option()).default
            return default if isinstance(default, str) and re.search("dir|path|out", node.attr) else "*"
        return "*"


def _option(default: Any) -> Option:
    return Option(default, is_float=isinstance(default, float))

"""Runs as each of the program's Python processes starts, and patches libraries once they are imported."""

from __future__ import annotations

import os
import sys

from . import protocol
from .shares import GPU_SHARE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_LISTED_VARIABLE = "RLSWEEP_PACKAGES_LISTED"
_ONLY_SHARES_VARIABLE = "RLSWEEP_HOOK_ONLY_SHARES"
_LOGGERS = {
    "torch.utils.tensorboard.writer": "tensorboard_hook",
    "tensorboardX.writer": "tensorboard_hook",
    "wandb": "wandb_hook",
}


def install() -> None:
    if packages := os.environ.get(protocol.PACKAGES_VARIABLE):
        import site

        # It is on PYTHONPATH already, but Python reads .pth files only in a site folder.
        site.addsitedir(packages)
    if GPU_SHARE_VARIABLE in os.environ:
        _limit_gpu_memory()
    if _ONLY_SHARES_VARIABLE in os.environ:
        return
    folder = os.environ.get(protocol.TRIAL_DIR_VARIABLE)
    if folder and _LISTED_VARIABLE not in os.environ:
        os.environ[_LISTED_VARIABLE] = "1"
        list_packages(folder)
    for name in _LOGGERS:
        when_imported(name, _patch)


def enforce_gpu_share() -> None:
    """For the bundled trainer, which has no launcher. It holds for Ray's workers and other children too."""
    if GPU_SHARE_VARIABLE in os.environ:
        _limit_gpu_memory()
        hooks = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [hooks, os.environ.get("PYTHONPATH")]))
        os.environ[_ONLY_SHARES_VARIABLE] = "1"


def _limit_gpu_memory() -> None:
    from . import gpu_memory

    when_imported("torch", gpu_memory.limit)


def _patch(module: ModuleType) -> None:
    # A user's own module may have the name of a logger.
    if "SummaryWriter" in vars(module) or "init" in vars(module):
        try:
            __import__(f"{__package__}.{_LOGGERS[module.__name__]}", fromlist=["patch"]).patch(module)
        except (AttributeError, ImportError) as error:
            protocol.say(f"this version of {module.__name__} cannot be captured: {error}")


def installed_packages(path: list[str]) -> list[str]:
    """As pip freeze lists them, but from the names of their folders, which is far quicker."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, path):
        for entry in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else ():
            stem, kind = os.path.splitext(entry)
            name, _, rest = stem.partition("-")
            if kind in (".dist-info", ".egg-info") and rest:
                found.setdefault(name.lower().replace("_", "-"), rest.partition("-")[0])
    return [f"{name}=={version}" for name, version in sorted(found.items())]


def list_packages(folder: str) -> None:
    lines = [f"# Python {sys.version.split()[0]}", *installed_packages(sys.path)]
    try:
        with open(os.path.join(folder, protocol.PACKAGE_LIST), "w", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        protocol.say(f"cannot list the Python packages: {error}")


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    """Call `action` with the module `name`: now if it is imported, else as soon as it is."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name, self._action = name, action
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._searching:
            return None
        import importlib.util

        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                # One loader may serve every module of a zip file.
                if module.__name__ == name:
                    self._action(module)

            spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec

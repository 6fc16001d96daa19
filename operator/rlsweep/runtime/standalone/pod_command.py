"""A shared pod whose trials run a command. Each attempt does the work of an init container and a launcher."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from . import launcher, protocol
from .pod_launch import Launch, Pod
from .pod_supervisor import Supervisor
from .trial_folder import make_trial_folder


def main(arguments: list[str]) -> int:
    pod = Pod(arguments)
    return Supervisor(pod).run(lambda launch: _prepare(pod, launch))


def _prepare(pod: Pod, launch: Launch) -> Callable[[], int]:
    if not launch.command:
        raise protocol.Failure(protocol.CANNOT_LAUNCH, "there is no command to run; check trainer.command")
    if launch.trial_folder:
        # As the init container does, so that a later attempt or a reader may be another user.
        mask = os.umask(0)
        make_trial_folder(Path(launch.trial_dir), launch.trial_folder["owner"], launch.trial_folder["files"])
        os.umask(mask)
    if pod.code and launch.work_dir:
        if launch.requirements:
            _install_from(pod.code, launch, launch.requirements)
        copy_folder(Path(pod.code), Path(launch.work_dir))
        os.chdir(launch.work_dir)
    return lambda: launcher.main(launch.command)


def copy_folder(source: Path, target: Path) -> None:
    """copytree would also copy extended attributes, which SELinux refuses in a container."""
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if path.is_dir() and not path.is_symlink():
            copy_folder(path, target / path.name)
        else:
            shutil.copy(path, target / path.name, follow_symlinks=False)


def _install_from(code: str, launch: Launch, requirements: list[str]) -> None:
    """An editable package must point at a folder that every pod has, and not at one attempt's copy."""
    from . import pip_install

    os.chdir(code)
    pip_install.install(launcher.python_of(launch.command), requirements, os.path.dirname(launch.trial_dir))

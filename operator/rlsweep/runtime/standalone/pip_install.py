"""`trainer.pip`: the first trial installs the requirements into the sweep's folder, and the others wait.

They go into a virtual environment that also sees the program's own packages. So pip skips what the image
has, such as torch, and never changes or removes any of it.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from . import protocol
from .code_files import code_files, hashes_of
from .hooks import installed_packages

FOLDER = ".rlsweep-pip"
_DONE = "installed"
_DESCRIBE = (
    "import importlib.util, json, os, platform, sys;"
    "print(json.dumps([sys.version, platform.machine(), platform.libc_ver(), sys.prefix,"
    "bool(importlib.util.find_spec('pip')), [os.path.abspath(p) for p in sys.path if p]]))"
)
# These would send the packages somewhere else.
_REDIRECTS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")
_ERROR = re.compile(
    r"(?i)\s*(error\b|[\w.]+(error|exception):|the conflict is caused by|\S+.* (depends on|requested) )"
)


class Environment:
    """Where a sweep's packages go. Each Python, image and list of requirements has its own."""

    def __init__(self, python: str, requirements: list[str], sweep_folder: str) -> None:
        self._python, self._arguments = python, [word for each in requirements for word in _words(each)]
        described = subprocess.run([python, "-c", _DESCRIBE], capture_output=True, text=True, cwd="/")
        if described.returncode:
            raise protocol.Failure(
                protocol.INSTALL_FAILED, f"{python} does not run: {described.stderr[-300:]}"
            )
        *platform, self._prefix, self._has_pip, self._path = json.loads(described.stdout.splitlines()[-1])
        local = [_local_hashes(Path(word.partition("[")[0])) for word in self._arguments]
        key = json.dumps([platform, installed_packages(self._path), self._arguments, local, sweep_folder])
        self.folder = Path(sweep_folder, FOLDER, hashlib.sha256(key.encode()).hexdigest()[:16])

    @property
    def is_installed(self) -> bool:
        return (self.folder / _DONE).exists()

    def install(self) -> None:
        if self.is_installed:
            return
        error_file = self.folder.with_suffix(".error")
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                protocol.say("waiting for another trial to install trainer.pip")
                fcntl.flock(lock, fcntl.LOCK_EX)
                if error_file.exists():
                    raise protocol.Failure(protocol.INSTALL_FAILED, error_file.read_text("utf-8")) from None
            if self.is_installed:
                return
            error_file.unlink(missing_ok=True)
            try:
                self._build(lock.fileno())
            except protocol.Failure as failure:
                error_file.write_text(str(failure), "utf-8")
                raise
            (self.folder / _DONE).touch()

    def _build(self, lock: int) -> None:
        protocol.say("installing trainer.pip")
        shutil.rmtree(self.folder, ignore_errors=True)
        _run([self._python, "-m", "venv", *["--without-pip"] * self._has_pip, str(self.folder)], lock)
        # To build a package, pip hides whatever a .pth file names, so it must not name the standard library.
        inherited = "".join(f"{entry}\n" for entry in self._path if not _is_standard_library(Path(entry)))
        (_site_folder(self.folder) / "rlsweep-image.pth").write_text(inherited, "utf-8")
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(Path(self._prefix, "pip.conf"), self.folder / "pip.conf")
        options = ["--no-user", "--no-input", "--disable-pip-version-check", "--no-warn-script-location"]
        _run([str(self.folder / "bin/python"), "-m", "pip", "install", *options, *self._arguments], lock)


def install(python: str, requirements: list[str], sweep_folder: str) -> Path:
    try:
        environment = Environment(python, requirements, sweep_folder)
        environment.install()
    except OSError as error:
        raise protocol.Failure(protocol.INSTALL_FAILED, f"cannot install trainer.pip: {error}") from None
    return environment.folder


def activate(folder: Path) -> None:
    """Make the packages importable, ahead of the image's own, in every process started from now on."""
    site = os.environ[protocol.PACKAGES_VARIABLE] = str(_site_folder(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), site]))
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(folder / "bin")])


def _is_standard_library(entry: Path) -> bool:
    return entry.name == "lib-dynload" or (entry / "os.py").exists()


def _site_folder(folder: Path) -> Path:
    return next(folder.glob("lib/*/site-packages"))


def _words(requirement: str) -> list[str]:
    """An option and its value, as in `-r requirements.txt`, are two arguments."""
    return requirement.split(None, 1) if requirement.lstrip().startswith("-") else [requirement]


def _local_hashes(path: Path) -> dict[str, str]:
    """A file of requirements or a local package may change while the Sweep stays the same."""
    if os.path.isdir(path):
        sources = [file for file in code_files(path) if file.suffix in (".py", ".toml", ".cfg")]
        return hashes_of(path, [file for file in sources if file.relative_to(path).parts[0] != "build"])
    return hashes_of(path.parent, [path]) if os.path.isfile(path) else {}


def _run(command: list[str], lock: int) -> None:
    """pip holds the lock too, in case it outlives us."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    lines = []
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, pass_fds=[lock]
    ) as process:
        for line in process.stdout or ():
            lines.append(line.decode(errors="replace").strip())
            protocol.write(2, b"pip: " + line)
    if process.returncode < 0:
        # An OSError is not passed on to the waiting trials, so one of them tries in its turn.
        raise InterruptedError(f"pip was ended by signal {-process.returncode}, perhaps for lack of memory")
    if process.returncode:
        retries = [line for line in lines if line.startswith("WARNING: Retrying")][-1:]
        errors = list(dict.fromkeys(line[:400] for line in lines if _ERROR.match(line))) or lines[-5:]
        raise protocol.Failure(protocol.INSTALL_FAILED, " ".join([*errors[:8], *retries]))

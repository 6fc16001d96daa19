"""Which of a folder's files are the user's code, and their hash."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

# The most that `submit --code` sends, and that a trial's folder gets a copy of.
MAX_BYTES = 2**30
# A folder with one of these is a virtual environment, a run folder or a pulled checkpoint.
_NOT_CODE = ("pyvenv.cfg", "conda-meta", ".run.lock", ".rlsweep-checkpoint.json")
# These only stand for an empty folder, which a program may expect to exist.
_KEEP = (".gitkeep", ".keep")
_REPORT_MARK = b'name="generator" content="rlsweep"'
_SWEEP_MARK = re.compile(rb"""apiVersion["']?\s*:\s*["']?rlsweep\.dev/""")


def code_files(folder: Path) -> Iterator[Path]:
    """Every file except git-ignored ones, hidden ones (.env may hold secrets) and rlsweep's own output."""
    ignored = _ignored(folder)
    for parent, folders, names in os.walk(folder):
        inner = [Path(parent, name) for name in sorted(folders)]
        folders[:] = [each.name for each in inner if each not in ignored and _may_hold_code(each)]
        for file in (Path(parent, name) for name in sorted(names) if name[0] != "." or name in _KEEP):
            if file not in ignored and file.is_file() and not _is_report(file):
                yield file


def is_sweep_file(file: Path) -> bool:
    """A Sweep is left out of the hash, so that raising its maxTrials does not count as new code."""
    return file.suffix in (".yaml", ".yml", ".json") and bool(_SWEEP_MARK.search(_start(file, 1 << 16)))


def file_hash(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as content:
        while chunk := content.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def code_hash(hashes: Mapping[str, str]) -> str:
    """The hash of the files that have these relative paths and these hashes."""
    listing = "".join(f"{name}\0{hashes[name]}\n" for name in sorted(hashes))
    return f"sha256:{hashlib.sha256(os.fsencode(listing)).hexdigest()}"


def hashes_of(folder: Path, files: list[Path]) -> dict[str, str]:
    return {file.relative_to(folder).as_posix(): file_hash(file) for file in files if not is_sweep_file(file)}


def _may_hold_code(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules"):
        return False
    return not any(os.path.exists(folder / sign) for sign in _NOT_CODE)


def _ignored(folder: Path) -> set[Path]:
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return set()
    # If git ignores the whole folder, take it anyway, because the user asked for it.
    return {folder / os.fsdecode(name) for name in listed.split(b"\0")} - {folder}


def _is_report(file: Path) -> bool:
    return file.suffix == ".html" and _REPORT_MARK in _start(file, 512)


def _start(file: Path, size: int) -> bytes:
    with file.open("rb") as content:
        return content.read(size)

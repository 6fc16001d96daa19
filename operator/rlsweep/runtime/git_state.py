"""The git commit that a folder of code comes from."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path


def git_state(folder: Path, names: Collection[str]) -> tuple[str | None, bool | None]:
    """The commit, and whether any of these files differs from it, or a file of the commit is missing."""
    try:
        commit = _git(folder, "rev-parse", "HEAD").strip()
        committed = set(_git(folder, "ls-tree", "-rz", "--name-only", "HEAD").split("\0")) - {""}
        changed = set(
            _git(folder, "diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD").split("\0")
        )
        # A submodule is listed as one entry, and counts as changed if anything in it has.
        inner = tuple(f"{name}/" for name in committed if (folder / name / ".git").exists())
    except (OSError, subprocess.CalledProcessError):
        return None, None
    new = any(name not in committed and not name.startswith(inner) for name in names)
    return commit, new or any(name in names or not (folder / name).is_file() for name in changed - {""})


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return os.fsdecode(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

"""Follows the user's files through a local sweep, so that each Trial can record which code it ran.

Trials may write into the same folder, and their output must not count as a change of code. So new files
are left out, and so is a data file that changes while the sweep runs.
"""

import contextlib
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from rlsweep.api.base import Model
from rlsweep.api.trial import Provenance
from rlsweep.metrics.lines import printable
from rlsweep.runtime.git_state import git_state
from rlsweep.runtime.standalone.code_files import MAX_BYTES, code_files, code_hash, file_hash, is_sweep_file
from rlsweep.runtime.standalone.trial_folder import write_atomically

_SOURCES = {".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".so", ".jl", ".r", ".rs", ".lua", ".js"}
_SETTINGS = {".yaml", ".yml", ".toml", ".gin", ".cfg", ".ini", ".xml"}
# The folder may be a whole home directory.
_MOST_FILES = 20_000


class _File(Model):
    hash: str
    stamp: list[int]
    # It is output, so its changes do not count.
    frozen: bool = False


class _Stored(Model):
    version: Literal[1] = 1
    folder: str
    files: dict[str, _File] = {}
    # A run has started and not ended. If it was killed, its trials' output cannot be told from edits.
    running: bool = False


class CodeRecord:
    def __init__(self, folder: Path, file: Path, say: Callable[[str], None] = lambda text: None) -> None:
        self._folder, self._file, self._say = folder, file, say
        self._stored = _Stored(folder=str(folder))
        with contextlib.suppress(OSError, ValueError):
            self._stored = _Stored.model_validate_json(file.read_bytes())
        if not file.exists() or self._stored.folder != str(folder):
            self._stored.folder = str(folder)
            self._add_files(only_sources=bool(self._stored.files) and not self._refresh(data=True))
        else:
            self._refresh(data=True)
        self._stored.running = True
        self._update()

    def describe(self, intended: Provenance) -> Provenance:
        """`intended`, but with the files that are in the folder now."""
        if self._refresh(data=False):
            self._update()
        return self._provenance.updated(command_hash=intended.command_hash)

    def close(self) -> None:
        self._refresh(data=True)
        self._stored.running = False
        self._store()

    def _refresh(self, data: bool) -> bool:
        """Look for edits, also of `data` files. Returns whether there were any."""
        files = self._stored.files
        edited: list[str] = []
        for name, known in list(files.items()):
            path = self._folder / name
            is_code = path.suffix.lower() in _SOURCES | _SETTINGS
            if known.frozen or not (is_code or data) or (now := _stamp(path)) == known.stamp:
                continue
            # A shell empties the file that it sends our own output to.
            if not is_code and (self._stored.running or 0 in (known.stamp[:1] + now[:1])):
                known.frozen = True
                continue
            del files[name]
            self._add(path)
            edited += [name] * (name not in files or files[name].hash != known.hash)
        if edited:
            more = f" and {len(edited) - 3} more" if len(edited) > 3 else ""
            self._say(
                printable(
                    f"the code has changed since the sweep's last trial began: {', '.join(edited[:3])}{more}"
                )
            )
            # The edit may import a module that is new.
            self._add_files(only_sources=True)
        return bool(edited)

    def _add_files(self, only_sources: bool) -> None:
        found: list[Path] = []
        with contextlib.suppress(OSError):
            found.extend(itertools.islice(code_files(self._folder), _MOST_FILES))
        too_large = sum(sum(_stamp(path)[:1]) for path in found) > MAX_BYTES or len(found) == _MOST_FILES
        wanted = _SOURCES if only_sources else _SOURCES | _SETTINGS if too_large else None
        for path in found:
            new = path.relative_to(self._folder).as_posix() not in self._stored.files
            if new and (wanted is None or path.suffix.lower() in wanted):
                self._add(path)

    def _add(self, path: Path) -> None:
        with contextlib.suppress(OSError):
            if not is_sweep_file(path):
                name = path.relative_to(self._folder).as_posix()
                self._stored.files[name] = _File(stamp=_stamp(path), hash=file_hash(path))

    def _update(self) -> None:
        files = self._stored.files
        commit, dirty = git_state(
            self._folder, {name for name, file in files.items() if file.stamp[:1] != [0]}
        )
        hashes = {name: file.hash for name, file in files.items()}
        self._provenance = Provenance(
            code_hash=code_hash(hashes) if hashes else None, git_commit=commit, git_dirty=dirty
        )
        self._store()

    def _store(self) -> None:
        write_atomically(self._file, json.dumps(self._stored.model_dump(by_alias=True)))


def recorded_code(file: Path) -> tuple[Path, str | None] | None:
    """The folder that a run's trials started in, and the hash that its recorded files have now."""
    with contextlib.suppress(OSError, ValueError):
        stored = _Stored.model_validate_json(file.read_bytes())
        folder = Path(stored.folder)
        hashes = {
            name: known.hash if known.frozen or _stamp(path) == known.stamp else file_hash(path)
            for name, known in stored.files.items()
            if (path := folder / name).is_file() or known.frozen
        }
        return folder, code_hash(hashes) if hashes else None
    return None


def differing_files(runs: list[tuple[Path, str]]) -> list[str] | None:
    """Given each run's record and the hash that its trials ran. None if a record is of other code.

    A data file that some runs lack, or that one of them wrote, is output that was saved beside the code.
    """
    try:
        records = [_Stored.model_validate_json(file.read_bytes()).files for file, _ in runs]
    except (OSError, ValueError):
        return None
    hashes = [{name: known.hash for name, known in files.items()} for files in records]
    if any(code_hash(own) != ran for own, (_, ran) in zip(hashes, runs, strict=True)):
        return None
    return [
        printable(name)
        for name in sorted(set().union(*records))
        if len({own.get(name) for own in hashes}) > 1
        and (
            Path(name).suffix.lower() in _SOURCES | _SETTINGS
            or all(name in files and not files[name].frozen for files in records)
        )
    ]


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]

"""Loads a Sweep file for a command, and prints its lint warnings."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlsweep.api.kubectl_yaml import Document
from rlsweep.api.loading import BadInput, dotted, is_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.cli.options import say, warn
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.client.definition import load_file, manifest_of, with_changes
from rlsweep.client.first_from import with_leaders_first
from rlsweep.client.handle import SweepHandle
from rlsweep.client.launching import code_of_run
from rlsweep.client.lint import LintWarning, lint, lint_words
from rlsweep.client.program_lint import lint_program
from rlsweep.metrics.lines import printable


def load_and_warn(
    file: Path,
    changes: Sequence[str],
    check: Callable[[Sweep], Iterator[LintWarning]] = lint,
    code: Path | None = None,
) -> tuple[list[Sweep], list[Document]]:
    sweeps, documents = load_file(file, changes)
    for sweep, source in zip(sweeps, filter(is_sweep, documents), strict=True):
        folder = code or (file.parent if file.is_file() else Path.cwd())
        for location, message in (*check(sweep), *lint_words(source), *lint_program(sweep.spec, folder)):
            warn(printable(f"{file}:{source.line_of(location)}: {dotted(location)}: {message}"))
    return sweeps, documents


def with_leaders_of(earlier: SweepHandle, sweeps: list[Sweep]) -> list[Sweep]:
    state = earlier.snapshot()
    filled = [with_leaders_first(sweep, state, warn) for sweep in sweeps]
    for old, new in zip(sweeps, filled, strict=True):
        count = len(new.spec.search.first) - len(old.spec.search.first)
        say(f"{new.metadata.name} first tries {count} of the best configurations of {earlier.name}")
    return filled


def stored_run(path: Path, changes: Sequence[str], code: Path | None) -> tuple[Sweep, Path]:
    """The Sweep in a run folder, and the folder that its trials start in."""
    backend = FolderBackend(path.resolve().name, path.resolve().parent)
    stored = backend.sweep()
    stored.spec.suspend = False
    sweep = with_changes(manifest_of(stored), changes)
    if backend.folder.path != path.resolve().with_name(sweep.metadata.name):
        raise BadInput(f"{path} holds the sweep {sweep.metadata.name}, and must have that name to be run")
    return sweep, code or code_of_run(backend)[0]

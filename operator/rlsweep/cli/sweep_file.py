"""Loads a Sweep file for a command, and prints its lint warnings."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlsweep.api.kubectl_yaml import Document
from rlsweep.api.loading import dotted, is_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.cli.options import warn
from rlsweep.client.definition import load_file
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

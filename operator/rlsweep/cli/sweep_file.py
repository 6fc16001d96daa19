"""Loads a Sweep file for a command, and prints its lint warnings."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlsweep.api.kubectl_yaml import Document
from rlsweep.api.loading import dotted, is_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.cli.options import warn
from rlsweep.client.definition import load_file
from rlsweep.client.lint import LintWarning, lint
from rlsweep.metrics.lines import printable


def load_and_warn(
    file: Path, changes: Sequence[str], check: Callable[[Sweep], Iterator[LintWarning]] = lint
) -> tuple[list[Sweep], list[Document]]:
    sweeps, documents = load_file(file, changes)
    for sweep, source in zip(sweeps, filter(is_sweep, documents), strict=True):
        for location, message in check(sweep):
            warn(printable(f"{file}:{source.line_of(location)}: {dotted(location)}: {message}"))
    return sweeps, documents

"""Shows an upload's progress: as a bar on a terminal, and as a line now and then anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rlsweep.cli.options import say

_SECONDS_BETWEEN_LINES = 5
_UNCHANGED = "the code is unchanged, so it is not sent again"


@contextlib.contextmanager
def transfer_progress() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(
        "{task.description} the code", *columns, console=Console(stderr=True), redirect_stdout=False
    )
    tasks: dict[str, progress.TaskID] = {}

    def show(what: str, done: int, total: int) -> None:
        if what == "unchanged":
            return say(_UNCHANGED)
        if what not in tasks:
            bars.start()
            tasks[what] = bars.add_task(what, total=total)
        bars.update(tasks[what], completed=done)

    try:
        yield show
    finally:
        if tasks:
            bars.stop()


def _lines() -> Callable[[str, int, int], None]:
    last = 0.0

    def show(what: str, done: int, total: int) -> None:
        nonlocal last
        if what == "unchanged":
            say(_UNCHANGED)
        elif (
            done == 0
            or (what, done) == ("uploading", total)
            or time.monotonic() - last >= _SECONDS_BETWEEN_LINES
        ):
            last = time.monotonic()
            say(f"{what} the code: {done / total:.0%} of {total / 2**20:,.1f} MiB")

    return show

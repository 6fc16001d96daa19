"""The output of a sweep's trials, as one stream of lines."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator

from rlsweep.client.backends.base import Backend, Log, Snapshot
from rlsweep.cluster.kube.resources import ApiError
from rlsweep.metrics.lines import lines_of, printable

# A trial's name and one of its lines.
Line = tuple[str, str]


def logs_by_trial(backend: Backend, trial: str | None = None) -> dict[str, list[Log]]:
    logs: dict[str, list[Log]] = {}
    for log in backend.logs(trial):
        logs.setdefault(log.trial, []).append(log)
    return logs


def read(backend: Backend, trial: str | None, tail: int | None) -> Iterator[Line]:
    logs = logs_by_trial(backend, trial)
    for each in backend.snapshot().trials:
        lines = (line for log in logs.get(each.name, []) for line in _lines(log, follow=False))
        yield from lines if tail is None else deque(lines, maxlen=tail)


def follow(
    backend: Backend, trial: str | None, tail: int | None, say: Callable[[str], None]
) -> Iterator[Line]:
    """Follow the logs across retries and new trials, until the trial or the sweep has finished."""
    # The queue is bounded, so that a slow reader pauses the streams instead of filling the memory.
    lines: queue.Queue[Line | BaseException | None] = queue.Queue(10_000)

    def copy(log: Log, skipped: int) -> None:
        try:
            for at, line in enumerate(_lines(log, follow=True)):
                if at >= skipped:
                    lines.put(line)
        except Exception as error:
            lines.put(error)

    def watch() -> None:
        try:
            seen: dict[str, threading.Thread] = {}
            waits: dict[str, str] = {}
            for number, state in enumerate(backend.snapshots()):
                earlier, waits = waits, _waits(state, trial)
                for reason in waits.keys() - earlier.keys():
                    say(printable(waits[reason]))
                trials = {each.name: each for each in state.trials if trial in (None, each.name)}
                try:
                    logs = backend.logs(trial, state)
                except ApiError as error:
                    if not error.transient:
                        raise
                    continue
                for log in logs:
                    if log.name in seen or log.trial not in trials:
                        continue
                    old = number == 0 and tail is not None
                    skipped = sum(1 for _ in lines_of(log.read(False))) - (tail or 0) if old else 0
                    thread = seen[log.name] = threading.Thread(target=copy, args=(log, skipped), daemon=True)
                    thread.start()
                    if trials[log.trial].status.ended:
                        thread.join()
                if state.over or (trial in trials and trials[trial or ""].status.ended):
                    break
            for thread in seen.values():
                thread.join()
            lines.put(None)
        except Exception as error:
            lines.put(error)

    threading.Thread(target=watch, daemon=True).start()
    while (item := lines.get()) is not None:
        if isinstance(item, BaseException):
            raise item
        yield item


def _waits(state: Snapshot, trial: str | None) -> dict[str, str]:
    """By reason, what keeps the followed trials from printing."""
    waits = {state.trouble: state.trouble} if state.trouble else {}
    for kind in ("Suspended",) if trial else ("Suspended", "Stalled"):
        if condition := state.sweep.status.condition(kind):
            waits[condition.reason] = f"{kind} ({condition.reason}): {condition.message}"
    for each in state.trials:
        if each.name == trial and each.status.attempt and (cause := each.status.attempt.waiting):
            waits[cause.reason] = f"{trial} is waiting ({cause.reason}): {cause.message}"
    return waits


def _lines(log: Log, *, follow: bool) -> Iterator[Line]:
    return ((log.trial, line.decode(errors="replace").rstrip("\r")) for line in lines_of(log.read(follow)))

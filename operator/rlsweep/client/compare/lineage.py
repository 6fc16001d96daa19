"""Finds the reports of the training that a continued sweep started from, so that its curves are whole."""

from collections.abc import Sequence

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Backend
from rlsweep.client.continuation import CONTINUES
from rlsweep.client.history import Reports, Say, reports_of

_GENERATIONS = 10


def earlier_reports(
    backend: Backend,
    sweep: Sweep,
    trials: list[Trial],
    wanted: Sequence[str],
    say: Say,
    depth: int = _GENERATIONS,
) -> dict[str, Reports]:
    """By the name of each trial, the reports up to the checkpoint that it started from."""
    if not depth or (name := (sweep.metadata.annotations or {}).get(CONTINUES)) is None:
        return {}
    earlier = backend.beside(name)
    try:
        state = earlier.snapshot()
        by_name = {trial.name: trial for trial in state.trials}
    except BadInput:
        by_name = {}
    starts = {trial.name: start for trial in trials if (start := trial.spec.start) and start.step is not None}
    # A trial's folder has its name, wherever the files have been moved.
    sources = {
        own: by_name[part]
        for own, start in starts.items()
        for part in start.checkpoint.split("/")
        if part in by_name
    }
    if not sources:
        say(
            f"the curves of {backend.name} begin at its checkpoints, because the sweep {name} is not beside "
            "it"
        )
        return {}
    distinct = list({source.name: source for source in sources.values()}.values())
    before = earlier_reports(earlier, state.sweep, distinct, wanted, say, depth - 1)
    found = {
        trial.name: reports
        for trial, reports, _ in reports_of(earlier, state.sweep.spec, distinct, wanted, say)
    }
    return {
        own: before.get(source.name, [])
        + [each for each in found.get(source.name, ()) if each[0] <= (starts[own].step or 0)]
        for own, source in sources.items()
    }

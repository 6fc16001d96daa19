"""Notices Trials that somebody has deleted, so that they are neither trained again nor missed in silence.

Unless they were still in memory, only the Sweep's status is left, and what they were has to be inferred.
"""

import hashlib
import itertools
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.search import EXHAUSTIVE
from rlsweep.api.status import Best, DeletedTrials, RankingResult, SweepStatus
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.api.values import normalise, to_json
from rlsweep.planning import gpu_time
from rlsweep.planning.attempts import template_hash
from rlsweep.planning.best import best_results
from rlsweep.planning.history import History, is_search_trial
from rlsweep.planning.samplers.progress import SearchProgress, short_hash, untried_grid
from rlsweep.planning.seeds.groups import Groups

_INDEXES_LISTED = 10
# An edit of one of these asks a finished sweep for more training.
_SEARCH_FIELDS = ("parameters", "constraints", "confirm")
# So does an edit of the limit that ended it.
_LIMITS = {
    reasons.DEADLINE_EXCEEDED: ("deadlineSeconds",),
    reasons.BUDGET_EXHAUSTED: ("maxGPUHours",),
    reasons.TOO_MANY_FAILURES: ("maxFailedTrials", "retries", "retryTrials", "trialTimeoutSeconds"),
}


@dataclass
class Losses:
    """What is known of a sweep's deleted Trials beyond its stored status."""

    # How many were deleted before they finished. Only those are replaced.
    replaced: int
    # The last copies of those that were deleted while they were in memory.
    copies: list[Trial] = field(default_factory=list)

    @classmethod
    def of(cls, status: SweepStatus) -> "Losses":
        deleted = status.deleted_trials.count if status.deleted_trials else 0
        return cls(max(status.next_index - status.trials.total - deleted, 0))

    def add(self, trial: Trial) -> None:
        self.replaced += not trial.status.ended
        self.copies.append(trial)


def notice_deletions(
    sweep: Sweep, stored: SweepStatus, history: History, losses: Losses, now: datetime
) -> None:
    """Update the Sweep's status from the one that was `stored`, and the Trials that are left."""
    spec, status, known = sweep.spec, sweep.status, stored.deleted_trials or DeletedTrials(count=0)
    missing = [at for at in range(max(stored.next_index, history.next_index)) if at not in history.by_index]
    status.deleted_gpu_hours, status.deleted_trials = stored.deleted_gpu_hours, stored.deleted_trials
    if len(missing) != stored.next_index - stored.trials.total:
        hours = (stored.gpu_hours or 0) - gpu_time.hours_used(spec, history, now)
        status.deleted_gpu_hours = hours if missing and hours > 0 else None
    if (count := max(len(missing) - losses.replaced, 0)) == known.count:
        return
    # So that the status is worked out again, even if the sweep has finished.
    status.observed_generation = None
    if not count:
        status.deleted_trials = None
        return
    copies = [trial for trial in losses.copies if trial.status.ended and trial.name not in history]
    unfinished = {trial.spec.index for trial in losses.copies if not trial.status.ended}
    searched = _searched(spec, stored, history, count)
    hashes = {*known.configurations, *(short_hash(t.spec.group_key) for t in copies if is_search_trial(t))}
    unknown = searched - known.searched - sum(map(is_search_trial, copies))
    hashes.update(map(short_hash, _lost_configurations(spec, history, hashes.copy(), unknown)))
    status.deleted_trials = DeletedTrials(
        count=count,
        searched=searched,
        indexes=[at for at in missing if at not in unfinished][:_INDEXES_LISTED],
        configurations=sorted(hashes)[: limits.DELETED_CONFIGURATIONS],
        results=_lost_results(spec, stored, history, copies, known),
    )
    if stored.ending and status.work_hash is None:
        status.work_hash = work_hash(sweep, history, stored.ending.reason)


def _searched(spec: SweepSpec, stored: SweepStatus, history: History, count: int) -> int:
    """How many of the `count` deleted trials were neither confirmations nor clones."""
    known = stored.deleted_trials or DeletedTrials(count=0)
    if stored.searched_trials is None and stored.observed_uid is None:
        # An earlier release wrote the status, and did not count them.
        most = spec.max_trials or (history.index(SearchProgress, spec).space.size or 0) * spec.group_size
        return min(count, max(most - history.searched, 0)) if spec.confirm or spec.search.pbt else count
    others = 0 if stored.searched_trials is None else stored.trials.total - stored.searched_trials
    others -= sum(not is_search_trial(trial) for trial in history if trial.spec.index < stored.next_index)
    return min(max(count - others - (known.count - known.searched), 0), count)


def _lost_configurations(spec: SweepSpec, history: History, known: Set[str], count: int) -> Iterator[str]:
    """The keys of those that have lost `count` trials between them, as far as that can be told."""
    last = max((trial.spec.index for trial in history if is_search_trial(trial)), default=-1)
    for key, group in sorted(
        history.index(Groups, spec).incomplete.items(), key=lambda item: max(item[1].searched)
    ):
        # The latest group may only be waiting for its other trials.
        if (
            count > 0
            and short_hash(key) not in known
            and (last not in group.searched or count % spec.group_size)
        ):
            count -= spec.group_size - len(group.searched)
            yield key
    progress, whole = history.index(SearchProgress, spec), max(-(-count // spec.group_size), 0)
    # A grid is tried in order, so what it has lost comes before what it has yet to try.
    if spec.algorithm in EXHAUSTIVE or (
        progress.untried is not None and progress.untried <= whole + len(known)
    ):
        first = [to_json(each) for each in progress.pending_first() if progress.space.holds(each)]
        rest = map(to_json, untried_grid(progress.space, progress.first_untried, progress.tried, known))
        keys = itertools.chain(
            (key for key in first if short_hash(key) not in known), (k for k in rest if k not in first)
        )
        yield from itertools.islice(keys, min(whole, limits.DELETED_CONFIGURATIONS))


def _lost_results(
    spec: SweepSpec, stored: SweepStatus, history: History, copies: list[Trial], known: DeletedTrials
) -> list[RankingResult]:
    """The finished results that cannot be worked out from the Trials that are left."""
    left = _by_key(*best_results(spec, history, []))
    if copies:
        before = _by_key(*best_results(spec, History(spec.scoring, [*history, *copies]), []))
    else:
        before = _by_key(stored.best, stored.rankings)
        if (
            spec.confirm
            and stored.condition("Complete")
            and stored.observed_uid is None
            and OBJECTIVE in before
        ):
            before[OBJECTIVE].confirmed = True
    lost = {result.name: result for result in known.results}
    for key, result in before.items():
        unfinished = result.cut_short or result.trial in history.active
        if not unfinished and (
            key not in left or (left[key].trial, left[key].value) != (result.trial, result.value)
        ):
            lost[key] = _better(spec, lost.get(key, result), result)
    return list(lost.values())


def results_with_lost(
    sweep: Sweep, history: History, active: list[Trial]
) -> tuple[Best | None, list[RankingResult]]:
    """The best results, among which those of the deleted Trials still compete."""
    best, rankings = best_results(sweep.spec, history, active)
    if sweep.status.deleted_trials is None:
        return best, rankings
    found = _by_key(best, rankings)
    for lost in sweep.status.deleted_trials.results:
        found[lost.name] = _better(sweep.spec, lost, found.get(lost.name, lost))
    first = found.get(OBJECTIVE)
    best = first and Best(**{name: value for name, value in first if name != "name"})
    return best, [found[ranking.name] for ranking in sweep.spec.rankings if ranking.name in found]


def _by_key(best: Best | None, rankings: list[RankingResult]) -> dict[str, RankingResult]:
    named = [RankingResult(name=OBJECTIVE, **dict(best))] if best else []
    return {result.name: result for result in (*named, *rankings)}


def _better(spec: SweepSpec, first: RankingResult, second: RankingResult) -> RankingResult:
    """A confirmed score is often lower than a lucky one from the search, and still outranks it."""
    sign = spec.scoring.metric_specs[first.name].sign
    return max(
        first,
        second,
        key=lambda r: (not r.cut_short, bool(r.confirmed), -(r.failed_seeds or 0), sign * r.value),
    )


def work_hash(sweep: Sweep, history: History, ending: str) -> str:
    """Of all that could ask for more training, once a sweep has finished for the reason `ending`."""
    spec, given, deleted = sweep.spec, sweep.spec.to_dict(), sweep.status.deleted_trials
    room = (spec.max_trials or limits.TRIALS) - history.searched - (deleted.searched if deleted else 0)
    parts: list[Any] = [given.get(name) for name in (*_SEARCH_FIELDS, *_LIMITS.get(ending, ()))]
    parts += [spec.search.first, spec.scoring.goal, room >= spec.group_size]
    parts += [template_hash(spec)] if ending == reasons.INSTALL_FAILED else []
    return f"{ending}/{hashlib.sha256(to_json(normalise(parts)).encode()).hexdigest()[:10]}"


def is_sealed(sweep: Sweep, history: History) -> bool:
    """Whether it finished, lost Trials and was not asked for more. Then their absence must start nothing."""
    stored = sweep.status.work_hash
    if sweep.status.deleted_trials is None or stored is None:
        return False
    return stored == work_hash(sweep, history, stored.partition("/")[0])


def deleted_cause(deleted: DeletedTrials | None) -> Cause | None:
    if deleted is None:
        return None
    one = deleted.count == 1
    listed = ", ".join(map(str, deleted.indexes)) + " and more" * (deleted.count > len(deleted.indexes))
    message = (
        f"{deleted.count} Trial{' was' if one else 's were'} deleted (index {listed}). Deleted trials are "
        "not trained again, and the best is kept, but their other results are lost; restore them from a "
        "backup, or run the sweep under a new name"
    )
    return Cause(reason=reasons.TRIALS_DELETED, message=message)

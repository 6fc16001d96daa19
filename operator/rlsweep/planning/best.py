"""Finds the best trial by the objective and by each ranking."""

import dataclasses
import itertools

from rlsweep.api import limits, reasons
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.status import Best, Interval, RankingResult, TaskResult
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning import gpu_time
from rlsweep.planning.code_versions import mixed_code
from rlsweep.planning.history import History, best_of
from rlsweep.planning.pbt import schedule
from rlsweep.planning.seeds import statistics
from rlsweep.planning.seeds.group_scores import GroupScore, Scorer, TaskName, all_done, fell_behind, leader
from rlsweep.planning.seeds.groups import Group, Groups, missing_tasks
from rlsweep.planning.seeds.noise import least_noise


def best_results(
    spec: SweepSpec, history: History, active: list[Trial]
) -> tuple[Best | None, list[RankingResult]]:
    results = {key: _best_of_search(spec, history, active, key) for key in spec.scoring.metric_specs}
    best = results.pop(OBJECTIVE, None)
    if spec.confirm:
        groups = history.index(Groups, spec)
        if done := confirmed_groups(spec, groups):
            best = _over_seeds(spec, groups, OBJECTIVE, sorted(filter(None, done)), confirmed=True)
    if not active and gpu_time.ended_by_budget(spec, history):
        best = best or _best_so_far(spec, history, OBJECTIVE)
        results = {key: found or _best_so_far(spec, history, key) for key, found in results.items()}
    if best and spec.search.pbt:
        best.schedule = schedule(history, history[best.trial])
    mixed = mixed_code(spec, history, active) is not None
    for result in filter(None, [best, *results.values()]):
        result.mixed_code = mixed or None
    return best, [RankingResult(name=name, **dict(result)) for name, result in results.items() if result]


def confirmed_groups(spec: SweepSpec, groups: Groups) -> list[GroupScore | None]:
    """The score of each group whose confirmations are all done. None if they left it without one."""
    return [
        group.confirmed
        for group in groups.confirming.values()
        if all_done(group.confirmations)
        and not (spec.confirm and missing_tasks(spec, group.confirmations, spec.confirm.seeds))
    ]


def _best_so_far(spec: SweepSpec, history: History, key: str) -> Best | None:
    """The best single trial, for when the budget has left no finished trial or group."""
    if (metric_spec := spec.scoring.metric_specs.get(key)) is None:
        return None
    trials = [
        t for t in history if t.status.phase == "Succeeded" or t.status.reason == reasons.BUDGET_EXHAUSTED
    ]
    # A task's own best comes first, since raw scores are not comparable between tasks.
    leaders = [
        best_of([t for t in trials if t.spec.task == task], key, metric_spec) for task in spec.task_names
    ]
    found = max(filter(None, leaders), key=spec.merit, default=None)
    return result_of(found, key).model_copy(update={"cut_short": True}) if found else None


def passed_over(spec: SweepSpec, history: History, best: Best) -> GroupScore | None:
    """A group that would have beaten the best, but for its failed seeds."""
    if best.seeds is None or best.trial not in history:
        return None
    groups, winner = history.index(Groups, spec), history[best.trial].spec
    if winner.confirmation:
        own = groups.by_configuration[winner.group_key].confirmed
        rivals = list(filter(None, map(_last_known, groups.confirming.values())))
    else:
        own = next(iter(groups.ranked[OBJECTIVE]), None)
        rivals = list(
            itertools.takewhile(lambda each: any(each.setbacks), reversed(groups.ranked[OBJECTIVE]))
        )
    better = [each for each in rivals if own and each.failed > own.failed and each.mean > own.mean]
    return min(better, key=lambda each: each.rank, default=None)


def _last_known(group: Group) -> GroupScore | None:
    """Its score in the search stands in for confirmations that have failed and left it without one."""
    searched = group.scores.get(OBJECTIVE)
    if group.confirmed or searched is None or not all_done(group.confirmations):
        return group.confirmed
    failed = sum(trial.status.failed_or_stopped for trial in group.confirmations.values())
    return dataclasses.replace(searched, failed=failed)


def result_of(trial: Trial, key: str) -> Best:
    score = trial.status.scores[key]
    assert score.value is not None
    uri = trial.uri(score.checkpoint)
    return Best(
        trial=trial.name,
        parameters=trial.spec.parameters,
        value=score.value,
        step=score.step,
        checkpoint=uri,
        checkpoint_step=score.checkpoint.step if score.checkpoint and uri else None,
        provenance=trial.status.provenance,
    )


def _best_of_search(spec: SweepSpec, history: History, active: list[Trial], key: str) -> Best | None:
    """The search's best group if it scores groups, or else its best trial that succeeded or still may."""
    if spec.scores_groups:
        groups = history.index(Groups, spec)
        return _over_seeds(spec, groups, key, groups.best(key, 1 + limits.TIED_GROUPS), confirmed=False)
    running = [
        trial
        for trial in active
        if not trial.spec.confirmation
        and (trial.status.verdict is None or trial.status.verdict.phase in ("Succeeded", "Pending"))
    ]
    ended = [history.leaders[key]] if key in history.leaders else []
    leader = best_of([*ended, *running], key, spec.scoring.metric_specs[key])
    return result_of(leader, key) if leader else None


def _over_seeds(
    spec: SweepSpec, groups: Groups, key: str, ranked: list[GroupScore], confirmed: bool
) -> Best | None:
    if not ranked:
        return None
    noise = least_noise(spec, groups, key, ranked)
    winner, worst = ranked[0], groups.worst[key, confirmed]
    result, samples = group_result(spec, groups, key, winner, noise), winner.samples(worst)
    result.tied_with = [
        other.best.name
        for other in ranked[1 : 1 + limits.TIED_GROUPS]
        if other.setbacks == winner.setbacks
        and (winner.failed or not statistics.differ(samples, other.samples(worst), noise))
    ]
    return result


def group_result(spec: SweepSpec, groups: Groups, key: str, group: GroupScore, noise: float) -> Best:
    """The group's mean and its interval. A seed's deviation is taken to be at least `noise`."""
    scorer, worst = groups.scorers[key], groups.worst[key, bool(group.best.spec.confirmation)]
    means, samples = list(map(statistics.mean, group.filled(worst))), group.samples(worst)
    result = result_of(group.best, key)
    result.trial_value, result.confirmed = result.value, group.best.spec.confirmation
    result.value, result.seeds = scorer.sign * statistics.mean(means), len(samples)
    result.failed_seeds = group.failed or None
    result.stopped_seeds = sum(t.status.stopped for pairs in group.by_task.values() for t, _ in pairs) or None
    # What a failed seed would have scored is a guess, so it supports neither an interval nor a test.
    if not group.failed and (ends := statistics.interval(samples, noise)):
        low, high = sorted(scorer.sign * end for end in ends)
        result.interval = Interval(low=low, high=high)
    if spec.tasks:
        result.tasks = [_task_result(scorer, key, scored, worst) for scored in group.by_task.values()]
    return result


def _task_result(
    scorer: Scorer, key: str, scored: list[tuple[Trial, float | None]], worst: dict[TaskName, float]
) -> TaskResult:
    trial = leader(scored)
    assert trial and trial.spec.task
    task = trial.spec.task
    values = [
        scorer.raw(task, worst[task]) if score is None else result_of(t, key).value for t, score in scored
    ]
    return TaskResult(
        name=task,
        value=statistics.mean(values),
        trial=trial.name,
        checkpoint=result_of(trial, key).checkpoint,
        pruned=fell_behind(trial.status) or None,
    )

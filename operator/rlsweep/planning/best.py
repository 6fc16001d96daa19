"""Finds the best trial by the objective and by each ranking."""

from rlsweep.api import limits
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import Best, Interval, RankingResult, SweepSpec
from rlsweep.api.trial import Trial
from rlsweep.planning.history import History, best_of
from rlsweep.planning.pbt import schedule
from rlsweep.planning.seeds import statistics
from rlsweep.planning.seeds.groups import Groups, GroupScore, all_done


def best_results(
    spec: SweepSpec, history: History, active: list[Trial]
) -> tuple[Best | None, list[RankingResult]]:
    results = {key: _best_of_search(spec, history, active, key) for key in spec.scoring.metric_specs}
    best = results.pop(OBJECTIVE, None)
    if spec.confirm:
        groups = history.index(Groups, spec)
        done = [
            group.confirmed
            for group in groups.confirming.values()
            if len(group.confirmations) >= spec.confirm.seeds and all_done(group.confirmations)
        ]
        if done:
            best = _over_seeds(
                spec, OBJECTIVE, sorted(filter(None, done)), groups.worst.get((OBJECTIVE, True), 0)
            )
    if best and spec.search.pbt:
        best.schedule = schedule(history, history[best.trial])
    return best, [RankingResult(name=name, **dict(result)) for name, result in results.items() if result]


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
    )


def _best_of_search(spec: SweepSpec, history: History, active: list[Trial], key: str) -> Best | None:
    """The search's best group or, without repeats, its best trial that has succeeded or still may."""
    if spec.repeats > 1:
        groups = history.index(Groups, spec)
        return _over_seeds(
            spec, key, groups.best(key, 1 + limits.TIED_GROUPS), groups.worst.get((key, False), 0)
        )
    running = [
        trial
        for trial in active
        if not trial.spec.confirmation
        and (trial.status.verdict is None or trial.status.verdict.phase in ("Succeeded", "Pending"))
    ]
    ended = [history.leaders[key]] if key in history.leaders else []
    leader = best_of([*ended, *running], key, spec.scoring.metric_specs[key])
    return result_of(leader, key) if leader else None


def _over_seeds(spec: SweepSpec, key: str, ranked: list[GroupScore], worst: float) -> Best | None:
    if not ranked:
        return None
    winner, sign = ranked[0], spec.scoring.metric_specs[key].sign
    signed = winner.values(worst)
    values = [sign * value for value in signed]
    result = result_of(winner.best, key)
    result.value, result.seeds, result.failed_seeds = (
        statistics.mean(values),
        len(values),
        winner.failed or None,
    )
    if ends := statistics.interval(values):
        result.interval = Interval(low=ends[0], high=ends[1])
    result.tied_with = [
        other.best.name
        for other in ranked[1 : 1 + limits.TIED_GROUPS]
        if other.rank[:2] == winner.rank[:2] and not statistics.differ(signed, other.values(worst))
    ]
    return result

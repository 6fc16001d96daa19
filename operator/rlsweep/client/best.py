"""Finds the best trial, by the sweep's objective or by any other metric spec."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from rlsweep.api import limits
from rlsweep.api.base import suggest
from rlsweep.api.loading import BadInput
from rlsweep.api.scoring import OBJECTIVE, MetricSpec
from rlsweep.api.status import Best
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Checkpoint, Score, Trial, TrialStatus
from rlsweep.client import rescoring
from rlsweep.client.backends.base import Backend
from rlsweep.metrics.scores import is_evaluation
from rlsweep.metrics.trial_warnings import never_reported
from rlsweep.planning.best import best_results
from rlsweep.planning.history import History
from rlsweep.planning.pbt import schedule

# The name of the temporary ranking that holds the requested metric spec.
_QUERY = "asked"
# A finished Trial records its latest checkpoint, but not always that checkpoint's step.
_UNKNOWN_STEP = -1


def metric_spec_for(sweep: Sweep, ranking: str | None, **given: Any) -> MetricSpec:
    """The metric spec of the ranking, or else of the objective, with the given fields overriding its own."""
    known = sweep.spec.scoring.metric_specs
    if ranking is not None and ranking not in known:
        cure = suggest(ranking, known) if known else "choose a metric with --metric and --mode"
        raise BadInput(f"{sweep.metadata.name} has no ranking {ranking}; {cure}")
    given = {key: value for key, value in given.items() if value is not None}
    base = known.get(ranking or OBJECTIVE)
    if "metric" in given and (base is None or base.metric != given["metric"]):
        base = None
    if base is None and "metric" not in given:
        raise BadInput(f"{sweep.metadata.name} has no objective; choose a metric with --metric and --mode")
    if base is None and "mode" not in given:
        raise BadInput(f"is a higher {given['metric']} better? Add --mode max or --mode min")
    try:
        return MetricSpec.model_validate((base.to_dict() if base else {}) | given)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{first['loc'][0]}: {first['msg'].replace('Input should', 'must')}") from None


def best_by(
    backend: Backend, sweep: Sweep, metric_spec: MetricSpec, say: Callable[[str], None]
) -> Best | None:
    """The result that the sweep would have given if `metric_spec` had been one of its rankings."""
    stored = {OBJECTIVE: sweep.status.best} | {result.name: result for result in sweep.status.rankings}
    for key, known in sweep.spec.scoring.metric_specs.items():
        if known == metric_spec:
            return stored.get(key)
    if sweep.spec.confirm:
        say("this result comes from the search, and was not confirmed on fresh seeds")
    state = backend.snapshot()
    candidates = [
        t for t in state.trials if t.status.phase not in ("Pruned", "Failed") and t.status.step is not None
    ]
    if not candidates:
        return None
    scores = _scores(backend, state.sweep.spec, candidates, metric_spec, say)
    spec = _spec_with(state.sweep.spec, rankings=[{"name": _QUERY, **metric_spec.to_dict()}])
    rescored = [_with_score(trial, scores.get(trial.name)) for trial in state.trials]
    history = History(spec.scoring, rescored)
    found = best_results(spec, history, list(history.active.values()))[1]
    if not found:
        return None
    best = Best(**{key: value for key, value in found[0] if key != "name"})
    if best.checkpoint_step == _UNKNOWN_STEP:
        best.checkpoint_step = None
    if spec.search.pbt:
        best.schedule = schedule(history, history[best.trial])
    return best


def _scores(
    backend: Backend,
    spec: SweepSpec,
    trials: list[Trial],
    metric_spec: MetricSpec,
    say: Callable[[str], None],
) -> dict[str, Score]:
    scores = {t.name: score for t in trials if (score := _score_from_status(t, metric_spec))}
    # The status does not say at which step the last evaluation was.
    replayable = spec.trainer.bundled and is_evaluation(metric_spec.metric) and trials[0].spec.folder
    rest = [trial for trial in trials if replayable or trial.name not in scores]
    if not rest:
        return scores
    query_spec = _spec_with(spec, rankings=[{"name": _QUERY, **metric_spec.to_dict()}, *_kept_rankings(spec)])
    if spec.trainer.bundled and rest[0].spec.folder:
        replayed = rescoring.from_folders(backend, query_spec, rest)
        if not scores and not any(_QUERY in status.scores for status in replayed.values()):
            replayed = rescoring.from_folders(backend, query_spec, rest, every_metric=True)
    else:
        replayed = rescoring.from_logs(backend, query_spec, rest)
    gaps = [t.name for t in rest if t.name not in replayed or has_gaps(replayed[t.name], t.status)]
    lost = [name for name in gaps if name not in scores]
    scores |= {n: s.scores[_QUERY] for n, s in replayed.items() if _QUERY in s.scores and n not in gaps}
    cure = "in your next Sweep, add the metric to spec.rankings so that it is scored while trials run"
    if lost and len(lost) == len(trials):
        raise BadInput(f"the trials' reports are gone, and a Trial stores only its last one; {cure}")
    if not scores:
        raise BadInput(never_reported(metric_spec.metric, {n for t in trials for n in t.status.metrics}))
    if lost:
        say(
            f"{len(lost)} of {len(trials)} trials, such as {lost[0]}, are left out, "
            f"because some or all of their reports are gone; {cure}"
        )
    return scores


def _score_from_status(trial: Trial, metric_spec: MetricSpec) -> Score | None:
    """The score, if the Trial's status is enough to compute it."""
    status = trial.status
    if (metric_spec.scope, metric_spec.window) != ("Last", 1) or metric_spec.metric not in status.metrics:
        return None
    named = [status.progress.checkpoint, *(score.checkpoint for score in status.scores.values())]
    latest = next((each for each in named if each and trial.uri(each) == status.checkpoint), None)
    if latest is None and status.checkpoint:
        path = status.checkpoint.removeprefix(f"{trial.spec.folder}/")
        latest = Checkpoint(path=path, step=_UNKNOWN_STEP)
    return Score(value=status.metrics[metric_spec.metric], step=status.step or 0, checkpoint=latest)


def _kept_rankings(spec: SweepSpec) -> list[dict[str, Any]]:
    # With reports: KeyValue, the metrics that the spec names determine where each step begins.
    kept = [ranking.to_dict() for ranking in spec.rankings if ranking.name != _QUERY]
    return kept[: limits.RANKINGS - 1]


def has_gaps(replayed: TrialStatus, stored: TrialStatus) -> bool:
    """Whether the log is missing its start, as happens when it is rotated, or its end."""
    if replayed.curve and stored.curve and replayed.curve[0] != stored.curve[0]:
        return True
    return stored.ended and (replayed.step or 0) < (stored.step or 0)


def _spec_with(spec: SweepSpec, **fields: Any) -> SweepSpec:
    return SweepSpec.model_validate(spec.to_dict() | fields)


def _with_score(trial: Trial, score: Score | None) -> Trial:
    scores = {key: kept for key, kept in trial.status.scores.items() if key == OBJECTIVE}
    scores |= {_QUERY: score} if score else {}
    return trial.model_copy(update={"status": trial.status.model_copy(update={"scores": scores})})

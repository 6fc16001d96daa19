"""How noisy a seed is at the least, judged by more than the few seeds of the best group.

An RL run often either learns or does not. A few seeds can all land on one side, and then agree far better
than the next ones would.
"""

import math

from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import SweepSpec
from rlsweep.planning.seeds.curve_summary import summarise
from rlsweep.planning.seeds.group_scores import GroupScore, Scorer
from rlsweep.planning.seeds.groups import Groups
from rlsweep.planning.seeds.statistics import deviation, mean

_GROUPS, _CURVES = 4, 8


def least_noise(spec: SweepSpec, groups: Groups, key: str, ranked: list[GroupScore]) -> float:
    """The standard deviation between the leading groups' seeds, or within their curves if that is more."""
    leading = [score for score in ranked[:_GROUPS] if not (score.failed or score.pruned)]
    between = []
    for score in leading:
        samples = score.samples({})
        # A confirmed group's seeds in the search were lucky, but they still show how far seeds can differ.
        searched = groups.by_configuration[score.best.spec.group_key].scores.get(key)
        if searched and searched is not score and not (searched.failed or searched.pruned):
            samples += searched.samples({})
        between += [deviation(samples)] if len(samples) > 1 else []
    noise, objective = mean(between or [0]), spec.objective
    if leading and objective and key == OBJECTIVE and objective.scope != "Average":
        within = mean([_within_curves(score, groups.scorers[key]) for score in leading])
        noise = max(noise, within / math.sqrt(objective.window))
    return noise


def _within_curves(score: GroupScore, scorer: Scorer) -> float:
    """How much the group's score for one seed would differ if it were taken a report sooner or later."""
    by_task = []
    for task, scored in score.by_task.items():
        curves = [summarise(trial.status) for trial, _ in scored[:_CURVES]]
        size, count = math.hypot(*(each.jump_size for each in curves)), sum(each.jumps for each in curves)
        by_task.append(size / math.sqrt(count or 1) / scorer.unit(task))
    return math.hypot(*by_task) / len(by_task)

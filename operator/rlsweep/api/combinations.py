"""The rules for which search methods can be combined. Each is checked on a SweepSpec."""

from rlsweep.api.base import Rule
from rlsweep.api.search import ADAPTIVE, cel_names

_PBT = "has(self.search.pbt)"
_ADAPTIVE = f"(has(self.search.algorithm) && self.search.algorithm in {cel_names(ADAPTIVE)})"

SEED_CONFLICT = "repeats and confirm give each trial its own seed, which an RLlib seed overrides; remove seed"

COMBINATION_RULES = (
    Rule(
        "objective",
        f"{', '.join(ADAPTIVE)}, PBT, pruning and confirm compare trials by their score; add an objective",
        f"has(self.objective) || !({_ADAPTIVE} || {_PBT} || has(self.pruning) || has(self.confirm))",
        lambda s: s.objective or not (s.algorithm in ADAPTIVE or s.search.pbt or s.pruning or s.confirm),
    ),
    Rule(
        "maxTrials",
        "maxTrials counts every repeat, so it is too low for even one configuration; raise it to a "
        "multiple of repeats",
        "!has(self.maxTrials) || self.maxTrials >= self.repeats",
        lambda s: s.max_trials is None or s.max_trials >= s.repeats,
    ),
    Rule(
        "maxTrials",
        "maxTrials counts the trials of every task, so it is too low for even one configuration; raise it "
        "to a multiple of repeats times the number of tasks",
        "!has(self.maxTrials) || self.maxTrials >= self.repeats * size(self.tasks)",
        lambda s: s.max_trials is None or s.max_trials >= s.repeats * len(s.tasks),
    ),
    Rule(
        "tasks",
        "PBT clones single trials, so it cannot train one configuration on several tasks; remove tasks",
        f"!{_PBT} || size(self.tasks) == 0",
        lambda s: not (s.search.pbt and s.tasks),
    ),
    Rule(
        "pruning",
        "pruning a seed would leave its configuration with no mean; use confirm instead of repeats",
        "!has(self.pruning) || self.repeats == 1",
        lambda s: not s.pruning or s.repeats == 1,
    ),
    Rule(
        "parameters",
        SEED_CONFLICT,
        "!has(self.trainer.rllib) || (self.repeats == 1 && !has(self.confirm)) || "
        "self.parameters.all(p, p.name != 'seed')",
        lambda s: not (s.trainer.rllib and s.over_seeds) or all(p.name != "seed" for p in s.parameters),
    ),
    Rule(
        "pruning",
        "PBT already replaces weak trials, and pruning would only shrink its population; remove pruning",
        f"!({_PBT} && has(self.pruning))",
        lambda s: not (s.search.pbt and s.pruning),
    ),
    Rule(
        "search",
        "PBT finds a schedule, so training again with only its final parameters would not reproduce the "
        "result; remove repeats and confirm",
        f"!{_PBT} || (self.repeats == 1 && !has(self.confirm))",
        lambda s: not (s.search.pbt and s.over_seeds),
    ),
    Rule(
        "search",
        "PBT needs a population and parameters to perturb; give parameters, and maxTrials of at least 2",
        f"!{_PBT} || (size(self.parameters) > 0 && (!has(self.maxTrials) || self.maxTrials > 1))",
        lambda s: not s.search.pbt or (s.parameters and s.max_trials != 1),
    ),
    Rule(
        "objective.scope",
        "PBT trials start at different steps, so their averages are not comparable; use Last or Best",
        f"!({_PBT} && has(self.objective) && self.objective.scope in ['Average', 'average'])",
        lambda s: not (s.search.pbt and s.objective and s.objective.scope == "Average"),
    ),
)

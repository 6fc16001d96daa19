"""Specs that both the API server and rlsweep must refuse, each with words that the error must hold."""

from sweeps import SCORE, grid

RLLIB = {"algorithm": "PPO", "env": "CartPole-v1"}
X = grid(x=[1, 2])
PBT = {"search": {"algorithm": "PBT", "pbt": {"interval": 2}}, "parameters": X, "maxTrials": 2}
SCORED = {"objective": SCORE}
ASHA = {"pruning": {"algorithm": "ASHA"}}
TASKS = {"tasks": [{"name": "a"}, {"name": "b"}]}
CONFIRM = {"confirm": {"top": 2, "seeds": 2}}


def _range(**bounds):
    return {"maxTrials": 2, "parameters": [{"name": "x", **bounds}]}


BAD_SPECS = {
    "no kind of trainer": ({"trainer": {}}, "spec.trainer", "exactly one"),
    "two trainers": ({"trainer": {"command": ["a"], "rllib": RLLIB}}, "spec.trainer", "exactly one"),
    "name in retryTrials": ({"retryTrials": {"test-1a2b3-0": 1}}, "spec.retryTrials", "index of a trial"),
    "empty command": ({"trainer": {"command": []}}, "spec.trainer.command", "at least 1"),
    "number in command": ({"trainer": {"command": ["sleep", 1]}}, "spec.trainer.command[1]", ""),
    "bad import path": ({"trainer": {"trainable": "train.py"}}, "spec.trainer.trainable", "match"),
    "KeyValue for RLlib": ({"trainer": {"rllib": RLLIB, "reports": "keyvalue"}}, "reports", "command"),
    "args for RLlib": ({"trainer": {"rllib": RLLIB, "args": "hydra"}}, "spec.trainer", "command"),
    "files for RLlib": (
        {"trainer": {"rllib": RLLIB}, "checkpoints": {"files": "*"}},
        "checkpoints",
        "command",
    ),
    "files outside": ({"checkpoints": {"files": "a/../../*"}}, "spec.checkpoints.files", "inside"),
    "files by placeholder": ({"checkpoints": {"files": "${trial.dir}/*"}}, "checkpoints.files", "inside"),
    "code from nowhere": ({"trainer": {"command": ["a"], "code": {}}}, "trainer.code", "exactly one"),
    "export of a command": ({"trainer": {"command": ["a"], "export": ["ONNX"]}}, "trainer", "export"),
    "unknown field": ({"paralelism": 2}, "spec.paralelism", "unknown field"),
    "snake case": ({"max_trials": 2}, "spec.max_trials", "unknown field"),
    "zero parallelism": ({"parallelism": 0}, "spec.parallelism", "greater than or equal to 1"),
    "no trials in a pod": ({"trialsPerPod": 0}, "spec.trialsPerPod", "greater than or equal to 1"),
    "both pod fields": ({"trialsPerPod": 2, "podsPerTrial": 2}, "podsPerTrial", "remove trialsPerPod"),
    "quoted count": ({"parallelism": "2"}, "spec.parallelism", "integer"),
    "too many trials": ({"maxTrials": 100_001}, "spec.maxTrials", "100000"),
    "bad mode": ({"objective": {"metric": "a", "mode": "Maximize"}}, "spec.objective.mode", "Max"),
    "no mode": ({"objective": {"metric": "a"}}, "spec.objective.mode", "equired"),
    "zero window": ({"objective": SCORE | {"window": 0}}, "spec.objective.window", "1"),
    "no values": ({"parameters": [{"name": "x"}]}, "spec.parameters[0]", "exactly one"),
    "empty values": ({"parameters": grid(x=[])}, "spec.parameters[0].values", "at least 1"),
    "two kinds": (_range(values=[1], int={"min": 1, "max": 2}), "spec.parameters[0]", "exactly one"),
    "same name": ({"parameters": X + X}, "spec.parameters", "same name"),
    "too many parameters": ({"parameters": grid(**{f"p{n}": [1] for n in range(65)})}, "parameters", "64"),
    "min above max": (_range(float={"min": 2, "max": 0.5}), "spec.parameters[0].float.min", "swap"),
    "int min above max": (_range(int={"min": 2, "max": 1}), "spec.parameters[0].int.min", "swap"),
    "log from zero": (_range(float={"min": 0, "max": 1, "log": True}), "float.min", "above 0"),
    "log with step": (_range(int={"min": 1, "max": 9, "log": True, "step": 2}), "int.step", "exclude"),
    "zero step": (_range(float={"min": 0, "max": 1, "step": 0}), "float.step", "greater than 0"),
    "fraction as int": (_range(int={"min": 0.5, "max": 2}), "int.min", "integer"),
    "quoted bound": (_range(float={"min": "1e-5", "max": 1}), "float.min", "number"),
    "no budget": ({"parameters": X, "search": {"algorithm": "random"}}, "spec.maxTrials", "needed"),
    "endless grid": (
        _range(float={"min": 0, "max": 1}) | {"search": {"algorithm": "Grid"}},
        "spec.parameters",
        "step",
    ),
    "when on a later one": (
        {"parameters": [{"name": "z", "values": [1], "when": {"parameter": "x", "values": [1]}}, *X]},
        "spec.parameters",
        "earlier",
    ),
    "same ranking": ({"rankings": [SCORE | {"name": "a"}] * 2}, "spec.rankings", "same name"),
    "reserved ranking": ({"rankings": [SCORE | {"name": "objective"}]}, "rankings[0].name", "reserved"),
    "quoted stop": ({"stop": {"a": "3"}}, "spec.stop.a", "without quotes"),
    "stop on a list": ({"stop": {"a": [3]}}, "spec.stop.a", ""),
    "stop on true": ({"stop": {"a": True}}, "spec.stop.a", ""),
    "stop with a typo": ({"stop": {"a": {"atmost": 3}}}, "spec.stop.a", "atMost"),
    "two storages": ({"storage": {"claimName": "a", "uri": "s3://b"}}, "spec.storage", "exactly one"),
    "bucket for a command": ({"storage": {"uri": "s3://b"}}, "spec.storage", "claimName"),
    "bad scheme": ({"trainer": {"rllib": RLLIB}, "storage": {"uri": "http://b"}}, "storage.uri", "s3"),
    "bare gpu": ({"resources": {"limits": {"gpu": 1}}}, "spec.resources", "nvidia.com/gpu"),
    "requested gpu": ({"resources": {"requests": {"nvidia.com/gpu": 1}}}, "spec.resources", "limits"),
    "bad quantity": ({"resources": {"limits": {"memory": "2GB"}}}, "resources.limits.memory", "2GB"),
    "TPE with no objective": ({"search": {"algorithm": "tpe"}, "maxTrials": 2}, "spec.objective", "compare"),
    "pruning with no objective": (ASHA, "spec.objective", "compare"),
    "confirm with no objective": (CONFIRM, "spec.objective", "compare"),
    "PBT with no objective": (PBT, "spec.objective", "compare"),
    "no room for the repeats": ({"repeats": 3, "maxTrials": 2}, "spec.maxTrials", "every repeat"),
    "logit up to one": (_range(float={"min": 0.9, "max": 1, "logit": True}), "float.logit", "below 1"),
    "logit and log": (
        _range(float={"min": 0.1, "max": 0.9, "logit": True, "log": True}),
        "float.logit",
        "excludes",
    ),
    "values and an expression": (_range(values=[1], expression="2"), "spec.parameters[0]", "exactly one"),
    "GP with no objective": ({"search": {"algorithm": "gp"}, "maxTrials": 2}, "spec.objective", "compare"),
    "same task": ({"tasks": [{"name": "a"}] * 2}, "spec.tasks", "same name"),
    "empty range": (
        {"tasks": [{"name": "a", "range": {"low": 1, "high": 1}}]},
        "tasks[0].range.low",
        "below",
    ),
    "no room for the tasks": (TASKS | {"repeats": 2, "maxTrials": 3}, "spec.maxTrials", "every task"),
    "PBT on tasks": (SCORED | PBT | TASKS, "spec.tasks", "remove tasks"),
    "a path to start from": ({"startFrom": "runs/a/checkpoint"}, "spec.startFrom", "file"),
    "two kinds of start": (
        {"startFrom": "pvc://a/b", "startPoints": [{"checkpoint": "pvc://a/b"}]},
        "spec.startPoints",
        "remove one",
    ),
    "a step without a start": ({"startStep": 3}, "spec.startStep", "add startFrom"),
    "no GPU-hours": ({"maxGPUHours": 0}, "spec.maxGPUHours", "greater than 0"),
    "a name in stopTrials": ({"stopTrials": ["test-1"]}, "spec.stopTrials[0]", "integer"),
    "zero repeats": ({"repeats": 0}, "spec.repeats", "greater than or equal to 1"),
    "pruned repeats": (SCORED | ASHA | {"repeats": 2}, "spec.pruning", "use confirm"),
    "confirm on a swept seed": (
        SCORED | CONFIRM | {"trainer": {"rllib": RLLIB}, "parameters": grid(seed=[1, 2])},
        "spec.parameters",
        "remove seed",
    ),
    "no reduction": (
        SCORED | {"pruning": {"algorithm": "ASHA", "reductionFactor": 1}},
        "spec.pruning.reductionFactor",
        "greater than 1",
    ),
    "PBT with no interval": (SCORED | PBT | {"search": {"algorithm": "PBT"}}, "spec.search.pbt", "interval"),
    "pbt with no PBT": (SCORED | PBT | {"search": {"pbt": {"interval": 2}}}, "spec.search.pbt", "both"),
    "PBT of most": (
        SCORED | PBT | {"search": {"algorithm": "PBT", "pbt": {"interval": 2, "quantile": 0.6}}},
        "spec.search.pbt.quantile",
        "0.5",
    ),
    "pruned PBT": (SCORED | PBT | ASHA, "spec.pruning", "remove pruning"),
    "repeated PBT": (SCORED | PBT | {"repeats": 2}, "spec.search", "schedule"),
    "confirmed PBT": (SCORED | PBT | CONFIRM, "spec.search", "schedule"),
    "PBT of one": (SCORED | PBT | {"maxTrials": 1}, "spec.search", "population"),
    "PBT of nothing": (SCORED | PBT | {"parameters": []}, "spec.search", "perturb"),
    "PBT by average": (PBT | {"objective": SCORE | {"scope": "Average"}}, "spec.objective.scope", "Last"),
}

"""Works out again, from the stored Trials alone, what the pruner should have decided at a rung."""

import itertools
import statistics


def judged_rungs(status):
    return [rung for rung in status.get("rungs", []) if "place" in rung]


def check_verdict(plot, score, trials, running, trial, rung, pruned):
    """`score(trial, step)` is a trial's true score at a step."""
    others = {
        other["place"]: (each, other)
        for each in trials
        for other in judged_rungs(each["status"])
        if other["level"] == rung["level"]
    }
    assert rung["place"] not in others, "two trials have the same place at a rung"
    void = {
        other["place"]: (each, other)
        for each in [*trials, trial]
        for other in each["status"].get("droppedRungs", [])
        if other["level"] == rung["level"]
    }
    assert rung["place"] not in void, "a trial took the place of a dropped rung"
    earlier = [others.get(place) for place in range(rung["place"]) if place not in void]
    if None in earlier:
        # Trials are written side by side, so one that this was compared with is not stored yet.
        return

    def scores(each, last):
        rungs = [*each["status"].get("rungs", []), *each["status"].get("droppedRungs", [])]
        steps = sorted({r["step"] for r in rungs if r["level"] <= last["level"]})
        return [plot.sign * score(each, step) for step in steps]

    # With a reductionFactor of 2, ASHA's threshold is a median too.
    asha = plot.spec["pruning"]["algorithm"] == "ASHA"
    own, fewest = (scores(trial, rung)[-1], 1) if asha else (max(scores(trial, rung)), 3)
    spared = trial["spec"]["index"] == plot.stopped and rung["step"] == plot.steps - 1

    def rivals(pairs):
        return [scores(*pair)[-1] if asha else statistics.fmean(scores(*pair)) for pair in pairs]

    def behind(theirs):
        return len(theirs) >= fewest and own < statistics.median(theirs) and not spared

    # Another trial's restart may have come after this verdict, and yet have been stored first.
    unsure = [
        (each, other)
        for place, (each, other) in void.items()
        if place < rung["place"] and each["spec"] != trial["spec"] and each in running
    ]
    subsets = (some for size in range(len(unsure) + 1) for some in itertools.combinations(unsure, size))
    assert any(pruned == behind(rivals([*earlier, *some])) for some in subsets), (
        f"the pruner was wrong about {own} among {rivals(earlier)}"
    )

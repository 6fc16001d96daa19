"""What 100 trainings buy when true values and the luck of a seed are both standard normal."""

import argparse
import random
import statistics
from typing import Any

from dry_run import dry_run

from rlsweep.api.trial import Trial

PLANS: dict[str, dict[str, Any]] = {
    "100 single runs": {"maxTrials": 100},
    "20 configurations, `repeats: 5`": {"maxTrials": 100, "repeats": 5},
    "75 runs, `confirm: {top: 5, seeds: 5}`": {"maxTrials": 75, "confirm": {"top": 5, "seeds": 5}},
}


def sweep(seed: int, plan: dict[str, Any]) -> tuple[float, float, bool | None]:
    """The pick's true value, by how much it is overstated, and whether the interval holds it."""
    rng, truth = random.Random(seed), statistics.NormalDist().inv_cdf

    def curve(trial: Trial) -> list[float]:
        return [truth(trial.spec.parameters["x"]) + rng.gauss(0, 1)]

    parameters = [{"name": "x", "float": {"min": 0, "max": 1}}]
    best, _ = dry_run(curve, parameters=parameters, search={"seed": seed}, **plan)
    true = truth(best.parameters["x"])
    held = best.interval.low <= true <= best.interval.high if best.interval else None
    return true, best.value - true, held


def mean_and_error(values: list[float]) -> str:
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values) / len(values) ** 0.5:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000)
    count = parser.parse_args().sweeps
    print("| plan | true value of the pick | overstated by | interval holds the truth |\n|---|---|---|---|")
    for name, plan in PLANS.items():
        true, overstated, held = map(list, zip(*(sweep(seed, plan) for seed in range(count)), strict=True))
        coverage = "no interval" if None in held else f"{statistics.mean(held):.1%}"
        print(f"| {name} | {mean_and_error(true)} | {mean_and_error(overstated)} | {coverage} |", flush=True)


if __name__ == "__main__":
    main()

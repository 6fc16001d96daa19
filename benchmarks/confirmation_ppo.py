"""What 30 trainings of PPO buy: each plan's pick, as reported and as trained on seeds that it never saw."""

import argparse
import statistics
from typing import Any

from replay_ppo import curves_by_set, replay

PLANS: dict[str, dict[str, Any]] = {
    "30 single runs": {},
    "10 configurations, `repeats: 3`": {"maxTrials": 30, "repeats": 3},
    "18 runs, `confirm: {top: 4, seeds: 3}`": {"maxTrials": 18, "confirm": {"top": 4, "seeds": 3}},
    "15 runs, `confirm: {top: 3, seeds: 5}`": {"maxTrials": 15, "confirm": {"top": 3, "seeds": 5}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=200)
    count, curves = parser.parse_args().sweeps, curves_by_set()
    print("| plan | reported return | on unseen seeds | overstated by |\n|---|---|---|---|")
    for name, plan in PLANS.items():
        sweeps = [replay(curves, draw, **plan) for draw in range(count)]
        reported = statistics.mean(each.reported for each in sweeps)
        unseen = statistics.mean(each.on_unseen_seeds for each in sweeps)
        print(f"| {name} | {reported:.0f} | {unseen:.0f} | {reported - unseen:.0f} |", flush=True)


if __name__ == "__main__":
    main()

"""How good a configuration each search finds on ARLBench's real trainings, and how honest its score is.

TABLES is a folder of tables from results_combined/sobol of github.com/automl/arlbench (branch experiments).
"""

import argparse
import multiprocessing
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from arlbench_task import Point, Task
from dry_run import dry_run
from scipy import stats
from threadpoolctl import threadpool_limits

PARALLELISM = 4
BUDGETS = (32, 100)
# The sampler, and confirm's top and seeds. Each budget pays for the confirmations first.
PLANS: dict[int, list[tuple[str, int, int]]] = {
    budget: [
        ("Random", 0, 0),
        *((sampler, *confirm) for sampler in ("Random", "TPE", "GP") for confirm in ((1, 4), (4, 3))),
        *([("Random", 5, 4)] if budget == 100 else []),
    ]
    for budget in BUDGETS
}
PEERS = ("TPESampler", "GPSampler")
# Optuna has no confirm, so the benchmark also does one for it.
PEER_CONFIRM = {32: (4, 3), 100: (5, 4)}

task_of = cache(Task)


@dataclass(frozen=True)
class Outcome:
    """Of one sweep, on its table's scale."""

    true: float
    reported: float
    # Whether the interval holds the truth, its width, and the width of Student's from the same seeds.
    interval: tuple[bool, float, float] | None = None


Row = tuple[int, str]


def plan_name(sampler: str, top: int, seeds: int) -> str:
    return sampler + (f", `confirm: {{top: {top}, seeds: {seeds}}}`" if top else "")


def ours(task: Task, seed: int, budget: int, sampler: str, top: int, seeds: int) -> Outcome:
    best, trials = dry_run(
        lambda trial: task.train(trial.spec.parameters, trial.spec.seed),
        parameters=task.parameters,
        search={"algorithm": sampler, "seed": seed},
        confirm={"top": top, "seeds": seeds} if top else None,
        maxTrials=budget - top * seeds,
        parallelism=PARALLELISM,
    )
    assert len(trials) == budget
    true, reported = task.scaled(task.truth(best.parameters)), task.scaled(best.value)
    if best.interval is None:
        return Outcome(true, reported)
    own = [t for t in trials if t.spec.confirmation and t.spec.parameters == best.parameters]
    student = 2 * stats.t.ppf(0.975, seeds - 1) * stats.sem([task.scaled(t.status.value or 0) for t in own])
    low, high = task.scaled(best.interval.low), task.scaled(best.interval.high)
    return Outcome(true, reported, (low <= true <= high, high - low, student))


def optuna_search(task: Task, seed: int, sampler: str) -> list[tuple[float, Point]]:
    """Each trial's score and parameters, in order. Optuna has its default settings."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    space = {
        each["name"]: optuna.distributions.CategoricalDistribution(each["values"])
        if "values" in each
        else optuna.distributions.FloatDistribution(0, 1)
        for each in task.parameters
    }
    study = optuna.create_study(direction="maximize", sampler=getattr(optuna.samplers, sampler)(seed=seed))
    running, results = [study.ask(space) for _ in range(PARALLELISM)], []
    while running:
        trial = running.pop(0)
        results.append((task.train(trial.params, seed * 1000 + trial.number)[-1], trial.params))
        study.tell(trial, results[-1][0])
        if len(results) + len(running) < max(BUDGETS):
            running.append(study.ask(space))
    return results


def peer(task: Task, seed: int, sampler: str) -> Iterator[tuple[Row, Outcome]]:
    """Optuna's choices do not depend on its budget, so one study serves for all its rows."""
    results = optuna_search(task, seed, sampler)
    for budget, confirm in PEER_CONFIRM.items():
        for top, seeds in ((0, 0), confirm):
            ranked = sorted(results[: budget - top * seeds], key=lambda result: -result[0])
            confirmed = [
                (statistics.fmean(task.train(point, -1 - each)[-1] for each in range(seeds)), point)
                for _, point in ranked[:top]
            ]
            score, point = max(confirmed or ranked, key=lambda result: result[0])
            outcome = Outcome(task.scaled(task.truth(point)), task.scaled(score))
            yield (budget, plan_name(f"Optuna's {sampler}", top, seeds)), outcome


def run(job: tuple[Path, int, Any]) -> list[tuple[Row, Path, Outcome]]:
    table, seed, plan = job
    with threadpool_limits(1):
        if plan in PEERS:
            return [(row, table, outcome) for row, outcome in peer(task_of(table), seed, plan)]
        return [((plan[0], plan_name(*plan[1:])), table, ours(task_of(table), seed, *plan))]


def mean_and_error(by_table: list[list[float]]) -> str:
    """Every table counts equally. The tables are given, so only the sweeps on each are a sample."""
    variance = sum(statistics.variance(values) / len(values) for values in by_table)
    return f"{statistics.fmean(map(statistics.fmean, by_table)):.2f} ± {variance**0.5 / len(by_table):.3f}"


def cells(by_table: list[list[Outcome]]) -> list[str]:
    result = [
        str(sum(map(len, by_table))),
        mean_and_error([[each.true for each in outcomes] for outcomes in by_table]),
        mean_and_error([[each.reported - each.true for each in outcomes] for outcomes in by_table]),
    ]
    if not (intervals := [each.interval for outcomes in by_table for each in outcomes if each.interval]):
        return [*result, "", ""]
    held, width, student = map(statistics.fmean, zip(*intervals, strict=True))
    return [*result, f"{held:.1%}", f"{width / student:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, metavar="TABLES")
    parser.add_argument("--sweeps", type=int, default=240, help="For each plan, over all the tables.")
    parser.add_argument("--optuna-gp-sweeps", type=int, default=48, help="It is far slower than the others.")
    parser.add_argument("--only", default="", help="Run only the plans whose name contains this.")
    parser.add_argument("--seed", type=int, default=0, help="The first sweep's search.seed.")
    arguments = parser.parse_args()
    if not (tables := sorted(arguments.tables.glob("*.csv*"))):
        parser.error(f"{arguments.tables} holds no .csv or .csv.gz file")
    plans: dict[Any, str] = {
        (budget, *plan): plan_name(*plan) for budget in BUDGETS for plan in PLANS[budget]
    }
    plans |= {sampler: f"Optuna's {sampler}" for sampler in PEERS}
    jobs = []
    for plan in (plan for plan, name in plans.items() if arguments.only in name):
        wanted = arguments.optuna_gp_sweeps if plan == "GPSampler" else arguments.sweeps
        # Random search varies the most, and costs the least.
        wanted *= 2 if plans[plan].startswith("Random") else 1
        count = len(tables) * max(2, -(-wanted // len(tables)))
        jobs += [(tables[at % len(tables)], arguments.seed + at, plan) for at in range(count)]

    rows: dict[Row, dict[Path, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    with multiprocessing.Pool() as pool:
        for results in pool.imap(run, jobs):
            for row, table, outcome in results:
                rows[row][table].append(outcome)
    print("| trainings | plan | sweeps | score | overstated by | interval holds | width to Student's |")
    print("|---" * 7 + "|")
    for (budget, name), by_table in sorted(rows.items(), key=lambda entry: entry[0][0]):
        print(f"| {' | '.join([str(budget), name, *cells(list(by_table.values()))])} |")


if __name__ == "__main__":
    main()

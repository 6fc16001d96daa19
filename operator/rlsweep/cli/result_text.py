"""A sweep's winner and its ranked configurations as plain text."""

import itertools
from typing import TYPE_CHECKING

from rlsweep.api.scoring import MetricSpec
from rlsweep.api.status import Best
from rlsweep.api.sweep import Sweep, SweepSpec
from rlsweep.api.trial import Provenance, Trial
from rlsweep.api.values import to_json
from rlsweep.cli.text import gpu_hours, number, parameters, table
from rlsweep.metrics.lines import printable

if TYPE_CHECKING:
    from rlsweep.planning.leaderboard import Row


def describe_result(sweep: Sweep, trials: list[Trial]) -> str:
    status = sweep.status
    cause = status.ending or status.condition("Suspended")
    lines = [f"{sweep.metadata.name} {status.phase}" + (f": {printable(cause.message)}" if cause else "")]
    if status.best:
        lines += describe_best("best", status.best, trials, any(task.range for task in sweep.spec.tasks))
    for ranking in status.rankings:
        lines += describe_best(printable(ranking.name), ranking, trials)
    if status.gpu_hours is not None:
        lines.append(f"  used: {gpu_hours(sweep)}")
    if degraded := status.condition("Degraded"):
        lines.append(f"  Degraded ({degraded.reason}): {printable(degraded.message)}")
    return "\n".join(lines)


def describe_best(title: str, best: Best, trials: list[Trial], scaled: bool = False) -> list[str]:
    configuration = f" with {parameters(best.parameters)}" if best.parameters else ""
    if _is_mean(best):
        lines = [
            f"  {title}: {number(best.value)}{configuration}",
            f"    {_seeds_summary(best, trials, scaled)}",
        ]
        lines += [] if best.tasks else [f"    its best seed is {_best_seed(best)}"]
    else:
        lines = [f"  {title}: {number(best.value)} at step {best.step}, by {best.trial}{configuration}"]
        lines += [f"    {spread}"] if (spread := _seeds_summary(best, trials)) else []
    if best.tasks:
        return lines + [f"    {line}" for line in _task_lines(best)]
    if best.checkpoint:
        earlier = f" (saved at step {best.checkpoint_step})" * (best.checkpoint_step not in (None, best.step))
        return [*lines, f"    {printable(best.checkpoint)}{earlier}"]
    later = any(trial.name == best.trial and trial.status.checkpoint for trial in trials)
    return [*lines, "    it saved a checkpoint only after that step"] if later else lines


def _is_mean(best: Best) -> bool:
    return bool(best.tasks) or (best.seeds or 1) > 1


def _best_seed(best: Best) -> str:
    """An earlier release did not store its score in the Sweep."""
    score = "" if best.trial_value is None else f", which scored {number(best.trial_value)}"
    task = next((f" on {each.name}" for each in best.tasks or () if each.trial == best.trial), "")
    return printable(f"{best.trial}{score}{task} at step {best.step}")


def best_value(best: Best) -> str:
    """For where there is no room for more."""
    return (
        number(best.value)
        + (f" ({best.failures})" if best.failures else "")
        + " (cut short)" * bool(best.cut_short)
        + " (mixed code)" * bool(best.mixed_code)
    )


def _provenance_rows(best: Best) -> list[list[str]]:
    ran, rows = best.provenance or Provenance(), []
    commit = (
        f", from commit {ran.git_commit[:12]}{' with changes' * bool(ran.git_dirty)}"
        if ran.git_commit
        else ""
    )
    rows += [["code:", printable(f"{ran.code_hash[:19]}{commit}")]] if ran.code_hash else []
    rows += [["image:", printable(ran.image_digest)]] if ran.image_digest else []
    return rows + [["warning:", "it was ranked against trials that ran different code"]] * bool(
        best.mixed_code
    )


def _task_lines(best: Best) -> list[str]:
    lines = []
    for task in best.tasks or ():
        line = f"{task.name}: {number(task.value)}{' when pruned' if task.pruned else ''}"
        line += (
            f" on average; its best seed is {task.trial}" if (best.seeds or 1) > 1 else f", by {task.trial}"
        )
        lines.append(printable(f"{line}, {task.checkpoint}" if task.checkpoint else line))
    return lines


def _is_scaled(spec: SweepSpec, metric: str) -> bool:
    return bool(spec.objective and spec.objective.metric == metric and any(task.range for task in spec.tasks))


def _seeds_summary(best: Best, trials: list[Trial], scaled: bool = False) -> str | None:
    if best.seeds is None:
        return None
    text = f"the mean of {best.seeds} seed{'s' * (best.seeds != 1)}"
    if best.tasks:
        text += f" on each of {len(best.tasks)} task{'s' * (len(best.tasks) != 1)}"
        text += ", scaled by their ranges" if scaled else ""
    if best.failed_seeds:
        text += f", with {best.failures} counted as the worst final score"
    if best.interval:
        text += f", 95% interval {number(best.interval.low)} to {number(best.interval.high)}"
    known = {
        t.name: f"{parameters(t.spec.parameters)} ({t.name})"
        for t in trials
        if t.name in (best.tied_with or ())
    }
    tied = ", ".join(known.get(name, name) for name in best.tied_with or ())
    relation = "not significantly better than" if best.interval else "too few seeds to compare it with"
    return text + (f"; {relation} {tied}" if tied else "")


def best_details(sweep: Sweep, by: MetricSpec, best: Best, trials: list[Trial]) -> str:
    so_far = "" if sweep.status.ending else " (so far)"
    kept = best.checkpoint or "none was kept"
    kept += "" if best.checkpoint_step is None else f" (step {best.checkpoint_step})"
    spread = _seeds_summary(best, trials, _is_scaled(sweep.spec, by.metric))
    if _is_mean(best):
        rows = [["value:", f"{number(best.value)}{so_far}, {spread}"], ["best trial:", _best_seed(best)]]
    else:
        rows = [["trial:", best.trial + so_far], ["value:", f"{number(best.value)} at step {best.step}"]]
        rows += [["seeds:", spread]] if spread else []
    rows += [
        ["by:", printable(f"{by.mode} of {by.metric}, scope {by.scope}, window {by.window}")],
        ["checkpoint:", printable(kept)],
        *_provenance_rows(best),
    ]
    # Not rounded, because users copy these values into a config.
    exact = [printable(f"{name}: {to_json(value)}") for name, value in best.parameters.items()]
    rows += [["" if at else "parameters:", line] for at, line in enumerate(exact)]
    rows += [["" if at else "tasks:", line] for at, line in enumerate(_task_lines(best))]
    for at, entry in enumerate(best.schedule or []):
        rows.append(
            [
                "" if at else "schedule:",
                f"from step {entry.step}: {parameters(entry.parameters)} ({entry.trial})",
            ]
        )
    return table(rows[0], rows[1:])


def grouped_table(spec: SweepSpec, rows: "list[Row]") -> str:
    names = [task.name for task in spec.tasks]
    header = ["STATE", "MEAN", "95% INTERVAL", "SEEDS", "FAILED", *["SEARCH MEAN"] * bool(spec.confirm)]
    cells = []
    for row in rows:
        result, ends = row.result, row.result and row.result.interval
        by_task = {task.name: task.value for task in (result and result.tasks) or ()}
        line = [row.state, number(result.value if result else None)]
        line += [
            f"{number(ends.low)} to {number(ends.high)}" if ends else "-",
            str(row.seeds),
            str(row.failed_seeds),
        ]
        line += [number(row.search_mean)] * bool(spec.confirm) + [number(by_task.get(name)) for name in names]
        cells.append([*line, _spans([trial.spec.index for trial in row.trials]), parameters(row.parameters)])
    return table([*header, *map(printable, names), "TRIALS", "PARAMETERS"], cells)


def _spans(indexes: list[int]) -> str:
    """Such as 0-4,7."""
    runs = [
        [index for _, index in run] for _, run in itertools.groupby(enumerate(indexes), lambda p: p[1] - p[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)

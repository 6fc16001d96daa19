"""Fills search.first with the leaders of an earlier sweep."""

from collections.abc import Callable

from rlsweep.api import limits
from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.client.backends.base import Snapshot
from rlsweep.client.definition import manifest_of
from rlsweep.planning.leaderboard import leaderboard
from rlsweep.planning.samplers.space import Configuration, Space
from rlsweep.planning.samplers.suggestions import completions

_LEADERS = 5


def with_leaders_first(sweep: Sweep, earlier: Snapshot, say: Callable[[str], None]) -> Sweep:
    """They follow the Sweep's own entries, and take no more than half of its trials."""
    spec, name, space = sweep.spec, earlier.sweep.metadata.name, Space.of(sweep.spec)
    leaders = [row.parameters for row in leaderboard(earlier.sweep.spec, earlier.trials) if row.result]
    if best := earlier.sweep.status.best:
        leaders = [best.parameters, *(each for each in leaders if each != best.parameters)]
    if not leaders:
        raise BadInput(f"--first-from: no configuration of {name} has a score yet")
    room = max(1, (spec.max_trials or limits.TRIALS) // spec.group_size // 2)
    first, left_out = list(spec.search.first), set[str]()
    wanted = min(len(first) + min(_LEADERS, room), limits.FIRST_CONFIGURATIONS)
    for leader in leaders:
        if len(first) >= wanted:
            break
        entry = {k: v for k, v in leader.items() if any(a.name == k and a.holds(v) for a in space.axes)}
        left_out |= (leader.keys() - entry.keys()) & {axis.name for axis in space.axes}
        if entry and entry not in first and _is_valid(space, entry, spec.search.seed):
            first.append(entry)
    if first == spec.search.first and not any(leader in first for leader in leaders):
        raise BadInput(
            f"--first-from: no configuration of {name} fits the parameters of {sweep.metadata.name}; "
            "give them the same names, and ranges that hold the earlier values"
        )
    if left_out:
        names = ", ".join(sorted(left_out))
        say(
            f"some leaders of {name} have values of {names} outside this Sweep's, so those are sampled "
            "instead"
        )
    body = manifest_of(sweep)
    body["spec"]["search"] = body["spec"].get("search", {}) | {"first": first}
    return parse_sweep(body)


def _is_valid(space: Space, entry: Configuration, seed: int) -> bool:
    return any(map(space.allows, completions(space, entry, seed, limits.FIRST_CONFIGURATIONS)))

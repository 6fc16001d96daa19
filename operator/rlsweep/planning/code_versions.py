"""Records which code each attempt ran, and notices when a sweep's scores come from different code."""

import hashlib
from collections.abc import Iterable

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Provenance, Trial, TrialStatus
from rlsweep.api.values import to_json
from rlsweep.planning.history import History

# The fields that tell versions apart. A commit does not, as it may have changed only other files.
_COMPARED = {"code_hash": "code", "image_digest": "image", "command_hash": "trainer.command, args or pip"}
_EARLIER_KEPT = 8
_VERSIONS_LISTED = 3


def intended(spec: SweepSpec) -> Provenance:
    """As much as the Sweep itself says."""
    trainer, code = spec.trainer, spec.trainer.code
    command = to_json([trainer.command, trainer.args, trainer.pip or None]).encode()
    known = Provenance(command_hash=hashlib.sha256(command).hexdigest()[:12])
    return (
        known.updated(code_hash=code.hash, git_commit=code.git_commit, git_dirty=code.git_dirty)
        if code
        else known
    )


def record_start(status: TrialStatus, provenance: Provenance | None) -> None:
    resumed = [*(status.earlier_provenance or ()), status.provenance] if status.resume else []
    status.earlier_provenance = list(dict.fromkeys(filter(None, resumed)))[:_EARLIER_KEPT] or None
    status.provenance = provenance


def record_end(status: TrialStatus) -> None:
    """Only now is all known about what the attempt ran."""
    status.earlier_provenance = [p for p in status.earlier_provenance or () if p != status.provenance] or None


class CodeVersions:
    """An index of the history: for each compared field and value, the finished trials with a score."""

    def __init__(self, spec: SweepSpec) -> None:
        self.trials: dict[str, dict[str, set[int]]] = {field: {} for field in _COMPARED}

    def put(self, trial: Trial) -> None:
        for by_value in self.trials.values():
            for indexes in by_value.values():
                indexes.discard(trial.spec.index)
        for field, value in _versions_of(trial) if trial.status.ended else ():
            self.trials[field].setdefault(value, set()).add(trial.spec.index)


def mixed_code(spec: SweepSpec, history: History, active: list[Trial]) -> Cause | None:
    index, parts = history.index(CodeVersions, spec), []
    ran = [(name, value, trial.spec.index) for trial in active for name, value in _versions_of(trial)]
    for field, what in _COMPARED.items():
        ended = {value: indexes for value, indexes in index.trials[field].items() if indexes}
        running = [(value, at) for name, value, at in ran if name == field]
        if len(values := {*ended, *(value for value, _ in running)}) > 1:
            trials = {v: ended.get(v, set()) | {at for value, at in running if value == v} for v in values}
            ordered = sorted(values, key=lambda value: (min(trials[value]), max(trials[value]), value))
            listed = [f"{_short(value)} in {_some(trials[value])}" for value in ordered[:_VERSIONS_LISTED]]
            parts.append(f"{len(values)} versions of the {what} ({'; '.join(listed)})")
    if not parts:
        return None
    cure = "to compare like with like, run the sweep under a new name"
    message = f"the trials ran different code, yet are ranked together: {' and '.join(parts)}; {cure}"
    return Cause(reason=reasons.MIXED_CODE, message=message)


def _versions_of(trial: Trial) -> Iterable[tuple[str, str]]:
    status = trial.status
    if not status.scores or status.phase == "Failed":
        return ()
    ran = filter(None, [status.provenance, *(status.earlier_provenance or ())])
    return [(field, value) for each in ran for field in _COMPARED if (value := getattr(each, field))]


def _short(digest: str) -> str:
    return digest.rpartition(":")[2][:12]


def _some(indexes: set[int]) -> str:
    first = ", ".join(map(str, sorted(indexes)[:3]))
    return f"trial{'s' * (len(indexes) > 1)} {first}" + (
        f" and {len(indexes) - 3} more" if len(indexes) > 3 else ""
    )

"""Names for a sweep's folder, Trials and Jobs. They are deterministic, so nothing can be created twice."""

import hashlib

from rlsweep.api.sweep import Sweep

# Leaves room, in a Job's 63 characters, for a six-digit index and a four-digit attempt.
_PREFIX_LENGTH = 50


def sweep_prefix(sweep: Sweep) -> str:
    """The Sweep's name plus a hash, which sets it apart even from an earlier Sweep of the same name."""
    return prefix_for(sweep.metadata.name, sweep.original_uid)


def prefix_for(name: str, uid: str) -> str:
    digest = hashlib.sha256(f"{name}/{uid}".encode()).hexdigest()
    if len(name) + 6 <= _PREFIX_LENGTH:
        return f"{name}-{digest[:5]}"
    return f"{name[: _PREFIX_LENGTH - 11].rstrip('-.')}-{digest[:10]}"


def trial_name(sweep: Sweep, index: int) -> str:
    return f"{sweep_prefix(sweep)}-{index}"


def shared_job_name(sweep: Sweep, number: int) -> str:
    return f"{sweep_prefix(sweep)}-p{number}"


def job_name(trial: str, attempt: int) -> str:
    return trial if attempt == 1 else f"{trial}-a{attempt}"

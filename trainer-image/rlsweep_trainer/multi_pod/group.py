"""The pods of one attempt, as their environment describes them, and the wait for them to meet."""

import os
import sys
import tempfile
import time
from dataclasses import dataclass

from rlsweep.api import reasons
from rlsweep_trainer import output
from rlsweep_trainer.failures import Failure, InvalidConfig

_POD_IP = "RLSWEEP_POD_IP"
# The operator bounds the wait for a pod that has not started, so this one is for pods that run but are cut
# off from each other. No pod can tell the two apart.
_MEETING_SECONDS = 30 * 60
_REMINDER_SECONDS = 60
# A warning stays on the Trial, so an ordinary image pull should not cause one.
_REMINDERS_BEFORE_WARNING = 5
_CURE = "if all of the trial's pods are running, let them reach DNS and each other in any NetworkPolicy"


@dataclass(frozen=True)
class Group:
    size: int
    rank: int
    ip: str
    # Pod 0's DNS name, and the port of Ray's control store there.
    head: str
    port: int


def find() -> Group | None:
    """None for a trial that has one pod, or none."""
    if _POD_IP not in os.environ or int(os.environ.get("NNODES", "1")) == 1:
        return None
    size, rank, port = (int(os.environ[name]) for name in ("NNODES", "NODE_RANK", "MASTER_PORT"))
    # MASTER_PORT itself stays free for a trainable's torch.distributed.
    return Group(size, rank, os.environ[_POD_IP], os.environ["MASTER_ADDR"], port - 1)


def require_token() -> None:
    if os.environ.get("RAY_AUTH_MODE") != "token" or not os.environ.get("RAY_AUTH_TOKEN"):
        raise InvalidConfig(
            "without a token, any pod could run code on this trial's Ray cluster; "
            "remove RAY_AUTH_MODE and RAY_AUTH_TOKEN from podTemplate"
        )


def require_authentication() -> None:
    """Ask Ray itself, because one from before token authentication ignores the variables."""
    try:
        from ray._private.authentication.authentication_utils import is_token_auth_enabled

        enabled = is_token_auth_enabled()
    except ImportError:
        enabled = False
    if not enabled:
        raise InvalidConfig(
            "this Ray does not use token authentication, so any pod could run code on the trial's cluster; "
            "remove ray from trainer.pip, or keep the bundled image's version in trainer.image"
        )


def find_temporary_folder() -> None:
    """Ray needs one, and the pod's root may be read-only."""
    if _POD_IP in os.environ and not os.access(os.environ.get("TMPDIR", "/tmp"), os.W_OK):
        os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"


def say(text: str) -> None:
    print(f"rlsweep: {text}", file=sys.stderr, flush=True)


class Meeting:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._reminders = 0

    def still_waiting(self, problem: str) -> None:
        """Logs `problem` once a minute, later also as a warning, and in the end raises it."""
        waited = time.monotonic() - self._start
        if waited > _MEETING_SECONDS:
            message = f"after {_MEETING_SECONDS // 60} minutes, {problem}; {_CURE}"
            raise Failure(reasons.PODS_NOT_CONNECTED, message)
        if waited // _REMINDER_SECONDS > self._reminders:
            self._reminders += 1
            say(message := f"after {waited:.0f} s, {problem}; {_CURE}")
            if self._reminders == _REMINDERS_BEFORE_WARNING:
                output.warn(reasons.PODS_NOT_CONNECTED, message)

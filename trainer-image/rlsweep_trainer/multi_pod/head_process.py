"""Runs the head's Ray node beside the trainer, and tells it of each change in the cluster.

Usage: python -m rlsweep_trainer.multi_pod.head_process DESCRIPTOR OPTIONS

It is a process of its own so that Ray starts while the trainer imports torch. Each event is a line of JSON.
"""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from ray.exceptions import GetTimeoutError, RpcError

from rlsweep_trainer import failures
from rlsweep_trainer.multi_pod import group as groups
from rlsweep_trainer.multi_pod.node import RayNode, kill_processes

_POLL_SECONDS = 0.2


def _events(node: RayNode, group: groups.Group, trainer: int) -> Iterator[dict[str, Any]]:
    meeting, told = groups.Meeting(), None
    while os.getppid() == trainer:
        node.check()
        # A busy control store is asked again, and a dead one fails the check.
        with contextlib.suppress(GetTimeoutError, RpcError):
            members, leaving = node.members(), node.first_leaving()
            missing = [str(rank) for rank in range(group.size) if rank not in members]
            if missing:
                meeting.still_waiting(f"these pods have not joined the Ray cluster: {', '.join(missing)}")
            state = {
                "members": None if missing else [members[rank] for rank in range(group.size)],
                "leaving": leaving,
                "lost": next((rank for rank, member in members.items() if not member["alive"]), None),
            }
            if state != told:
                yield (told := state)
        time.sleep(_POLL_SECONDS)


def _exit(*_: object) -> None:
    kill_processes()
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, _exit)
    group, trainer = groups.find(), os.getppid()
    assert group
    with open(int(sys.argv[1]), "w", buffering=1) as pipe:
        try:
            for event in _events(RayNode(group, group.ip, json.loads(sys.argv[2])), group, trainer):
                print(json.dumps(event), file=pipe)
        except Exception as error:
            print(json.dumps({"failure": failures.describe(error, "\0").to_dict()}), file=pipe)
    _exit()


if __name__ == "__main__":
    main()

"""Pod 0: starts the Ray cluster, waits for the other pods, and ends the attempt when one of them goes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.metrics.reports import Note
from rlsweep_trainer import output
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.multi_pod.group import Group, say
from rlsweep_trainer.shutdown import Shutdown

# How long Ray may take to find that a pod was killed, after a call to one of its actors has failed.
_NOTICE_SECONDS = 8
_STOP_SECONDS = 2


@dataclass(frozen=True)
class Member:
    # Ray's id for the pod's node.
    id: str
    gpus: int


class Head:
    def __init__(
        self, group: Group, options: dict[str, Any], env: dict[str, str], shutdown: Shutdown
    ) -> None:
        self.address = f"[{group.ip}]:{group.port}" if ":" in group.ip else f"{group.ip}:{group.port}"
        self.ip = group.ip
        self._shutdown, self._members = shutdown, list[Member]()
        self._complete, self._ended = threading.Event(), threading.Event()
        reading, writing = os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.head_process", str(writing), json.dumps(options)],
            pass_fds=[writing],
            env=env,
        )
        os.close(writing)
        threading.Thread(target=self._follow, args=[reading], daemon=True).start()

    def members(self) -> list[Member]:
        """Waits until every pod has joined."""
        with self._shutdown.interrupt_after(0):
            while not self._complete.wait(0.05):
                self._shutdown.check()
        return self._members

    def wait_for_cause(self, error: BaseException) -> None:
        """Almost any error may be the first sign that a pod is gone, which is then the better reason."""
        explained = isinstance(error, Failure) and not error.__cause__
        if isinstance(error, Exception) and self._members and not (explained or self._shutdown.requested):
            self._ended.wait(_NOTICE_SECONDS)

    def stop(self) -> None:
        self._ended.set()
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        self._process.kill()

    def _follow(self, descriptor: int) -> None:
        leaving = None
        with open(descriptor) as pipe:
            for event in map(json.loads, pipe):
                if failure := event.get("failure"):
                    return self._abort(Failure(failure["reason"], failure["message"]))
                if leaving is None and (leaving := event["leaving"]) is not None:
                    # That pod stays for a while, so there is time to save as after any SIGTERM.
                    say(f"pod {leaving} was told to stop, so the attempt ends")
                    os.kill(os.getpid(), signal.SIGTERM)
                if (lost := event["lost"]) is not None:
                    message = f"pod {lost} is gone from the trial's Ray cluster, so the attempt ends"
                    return self._abort(Failure(reasons.POD_LOST, message))
                if event["members"] and not self._members:
                    self._members = [Member(each["id"], each["gpus"]) for each in event["members"]]
                    say(f"all {len(self._members)} pods have joined the Ray cluster")
                    self._complete.set()
        self._abort(Failure(reasons.ERROR, f"Ray's head ended with code {self._process.wait()}"))

    def _abort(self, failure: Failure) -> None:
        if self._ended.is_set():
            return
        if not self._shutdown.requested:
            # At once, since the trainer may be stuck in a call to that pod until it is forced to exit.
            say(str(failure))
            output.send(Note(failure=Cause(reason=failure.reason, message=str(failure))))
            self._shutdown.exit_code = 1
        self._shutdown.abort()
        self._ended.set()

"""Does the slow imports once for `rlsweep run`, then forks each attempt, so that each starts at once.

An attempt still has a process of its own, which no other trial has run in. The user's code is never
imported here.

Usage: python -m rlsweep_trainer.forkserver SOCKET_FD
"""

import json
import os
import runpy
import signal
import socket
import sys
import traceback

from rlsweep.runtime import prepare, supervisor
from rlsweep.runtime.setup import Training
from rlsweep_trainer import hardware, preload, ray_runtime


def serve(channel: socket.socket) -> None:
    inherited = dict(os.environ)
    training = prepare.read_setup().training
    assert training
    _import_ahead(training)
    ours = {name: value for name, value in os.environ.items() if inherited.get(name) != value}
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := socket.recv_fds(channel, 1, 3)[1]:
        if preload.lacks_torch():
            preload.import_torch()
        if os.fork() == 0:
            channel.close()
            try:
                _supervise(ours, *files)
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        for file in files:
            os.close(file)


def _import_ahead(training: Training) -> None:
    ray_runtime.set_environment()
    hardware.confine(training)
    preload.import_ahead(rllib=training.rllib is not None)


def _supervise(ours: dict[str, str], request: int, log: int, control: int) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with open(request) as file:
        order = json.load(file)
    os.environ.clear()
    os.environ.update(order["env"] | ours)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    supervisor.supervise(control, order["exitFile"], _attempt)


def _attempt() -> int:
    preload.begin_attempt()
    runpy.run_module("rlsweep_trainer", run_name="__main__")
    return 1


if __name__ == "__main__":
    server = socket.socket(fileno=int(sys.argv.pop()))
    serve(server)
    os._exit(0)

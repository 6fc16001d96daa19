"""Forks attempts from a process that has done the slow imports, as `rlsweep run` does."""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys

from rlsweep.runtime.setup import Training

_FOR_ALL = ("rlsweep_trainer.train", "ray.tune", "ray.dag", "tensorboardX")
_FOR_RLLIB = (*_FOR_ALL, "rlsweep_trainer.rllib.algorithm", "ray.rllib.algorithms", "torch._dynamo")


@functools.cache
def _server(modules):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", "-u", __file__, str(theirs.fileno()), *modules]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
    atexit.register(lambda: (ours.close(), process.wait()))
    return ours


class Fork:
    """What a Launcher uses of Popen. Only one may run at a time."""

    def __init__(self, rllib, cwd, env):
        self._channel, self._code = _server(_FOR_RLLIB if rllib else _FOR_ALL), None
        (their_input, writing), (reading, their_output) = os.pipe(), os.pipe()
        order = json.dumps({"cwd": str(cwd), "env": env}).encode()
        socket.send_fds(self._channel, [order], [their_input, their_output])
        os.close(their_input)
        os.close(their_output)
        self.stdin, self.stdout = os.fdopen(writing, "w"), os.fdopen(reading)
        self.pid = int(self._channel.recv(16))

    def send_signal(self, number):
        if self._code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self):
        if self._code is None:
            self._code = int(self._channel.recv(16))
        return self._code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.wait()


def _serve(channel, modules):
    from rlsweep_trainer import hardware, ray_runtime

    inherited = dict(os.environ)
    ray_runtime.set_environment()
    hardware.confine(Training())
    for name in modules:
        importlib.import_module(name)
    added = {name: value for name, value in os.environ.items() if name not in inherited}
    gc.freeze()
    while True:
        order, files, *_ = socket.recv_fds(channel, 2**17, 2)
        if not order:
            os._exit(0)
        if (pid := os.fork()) == 0:
            channel.close()
            _attempt(json.loads(order), added, *files)
        for file in files:
            os.close(file)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _attempt(order, added, stdin, stdout):
    for file, number in ((stdin, 0), (stdout, 1), (stdout, 2)):
        os.dup2(file, number)
    os.close(stdin)
    os.close(stdout)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(added | order["env"])
    # This ends the process.
    runpy.run_module("rlsweep_trainer", run_name="__main__")


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])

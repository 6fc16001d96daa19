"""Starts an attempt's supervisor: as a new process, or forked from one that has done the imports."""

import json
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rlsweep.runtime import supervisor
from rlsweep.runtime.setup import SETUP_VARIABLE


@dataclass(frozen=True)
class SpawnRequest:
    command: list[str]
    env: dict[str, str]
    exit_file: Path
    log: int
    control: int


class Spawner:
    def __init__(self, workdir: Path, lock: int) -> None:
        self._workdir, self._lock = workdir, lock
        self._children: list[subprocess.Popen[bytes]] = []
        # One server per CPU count, because libraries size their thread pools when they are imported.
        self._servers: dict[float | None, socket.socket] = {}

    def spawn(self, request: SpawnRequest) -> None:
        self._children = [child for child in self._children if child.poll() is None]
        training = json.loads(request.env.get(SETUP_VARIABLE, "{}")).get("training")
        # CUDA does not survive a fork, and on macOS few libraries do.
        forks = sys.platform == "linux" and not request.env["CUDA_VISIBLE_DEVICES"]
        # The server would import the versions that trainer.pip is to replace.
        if training and forks and not training.get("pip"):
            try:
                return self._fork(request, training["resources"].get("cpu"))
            except OSError:
                # The fork server died. Starting a separate process will show why.
                pass
        arguments = [str(request.control), str(request.exit_file), *request.command]
        command = [sys.executable, "-I", "-S", supervisor.__file__, *arguments]
        self._start(command, request.env, request.log, request.control)

    def close(self) -> None:
        """Call this once every attempt has ended."""
        for server in self._servers.values():
            server.close()
        for child in self._children:
            child.terminate()
            child.wait()

    def _fork(self, request: SpawnRequest, cpus: float | None) -> None:
        if cpus not in self._servers:
            self._servers[cpus], theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                command = [sys.executable, "-P", "-m", "rlsweep_trainer.forkserver", str(theirs.fileno())]
                self._start(command, request.env, request.log, theirs.fileno())
        # The request goes in a file, so that sending it never waits for the server's imports.
        with tempfile.TemporaryFile() as file:
            file.write(json.dumps({"env": request.env, "exitFile": str(request.exit_file)}).encode())
            file.seek(0)
            socket.send_fds(self._servers[cpus], [b"1"], [file.fileno(), request.log, request.control])

    def _start(self, command: list[str], env: dict[str, str], log: int, channel: int) -> None:
        process = subprocess.Popen(
            command,
            cwd=self._workdir,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(channel, self._lock),
            start_new_session=True,
        )
        self._children.append(process)

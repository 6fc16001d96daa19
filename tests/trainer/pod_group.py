"""The pods of one attempt, as processes on loopback that share no files."""

import os
import secrets
import socket
import subprocess
import sys
import textwrap
from contextlib import suppress

import psutil

from command_line import until
from rlsweep.metrics.reports import parse_note, parse_report
from rlsweep.runtime.setup import Setup, Training


class PodGroup:
    def __init__(self, root, size, code, params=None, **training):
        self.root, self.size, self.token, self.processes = root, size, secrets.token_hex(32), {}
        (root / "code").mkdir(parents=True, exist_ok=True)
        (root / "code/user.py").write_text(textwrap.dedent(code))
        orders = Training.model_validate({"pods_per_trial": size, **training})
        self._setup = Setup(owner="owner", params=params or {}, code=str(root / "code"), training=orders)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for rank in self.processes:
            self.kill(rank)

    def folder(self, rank):
        return self.root / f"pod-{rank}/sweep/trial"

    def start(self, rank, **env):
        (work := self.root / f"pod-{rank}/work").mkdir(parents=True, exist_ok=True)
        variables = {
            "RLSWEEP_SETUP": self._setup.model_dump_json(),
            "RLSWEEP_TRIAL_DIR": str(self.folder(rank)),
            "RLSWEEP_POD_IP": "127.0.0.1",
            "NNODES": str(self.size),
            "NODE_RANK": str(rank),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(self.port + 1),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "PYTHONUNBUFFERED": "1",
        }
        with (self.root / f"pod-{rank}/log").open("w") as log:
            self.processes[rank] = subprocess.Popen(
                [sys.executable, "-m", "rlsweep_trainer.multi_pod"],
                cwd=work,
                env=os.environ | variables | env,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def kill(self, rank):
        if self.processes[rank].poll() is None:
            first = psutil.Process(self.processes[rank].pid)
            for process in [first, *first.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()
        self.processes[rank].wait()

    def exit_code(self, rank, seconds=60):
        return self.processes[rank].wait(seconds)

    def log(self, rank):
        return (self.root / f"pod-{rank}/log").read_text()

    def reports(self):
        return list(filter(None, map(parse_report, self.log(0).splitlines())))

    def failures(self, rank):
        notes = filter(None, map(parse_note, self.log(rank).splitlines()))
        return [note.failure for note in notes if note.failure]

    def first_report(self, seconds=180):
        until(lambda: self.reports() or self.processes[0].poll() is not None, seconds)
        assert self.reports(), [self.log(rank) for rank in self.processes]
        return self.reports()[0]

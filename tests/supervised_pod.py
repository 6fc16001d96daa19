"""Runs a shared pod's supervisor as a kubelet would, and reads its log."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from rlsweep.runtime.setup import Program
from rlsweep.runtime.standalone import pod_protocol, start

MIB = 1024**2


def command_pod(root, *arguments, python=sys.executable, **settings):
    return SupervisedPod(root, [python, "-S", start.__file__, *arguments], **settings)


class SupervisedPod:
    def __init__(self, root, command, env=None, **settings):
        self.root, self.scratch, self.cgroup = root, root / "scratch", root / "cgroup"
        for folder in (self.scratch, self.cgroup, root / "cwd"):
            folder.mkdir(exist_ok=True)
        given = {"version": 1, "slots": 2, "gpus": 0, "list": str(root / "list"), "idleSeconds": 60}
        given |= {"scratch": str(self.scratch), "cgroup": str(self.cgroup), **settings}
        inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        self.process = subprocess.Popen(
            command,
            cwd=root / "cwd",
            env=inherited | {"RLSWEEP_POD": json.dumps(given), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.entries, self.log, self.untagged = {}, [], []
        self.starts, self.exits, self._output = {}, {}, {}
        self._versions, self._changed = 0, threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
            self._reader.join(30)

    def _read(self):
        for line in self.process.stdout:
            with self._changed:
                self.log.append(line)
                tag, kind, rest = pod_protocol.split_line(line[:-1]) or (None, None, line)
                if tag is None:
                    self.untagged.append(line.decode())
                elif isinstance(kind, int):
                    self._output.setdefault(tag, []).append((kind, rest))
                else:
                    events = self.starts if kind == "start" else self.exits
                    events.setdefault(tag, []).append(json.loads(rest))
                self._changed.notify_all()

    def command(self, tag, *command, trial=None, scratch=False, env=None, **program):
        """The entry of a command's attempt."""
        name = trial or f"trial-{tag.partition('.')[0]}"
        settings = Program(**{"reports": "JSON", "metrics": ["score"], "lead": "score", **program})
        variables = {
            "RLSWEEP_TRIAL_DIR": str(self.root / "sweep" / name),
            "RLSWEEP_TRIAL_NAME": name,
            "RLSWEEP_PROGRAM": json.dumps(settings.to_dict()),
            "PYTHONUNBUFFERED": "1",
        }
        folder = {"owner": "owner", "files": {"params.json": "{}"}}
        launch = {"env": variables | (env or {}), "command": command, "folder": folder, "scratch": scratch}
        return {"tag": tag, "launch": launch}

    def add(self, *entries, close=False):
        self.entries |= {entry["tag"]: entry for entry in entries}
        self.write(json.dumps({"attempts": list(self.entries.values()), "close": close}))

    def write(self, text):
        self._versions += 1
        (version := self.root / f"list-{self._versions}").write_text(text)
        (self.root / "link").symlink_to(version)
        (self.root / "link").replace(self.root / "list")

    def wait(self, condition, seconds=90):
        with self._changed:
            assert self._changed.wait_for(condition, seconds), b"".join(self.log[-40:])[-5000:].decode()

    def wait_for_line(self, tag, text):
        self.wait(lambda: any(text.encode() in line for _, line in self._output.get(tag, [])[-50:]))

    def exit_of(self, tag):
        self.wait(lambda: tag in self.exits)
        return self.exits[tag][0]

    def output(self, tag):
        """All of its lines, once it has ended."""
        count, lines = self.exit_of(tag)["lines"], self._output.get(tag, [])
        assert [number for number, _ in lines] == list(range(1, count + 1))
        return [text.decode() for _, text in lines]

    def end(self):
        code = self.process.wait(60)
        self._reader.join(30)
        return code

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

"""A shared pod's supervisor for the simulated cluster. tests/programs tests the real one.

It keeps to runtime/standalone/pod_protocol.py, and the kubelet shows it each list late, or not at all.
"""

import asyncio
import itertools
import json

from rlsweep.cluster.attempt_list import LIST_ANNOTATION
from rlsweep.runtime.standalone.pod_protocol import EXIT, START, event_line, output_line

IDLE_SECONDS, _REPEAT_SECONDS, _SYNC_SECONDS, _TICK = 15, 5, 90, 0.2


class Supervisor:
    def __init__(self, server, pod, settings, write, stopping, now):
        self.server, self.pod, self.slots, self.stopping = server, pod, settings["slots"], stopping
        self.write, self.now = lambda line: write(line.decode().rstrip("\n")), lambda: now().timestamp()
        self.listed, self.annotations, self.missed_until = {"attempts": []}, {}, 0
        # By tag: the task and the SIGTERM of each attempt that runs, and the last event of each one seen.
        self.running, self.events, self.stopped = {}, {}, {}

    async def run(self):
        busy_at = repeated_at = self.now()
        shown_at = self.now() + self.server.chance.uniform(0, 2)
        try:
            while True:
                await asyncio.sleep(_TICK)
                if self.pod["metadata"]["name"] in self.server.out_of_memory:
                    return 137
                changed = False
                if self.now() >= shown_at and not self._is_missed():
                    text = self.pod["metadata"]["annotations"].get(LIST_ANNOTATION, '{"attempts": []}')
                    changed, self.listed = self.listed != json.loads(text), json.loads(text)
                    shown_at = self.now() + self.server.chance.choice(self.server.annotation_delays)
                self._follow_list()
                if changed or self.now() >= repeated_at + _REPEAT_SECONDS:
                    repeated_at = self.now()
                    self._repeat()
                if self.running:
                    busy_at = self.now()
                elif (
                    self.stopping.is_set() or self.listed.get("close") or self.now() > busy_at + IDLE_SECONDS
                ):
                    self._repeat()
                    last = [
                        self.events.get(entry["tag"], (None, b""))[1] for entry in self.listed["attempts"]
                    ]
                    self.server.last_words[self.pod["metadata"]["name"]] = b"".join(last).decode()
                    return 0
        finally:
            for task, _ in self.running.values():
                task.cancel()

    def _is_missed(self):
        """A change that the kubelet misses shows with the next one, or at its next sync."""
        if (annotations := self.pod["metadata"]["annotations"]) != self.annotations:
            missed = bool(
                self.server.misses_change and self.server.misses_change(self.annotations, annotations)
            )
            self.annotations, self.missed_until = dict(annotations), self.now() + missed * _SYNC_SECONDS
        return self.now() < self.missed_until

    def _follow_list(self):
        entries = {entry["tag"]: entry for entry in self.listed["attempts"]}
        for tag, (_, sigterm) in self.running.items():
            asked = tag not in entries or entries[tag].get("stop")
            if asked or self.stopping.is_set():
                self.stopped.setdefault(tag, "asked" if asked else "pod")
                sigterm.set()
        for tag, entry in entries.items():
            if tag in self.events:
                continue
            if entry.get("stop") or self.stopping.is_set():
                self._say(tag, EXIT, time=self.now(), stopped="asked" if entry.get("stop") else "pod")
            elif "launch" in entry and len(self.running) < self.slots:
                self._say(tag, START, time=self.now())
                sigterm = asyncio.Event()
                task = asyncio.create_task(self._attempt(tag, entry["launch"], sigterm))
                self.running[tag] = task, sigterm
                self.server.tasks.append(task)

    async def _attempt(self, tag, launch, sigterm):
        numbers, started, name = itertools.count(1), self.now(), self.pod["metadata"]["name"]
        params = json.loads(launch["folder"]["files"]["params.json"])
        env = launch["env"] | {"RLSWEEP_SETUP": json.dumps({"params": params})}
        with self.server.shared_attempt(name, tag, env):
            try:
                code = await self.server.program(
                    env, lambda text: self.write(output_line(tag, next(numbers), text.encode())), sigterm
                )
            except asyncio.CancelledError:
                return
        del self.running[tag]
        ending = {"started": started, "time": self.now(), "code": code, "lines": next(numbers) - 1}
        self._say(tag, EXIT, **ending, **{"stopped": self.stopped[tag]} if tag in self.stopped else {})

    def _say(self, tag, kind, **content):
        self.events[tag] = kind, event_line(tag, kind, content)
        self.write(self.events[tag][1])

    def _repeat(self):
        for entry in self.listed["attempts"]:
            kind, line = self.events.get(entry["tag"], (None, None))
            if kind == EXIT or (kind and "launch" in entry):
                self.write(line)

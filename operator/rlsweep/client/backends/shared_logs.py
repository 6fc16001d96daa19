"""One attempt's part of the log of a pod that trials share."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator

from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Log
from rlsweep.client.backends.pod_logs import has_run, read_log
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.attempt_list import tag_of
from rlsweep.cluster.kube.resources import Object
from rlsweep.metrics.lines import lines_of
from rlsweep.runtime.standalone.pod_protocol import EXIT, split_line

# A line's number or the kind of event, and its text.
_Part = tuple[int | str, bytes]
_PODS_IN_MEMORY = 16


class SharedLogs:
    def __init__(self, kube: KubeApi, pods: list[Object], say: Callable[[str], None]) -> None:
        self._kube, self._say = kube, say
        self._nodes = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods if has_run(pod)}
        # Hundreds of trials may have run in one pod, whose log is read once for them all.
        self._by_tag, self._lock = functools.lru_cache(_PODS_IN_MEMORY)(self._sort), threading.Lock()

    def of(self, trial: Trial) -> list[Log]:
        pods = trial.status.shared_pods or {}
        return [
            Log(trial.name, f"{trial.name}/{number}", functools.partial(self._read, trial, number, pod))
            for number, pod in sorted((int(number), pod) for number, pod in pods.items())
            if pod in self._nodes
        ]

    def _read(self, trial: Trial, number: int, pod: str, follow: bool) -> Iterator[bytes]:
        tag, attempt, last = tag_of(trial, number), trial.status.attempt, 0
        parts: Iterable[_Part]
        if follow and attempt and attempt.number == number:
            parts = (part for own, part in self._parts(pod, follow=True) if own == tag)
        else:
            with self._lock:
                parts = self._by_tag(pod).get(tag, [])
        missing = f"lines of {trial.name} are missing: its node has rotated the log of pod {pod}"
        for kind, text in parts:
            if kind == EXIT:
                if not last and b'"lines":0' not in text:
                    self._say(missing)
                return
            if isinstance(kind, int) and kind > last:
                if kind > last + 1:
                    self._say(missing)
                last = kind
                yield text + b"\n"
        if not parts and trial.status.ended and number == trial.status.attempts and trial.status.start_time:
            self._say(missing)

    def _sort(self, pod: str) -> dict[str, list[_Part]]:
        by_tag: dict[str, list[_Part]] = {}
        for tag, part in self._parts(pod, follow=False):
            by_tag.setdefault(tag, []).append(part)
        return by_tag

    def _parts(self, pod: str, follow: bool) -> Iterator[tuple[str, _Part]]:
        for line in lines_of(read_log(self._kube, pod, self._nodes[pod], self._say, follow)):
            if found := split_line(line):
                yield found[0], found[1:]

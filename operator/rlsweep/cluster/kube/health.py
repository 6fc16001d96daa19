"""Distinguishes a dead watch from a quiet one: a live watch soon shows what we have seen by other means."""

from collections.abc import Callable
from datetime import datetime, timedelta

from rlsweep.cluster.kube.resources import Kind, Object, version_of

PATIENCE = timedelta(seconds=90)

_Watch = tuple[str, str]


class WatchHealth:
    def __init__(self, now: Callable[[], datetime], by_namespace: bool) -> None:
        self._now, self._by_namespace = now, by_namespace
        self._shown: dict[_Watch, int] = {}
        self._expected: dict[_Watch, tuple[int, datetime]] = {}
        # When Sweeps could last be listed. None on standby, which watches nothing.
        self.listed: datetime | None = None

    def expect(self, kind: Kind, body: Object) -> None:
        watch, version = self._watch(kind, body), version_of(body)
        if version > self._shown.get(watch, 0):
            self._expected.setdefault(watch, (version, self._now()))

    def on_event(self, kind: Kind, body: Object) -> None:
        watch = self._watch(kind, body)
        self._shown[watch] = max(version_of(body), self._shown.get(watch, 0))
        # Any event proves the watch alive, even if it is behind.
        self._expected.pop(watch, None)

    @property
    def problem(self) -> str | None:
        late = self._now() - PATIENCE
        if self.listed and self.listed < late:
            return f"Sweeps could not be listed since {self.listed:%H:%M:%S}"
        for (plural, namespace), (version, since) in self._expected.items():
            if since < late:
                return (
                    f"the watch on {plural} in {namespace or 'all namespaces'} never showed version {version}"
                )
        return None

    def _watch(self, kind: Kind, body: Object) -> _Watch:
        return kind.plural, body["metadata"]["namespace"] if self._by_namespace else ""

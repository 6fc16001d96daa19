"""Lists a sweep's Trials, Jobs or pods. Sweeps that ask at the same time, as after a restart, share one list.

To answer a label selector, the API server may read all of the namespace, so a list for each sweep would
cost the square of their number.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import SWEEP_UID_LABEL, Kind, Object

# More would make the URL too long for some proxies.
_SWEEPS_PER_LIST = 100


@dataclass
class _Asker:
    uid: str
    take: Callable[[Object], None]
    version: asyncio.Future[int] = field(default_factory=asyncio.Future)


class Lists:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._waiting: defaultdict[tuple[Kind, str], list[_Asker]] = defaultdict(list)
        self._serving: dict[tuple[Kind, str], asyncio.Task[None]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return list(self._serving.values())

    async def each(self, kind: Kind, namespace: str, uid: str, take: Callable[[Object], None]) -> int:
        """Hand `take` each object in a list that begins after this call. Returns the list's version."""
        key, asker = (kind, namespace), _Asker(uid, take)
        self._waiting[key].append(asker)
        if key not in self._serving:
            self._serving[key] = asyncio.create_task(self._serve(kind, namespace))
        return await asker.version

    async def _serve(self, kind: Kind, namespace: str) -> None:
        waiting = self._waiting[kind, namespace]
        while waiting:
            askers, waiting[:] = waiting[:_SWEEPS_PER_LIST], waiting[_SWEEPS_PER_LIST:]
            try:
                await self._list(kind, namespace, askers)
            except Exception as error:
                for asker in askers:
                    if not asker.version.done():
                        asker.version.set_exception(error)
        del self._waiting[kind, namespace], self._serving[kind, namespace]

    async def _list(self, kind: Kind, namespace: str, askers: list[_Asker]) -> None:
        # A sweep may ask several times at once.
        by_uid: dict[str, list[_Asker]] = {}
        for asker in askers:
            by_uid.setdefault(asker.uid, []).append(asker)

        def take(body: Object) -> None:
            for asker in by_uid[body["metadata"]["labels"][SWEEP_UID_LABEL]]:
                try:
                    if not asker.version.done():
                        asker.take(body)
                except Exception as error:
                    # One sweep's bad object must not fail the others.
                    asker.version.set_exception(error)

        version = await self._kube.each(kind, namespace, f"{SWEEP_UID_LABEL} in ({','.join(by_uid)})", take)
        for asker in askers:
            if not asker.version.done():
                asker.version.set_result(version)

"""Leader election. kopf's peering lets two lead at once, and the client's lock cannot create its Lease."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from datetime import datetime

from rlsweep.cluster import prometheus
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.resources import LEASES, ApiError, Object
from rlsweep.cluster.settings import Settings

_log = logging.getLogger(__name__)
DURATION = 15
# The leader stops writing well before another may start, to let its last requests land.
_TRUSTED = 10
_RENEW_EVERY = 3
_ASK_EVERY = 1


class Lease:
    """Expiry is judged by how long the Lease has been seen unchanged, so no two clocks need agree."""

    def __init__(self, kube: Kube, settings: Settings, identity: str, now: Callable[[], datetime]) -> None:
        self._kube, self._settings, self._identity, self._now = kube, settings, identity, now
        self._clock = asyncio.get_running_loop().time
        self._renewed = -float("inf")
        self._seen: tuple[str, float] = ("", 0.0)

    def held(self) -> bool:
        return self._clock() - self._renewed < _TRUSTED

    async def acquire(self) -> None:
        while True:
            try:
                if await self._claim(await self._read()):
                    prometheus.LEADER.set(1)
                    return
            except ApiError as error:
                if error.status != 409:
                    _log.warning("cannot take the Lease: %s", error)
            await asyncio.sleep(_ASK_EVERY)

    async def keep(self) -> None:
        """Returns when another has taken the Lease. While the API server is down, nobody can."""
        while True:
            await asyncio.sleep(_RENEW_EVERY if self.held() else _ASK_EVERY)
            try:
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") != self._identity:
                    self._renewed = -float("inf")
                    return
                await self._claim(lease)
            except ApiError as error:
                _log.warning("cannot renew the Lease: %s", error)

    async def release(self) -> None:
        self._renewed = -float("inf")
        with contextlib.suppress(ApiError):
            lease = await self._read()
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                await self._kube.replace(LEASES, lease | {"spec": {"leaseDurationSeconds": DURATION}})

    async def _read(self) -> Object | None:
        settings = self._settings
        try:
            return await self._kube.get(LEASES, settings.namespace, settings.lease_name)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _claim(self, lease: Object | None) -> bool:
        began, kube, settings = self._clock(), self._kube, self._settings
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION,
            "renewTime": f"{self._now():%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if lease is None:
            metadata = {"name": settings.lease_name, "namespace": settings.namespace}
            await kube.create(LEASES, {"metadata": metadata, "spec": spec})
        else:
            if self._seen[0] != lease["metadata"]["resourceVersion"]:
                self._seen = (lease["metadata"]["resourceVersion"], began)
            holder = lease["spec"].get("holderIdentity")
            if holder and holder != self._identity and began - self._seen[1] < DURATION:
                return False
            await kube.replace(LEASES, lease | {"spec": spec})
        self._renewed = began
        return True

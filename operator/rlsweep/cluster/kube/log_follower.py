"""Follows one pod's log, and hands on each line once, however often the connection breaks."""

import asyncio
import contextlib
from collections.abc import Callable

from rlsweep.cluster import prometheus
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.log_stream import Cursor, LogStream, is_stamped
from rlsweep.cluster.kube.resources import ApiError

_TRIES = 4
# Longer than the kubelet takes to time out.
_RECENT_SECONDS = 45


class LogFollower:
    def __init__(
        self,
        kube: Kube,
        namespace: str,
        pod: str,
        cursor: Cursor,
        on_line: Callable[[bytes], None],
        on_loss: Callable[[str], None],
    ) -> None:
        self._kube, self._namespace, self._pod = kube, namespace, pod
        self._on_line, self._on_loss = on_line, on_loss
        self._exited = asyncio.Event()
        self.cursor = cursor
        self._errors: list[ApiError] = []
        self._failed_at = 0.0

    def finish(self) -> None:
        """The container has exited, or its pod is gone: read what is left, then end."""
        self._exited.set()

    @property
    def finishing(self) -> bool:
        return self._exited.is_set() and not self._errors

    @property
    def error(self) -> str | None:
        """Why the log cannot be read, once several tries in a row have failed."""
        # A stream that has stayed open for a while is fine, however quiet.
        recent = asyncio.get_running_loop().time() - self._failed_at < _RECENT_SECONDS
        return str(self._errors[-1]) if recent and len(self._errors) >= _TRIES else None

    async def run(self) -> None:
        whole = False
        with prometheus.LOGS.track_inprogress():
            while True:
                last = self._exited.is_set()
                try:
                    # A proxy may end a stream too, so only one opened after the exit is final.
                    await self._read(last)
                    if last:
                        return
                    whole = True
                except ApiError as error:
                    if not isinstance(error.__cause__, TimeoutError) or last:
                        self._count(error)
                    # 400 is the kubelet's answer for a container that it has removed.
                    removed = error.status in (400, 404)
                    whole = whole and removed
                    if last and removed and (whole or error.status == 404 or self.error):
                        if not whole:
                            self._on_loss("its log was deleted before it could be read to the end")
                        return
                pause = 0.25 * 2 ** len(self._errors)
                if last:
                    await asyncio.sleep(pause / 2)
                else:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._exited.wait(), max(pause, 1))

    def _count(self, error: ApiError) -> None:
        now = asyncio.get_running_loop().time()
        earlier = self._errors if now - self._failed_at < _RECENT_SECONDS else []
        self._errors, self._failed_at = [*earlier, error][-_TRIES:], now

    async def _read(self, last: bool) -> None:
        stream, clock = LogStream(self.cursor, self._on_loss), asyncio.get_running_loop().time
        async with contextlib.aclosing(self._kube.log(self._namespace, self._pod, stream.query)) as chunks:
            async for chunk in chunks:
                began = clock()
                if is_stamped(chunk):
                    self._errors = []
                prometheus.LOG_BYTES.inc(len(chunk))
                for line in stream.feed(chunk):
                    self._on_line(line)
                # However much a trial prints, its log gets at most half of the operator's time.
                await asyncio.sleep(spent if (spent := clock() - began) > 0.002 else 0)
        for line in stream.end(last):
            self._on_line(line)
        self._errors = []

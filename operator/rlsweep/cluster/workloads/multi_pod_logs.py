"""Reads from the end of a failed pod's log why it failed, and when."""

import asyncio
import contextlib
import re
from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.log_stream import Cursor, LogStream
from rlsweep.cluster.kube.resources import ApiError
from rlsweep.cluster.workloads.multi_pod_manifest import MODULE
from rlsweep.cluster.workloads.multi_pod_ranks import SIGTERM
from rlsweep.cluster.workloads.views import PodView
from rlsweep.metrics.lines import printable, printable_cause
from rlsweep.metrics.log_clues import Clues, error_line, shortened
from rlsweep.metrics.reports import parse_note
from rlsweep.planning.attempts import Exit, exit_cause
from rlsweep.runtime.standalone.protocol import MARKER

_LINES, _LINE_LENGTH = 150, 1_000
_READ_SECONDS = 5
# An error from longer before the exit was handled.
_TEARDOWN = timedelta(seconds=60)
# How sockets, gloo, NCCL and torch's store say that the other end has gone, or never came.
_LOST_PEER = re.compile(
    r"(?i)connection ?(?:closed|reset|refused|aborted|was likely closed)|broken ?pipe|gaierror|"
    r"remote process exited|ncclRemoteError|Dist(?:Network|Store)Error|Rendezvous\w+Error|gloo/transport|"
    r"name or service not known|collective operation timeout"
)
_OLD_IMAGE = Cause(
    reason=reasons.CANNOT_LAUNCH,
    message="its image is too old for podsPerTrial; set trainer.image to one of this release of rlsweep",
)


@dataclass(frozen=True)
class Failure:
    pod: PodView
    cause: Cause
    time: datetime
    log_tail: list[str]
    # Its error only says that it lost another pod.
    lost_peer: bool = False
    # The cause is not simply what its log says.
    is_outside_log: bool = False
    # The trainer or the launcher has named the cause.
    is_noted: bool = False


async def last_lines(kube: Kube, namespace: str, pod: PodView) -> list[tuple[datetime, str]]:
    """Each with the time at which it was written. Raises ApiError."""
    cursor = Cursor()
    stream = LogStream(cursor, follow=False)
    lines: deque[tuple[datetime, str]] = deque(maxlen=_LINES)
    log = kube.log(namespace, pod.name, stream.query | {"tailLines": str(_LINES)})
    try:
        async with asyncio.timeout(_READ_SECONDS), contextlib.aclosing(log) as chunks:
            async for chunk in chunks:
                lines.extend((cursor.time, line.decode(errors="replace")) for line in stream.feed(chunk))
    except TimeoutError:
        raise ApiError(0, f"the log of pod {pod.name} did not come") from None
    lines.extend((cursor.time, line.decode(errors="replace")) for line in stream.end(True))
    return list(lines)


def _tail(texts: list[str]) -> list[str]:
    return [printable(text)[-limits.LOG_TAIL_LINE_LENGTH :] for text in texts[-limits.LOG_TAIL_LINES :]]


def failure_of(pod: PodView, lines: list[tuple[datetime, str]], now: datetime) -> Failure:
    ended = pod.termination
    assert ended
    exited = ended.time or now
    noted, texts, times = None, [], []
    for time, line in lines:
        if f"{MARKER}{{" in line:
            continue
        if (note := parse_note(line)) is None:
            texts.append(shortened(line.rstrip("\r").rpartition("\r")[2], _LINE_LENGTH))
            times.append(time)
        elif note.failure:
            noted = time, printable_cause(note.failure.reason, note.failure.message)
    tail = _tail(texts)
    # Our own stop looks like a deadline.
    if ended.failure and not (pod.stopping and ended.failure.reason == reasons.TIMED_OUT):
        return Failure(pod, ended.failure, exited, tail, is_outside_log=True)
    if any(text.endswith(f"No module named {MODULE}") for text in tail):
        return Failure(pod, _OLD_IMAGE, exited, tail, is_outside_log=True)
    # The kubelet's time is cut to whole seconds, and a pod may be slower to exit than those that it ends.
    time = exited + timedelta(seconds=0.5)
    # A program that stops itself because another pod is leaving. Any traceback was one that it handled.
    stopped = ended.code == SIGTERM and not noted
    if noted:
        time, cause = noted
    else:
        cause = exit_cause(Exit(exited, ended.code, log_tail=tail, clues=Clues(error=error_line(texts))))
        if not stopped and (raised := error_line(texts, only_exceptions=True)):
            stated = (at for at, text in zip(times, texts, strict=True) if raised[:40] in text)
            time = next((at for at in stated if at > exited - _TEARDOWN), time)
            if not any(raised[:40] in text for text in tail):
                # torchrun's own report has pushed the program's traceback out.
                ends = [number + 1 for number, text in enumerate(texts) if raised[:40] in text]
                tail = _tail(texts[: max(ends, default=len(texts))])
    said_so = cause.reason in (reasons.POD_LOST, reasons.PODS_NOT_CONNECTED)
    lost_peer = stopped or said_so or bool(_LOST_PEER.search(cause.message))
    return Failure(pod, cause, time, tail, lost_peer, is_noted=bool(noted))

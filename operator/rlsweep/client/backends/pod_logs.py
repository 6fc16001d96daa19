"""The log of a trial's pod, read once or followed with reconnection."""

import time
from collections.abc import Callable, Iterator

from rlsweep.client.kube_api import OUTAGE_SECONDS, ClusterError, KubeApi, ReadTimeout
from rlsweep.cluster.kube.log_stream import Cursor, KubeletError, LogStream
from rlsweep.cluster.kube.resources import PODS, TRAINER, Object, trainer_state

# A connection that was dropped in silence looks like a quiet log, so we reconnect after this long.
_QUIET_SECONDS = 15
INDEX_LABEL, _JOB_LABEL = "batch.kubernetes.io/job-completion-index", "batch.kubernetes.io/controller-uid"


def has_run(pod: Object) -> bool:
    return bool({"running", "terminated"} & set(trainer_state(pod)))


def failed_peers(pod: Object, pods: list[Object]) -> list[str]:
    """The other pods of its indexed Job that exited with an error, in the order of their exits."""
    job = pod["metadata"]["labels"].get(_JOB_LABEL)
    peers = (p for p in pods if p is not pod and job and p["metadata"]["labels"].get(_JOB_LABEL) == job)
    ends = ((trainer_state(peer).get("terminated", {}), peer["metadata"]) for peer in peers)
    failed = [
        (end.get("finishedAt") or "", meta["name"])
        for end, meta in ends
        if end.get("exitCode") and meta["labels"].get(INDEX_LABEL, "0") != "0"
    ]
    return [name for _, name in sorted(failed)]


def read_log(kube: KubeApi, pod: str, node: str, say: Callable[[str], None], follow: bool) -> Iterator[bytes]:
    try:
        yield from (
            _follow(kube, pod, say) if follow else kube.stream(kube.path(PODS, pod, "log"), container=TRAINER)
        )
    except ClusterError as error:
        # The API server names this path when it cannot reach the kubelet.
        if "/containerLogs/" in str(error):
            say(
                f"the log of pod {pod} cannot be read, because its node {node} does not answer; "
                f"try again when the node is back. The cluster says: {error}"
            )
        # The operator may delete an old Job at any time.
        elif error.status not in (400, 404):
            raise


def _follow(kube: KubeApi, pod: str, say: Callable[[str], None]) -> Iterator[bytes]:
    def rotated(why: str) -> None:
        say(f"lines of pod {pod} may be missing: its node rotated the log while the connection was down")

    cursor, failing_since = Cursor(), None
    while True:
        last = None
        try:
            # A proxy can also close the stream, so only a stream opened after the exit is complete.
            last = "running" not in trainer_state(kube.request("GET", kube.path(PODS, pod)))
            stream = LogStream(cursor, rotated, follow=not last)
            try:
                for chunk in kube.stream(kube.path(PODS, pod, "log"), _QUIET_SECONDS, **stream.query):
                    for line in stream.feed(chunk):
                        failing_since = None
                        yield line + b"\n"
                yield from (line + b"\n" for line in stream.end(last))
            except KubeletError as error:
                if last:
                    say(f"the log of pod {pod} could not be read to the end: {error}")
            if last:
                return
            failing_since = None
        except ClusterError as error:
            # Only the log of a running trial has a reason to be quiet.
            if isinstance(error, ReadTimeout) and last is False:
                failing_since = None
                continue
            failing_since = failing_since or time.monotonic()
            if not error.transient or time.monotonic() - failing_since > OUTAGE_SECONDS:
                raise
        time.sleep(1)

"""A sweep on a cluster."""

import base64
import contextlib
import functools
import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from rlsweep.api.base import SWEEP_LABEL, TRIAL_LABEL
from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.base import Log, Snapshot
from rlsweep.client.backends.pod_logs import INDEX_LABEL, failed_peers, has_run, read_log
from rlsweep.client.backends.shared_logs import SharedLogs
from rlsweep.client.backends.watched import Watched
from rlsweep.client.kube_api import OUTAGE_SECONDS, ClusterError, KubeApi, retry_on_conflict
from rlsweep.cluster.attempt_list import SHARED_LABEL
from rlsweep.cluster.kube.resources import CONFIG_MAPS, PODS, SWEEPS, TRIALS, Object

NOT_RESPONDING = "the cluster is not responding"
_OPERATOR_WAIT_SECONDS = 15


def as_sweep(body: Object) -> Sweep:
    try:
        return parse_sweep(body)
    except BadInput as error:
        cure = "fix it with kubectl edit, or upgrade rlsweep if the cluster runs a newer version"
        raise BadInput(f"the Sweep {body['metadata']['name']} cannot be read: {error}; {cure}") from None


class ClusterBackend:
    def __init__(
        self,
        name: str,
        kube: KubeApi,
        reader_image: str | None = None,
        say: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.name, self.kube = name, kube
        self._reader_image, self._say = reader_image, say
        self._path = kube.path(SWEEPS, name)
        self._selector = f"{SWEEP_LABEL}={name}"

    def sweep(self) -> Sweep:
        return as_sweep(self._call("GET"))

    def beside(self, name: str) -> "ClusterBackend":
        return ClusterBackend(name, self.kube, self._reader_image, self._say)

    def steer(self, steering: Steering) -> None:
        def edit() -> None:
            body = self._call("GET")
            # A patch replaces the whole list, so the version keeps it from undoing somebody else's.
            version = {"resourceVersion": body["metadata"]["resourceVersion"]}
            fields = steering.fields(body["spec"])
            stored = self._call("PATCH", {"metadata": version, "spec": fields})
            if any(stored["spec"].get(name) != value for name, value in fields.items()):
                raise BadInput("this cluster's rlsweep cannot stop or retry single trials; upgrade its chart")

        if steering.stop or steering.retry:
            retry_on_conflict(edit)
        else:
            # It depends on nothing that is stored, so it needs no read and cannot conflict with the operator.
            self._call("PATCH", {"spec": steering.fields({})})

    def delete(self, files: bool = False) -> str | None:
        # The Sweep is not parsed, so that an invalid one can still be deleted.
        body = self._call("GET")
        folder: str | None = body.get("status", {}).get("folder")
        if files and folder:
            from rlsweep.client.artifacts.removal import remove_cluster_files

            remove_cluster_files(self.kube, as_sweep(body), self._reader_image, self._say)
        self._call(
            "DELETE", {"propagationPolicy": "Background", "preconditions": {"uid": body["metadata"]["uid"]}}
        )
        return None if files else folder

    def snapshot(self) -> Snapshot:
        return next(self.snapshots())

    def snapshots(self, eager: bool = False) -> Iterator[Snapshot]:
        state, last_read = None, ""
        last_reply = time.monotonic()

        def parse(body: Object) -> Trial | None:
            return Trial.model_validate(body) if _owns(sweep, body) else None

        def current() -> Snapshot:
            ordered = sorted(trials.items, key=lambda trial: trial.spec.index)
            return Snapshot(sweep, ordered, no_operator_warning(sweep))

        trials = Watched(self.kube, self.kube.path(TRIALS), parse, self._selector)
        while True:
            try:
                # Read the Sweep first, so that the Trials are at least as recent as its status.
                body = self._call("GET")
                sweep, last_read = as_sweep(body), body["metadata"].get("resourceVersion", "")
                if state and state.sweep.metadata.uid != sweep.metadata.uid:
                    raise ClusterError(404, f"the Sweep {self.name} was deleted, and a new one has its name")
                for _ in trials.catch_up():
                    if eager:
                        yield current()
                state, last_reply = current(), time.monotonic()
            except ClusterError as error:
                if state and error.status == 404 and (last := self._final_snapshot(state, last_read)):
                    yield last
                if state is None or not error.transient or time.monotonic() - last_reply > OUTAGE_SECONDS:
                    raise
                state = Snapshot(state.sweep, state.trials, NOT_RESPONDING)
                trials.forget()
                time.sleep(2)
            yield state

    def logs(self, trial: str | None = None, state: Snapshot | None = None) -> list[Log]:
        selector = f"{TRIAL_LABEL}={trial}" if trial else f"{self._selector},{TRIAL_LABEL}"
        pods, _ = self.kube.items(self.kube.path(PODS), selector)
        if not pods and (
            shared := self.kube.items(self.kube.path(PODS), f"{self._selector},{SHARED_LABEL}")[0]
        ):
            logs = SharedLogs(self.kube, shared, self._say)
            trials = [each for each in (state or self.snapshot()).trials if trial in (None, each.name)]
            return [log for each in trials for log in logs.of(each)]
        return [
            Log(meta["labels"][TRIAL_LABEL], meta["name"], functools.partial(self._read_log, pod, pods))
            for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])
            # Of a trial's several pods, the first is the one that reports.
            if (meta := pod["metadata"])["labels"].get(INDEX_LABEL, "0") == "0" and has_run(pod)
        ]

    def _read_log(self, pod: Object, pods: list[Object], follow: bool) -> Iterator[bytes]:
        yield from read_log(self.kube, pod["metadata"]["name"], pod["spec"]["nodeName"], self._say, follow)
        if failed := failed_peers(pod, pods):
            self._say(
                f"that was the log of pod 0, and {len(failed)} more of its attempt's pods failed; "
                f"try `kubectl logs -n {pod['metadata']['namespace']} {failed[0]}`"
            )

    def files(self, folder: str, patterns: Sequence[str]) -> contextlib.AbstractContextManager[Path]:
        if folder.startswith("pvc://"):
            from rlsweep.client.artifacts.claim import from_claim

            return from_claim(self.kube, self.sweep(), folder, patterns, self._reader_image, self._say)
        from rlsweep.client.artifacts.bucket import from_bucket

        return from_bucket(folder, patterns)

    @contextlib.contextmanager
    def code(self) -> Iterator[Path | None]:
        from rlsweep.client.artifacts.archive import unpack
        from rlsweep.runtime.prepare import CODE_ARCHIVE

        if (code := self.sweep().spec.trainer.code) is None:
            yield None
            return
        if code.uri:
            with self.files(code.uri, [CODE_ARCHIVE]) as folder:
                if not (folder / CODE_ARCHIVE).exists():
                    raise BadInput(
                        f"{code.uri} no longer holds the sweep's code; give its folder with --code"
                    )
                unpack(folder / CODE_ARCHIVE, folder)
                yield folder
            return
        body = self.kube.request("GET", self.kube.path(CONFIG_MAPS, code.config_map_name or ""))
        files = {key: text.encode() for key, text in body.get("data", {}).items()}
        files |= {key: base64.b64decode(text) for key, text in body.get("binaryData", {}).items()}
        with tempfile.TemporaryDirectory(prefix="rlsweep-") as name:
            folder = Path(name)
            for key, content in files.items():
                (folder / Path(key).name).write_bytes(content)
            if CODE_ARCHIVE in files:
                unpack(folder / CODE_ARCHIVE, folder)
            yield folder

    def _call(self, method: str, body: Object | None = None) -> Object:
        try:
            return self.kube.request(method, self._path, body)
        except ClusterError as error:
            if error.status != 404:
                raise
            raise ClusterError(
                404,
                f"there is no Sweep {self.name} in namespace {self.kube.namespace}; "
                "see rlsweep list -A or, for a sweep on this machine, give --dir",
            ) from None

    def _final_snapshot(self, state: Snapshot, version: str) -> Snapshot | None:
        """The Sweep's final state, from a watch, since a short TTL can delete it between two reads."""
        query = {"fieldSelector": f"metadata.name={self.name}", "resourceVersion": version}
        chunks = self.kube.stream(self.kube.path(SWEEPS), 30, watch="true", timeoutSeconds=1, **query)
        for event in map(json.loads, b"".join(chunks).splitlines()):
            if event["type"] == "DELETED" and event["object"]["metadata"]["uid"] == state.sweep.metadata.uid:
                last = Snapshot(as_sweep(event["object"]), state.trials)
                return last if last.ended else None
        return None


def _owns(sweep: Sweep, body: Object) -> bool:
    return any(owner["uid"] == sweep.metadata.uid for owner in body["metadata"].get("ownerReferences", []))


def no_operator_warning(sweep: Sweep) -> str | None:
    made = sweep.metadata.creation_timestamp
    waited = (datetime.now(UTC) - made).total_seconds() if made else 0
    if sweep.status.observed_generation is None and waited > _OPERATOR_WAIT_SECONDS:
        return "no operator has picked up this Sweep; check that one is running and watches this namespace"
    return None

"""Where the UI finds sweeps: on a cluster, or in a folder of runs."""

import copy
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from rlsweep.api.loading import BadInput
from rlsweep.api.sweep import Sweep
from rlsweep.client.backends.base import Backend, Snapshot
from rlsweep.client.backends.cluster import ClusterBackend, as_sweep, no_operator_warning
from rlsweep.client.backends.folder import FolderBackend, run_names
from rlsweep.client.backends.watched import Watched
from rlsweep.client.doctor.rights import allowed
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import SWEEPS, Object
from rlsweep.local.run_folder import RunFolder
from rlsweep.server.background import Say

# By the id that the pages use, each sweep without its Trials, or why it cannot be read.
Listing = dict[str, Snapshot | str]


class Source(Protocol):
    # For the page's title bar.
    place: str
    # What to do if it has no sweeps.
    first_step: str

    def listings(self) -> Iterator[Listing]:
        """Yield about once a second, forever."""

    def backend(self, sweep_id: str, say: Say) -> Backend: ...

    def why_read_only(self, sweep_id: str) -> str | None: ...


class ClusterSource:
    first_step = "Start one with rlsweep submit sweep.yaml, or start the UI again with -n, -A or --dir."

    def __init__(self, kube: KubeApi, everywhere: bool, reader_image: str | None) -> None:
        self._kube, self._everywhere, self._reader_image = kube, everywhere, reader_image
        self.place = "all namespaces" if everywhere else f"namespace {kube.namespace}"

    def listings(self) -> Iterator[Listing]:
        path = self._kube.path(SWEEPS, everywhere=self._everywhere)
        sweeps = Watched(self._kube, path, self._parse)
        while True:
            for _ in sweeps.catch_up():
                pass
            yield {
                key: each if isinstance(each, str) else Snapshot(each, [], no_operator_warning(each))
                for key, each in sweeps.items
            }

    def backend(self, sweep_id: str, say: Say) -> ClusterBackend:
        namespace, _, name = sweep_id.rpartition("/")
        kube = copy.copy(self._kube)
        if not name or bool(namespace) != self._everywhere:
            raise BadInput(f"there is no sweep {sweep_id} in {self.place}")
        kube.namespace = namespace or kube.namespace
        return ClusterBackend(name, kube, self._reader_image, say)

    def why_read_only(self, sweep_id: str) -> str | None:
        backend = self.backend(sweep_id, lambda _: None)
        if allowed(backend.kube, "patch", "sweeps", backend.name):
            return None
        where = f"in namespace {backend.kube.namespace}"
        return f"you may not patch Sweeps {where}; ask an admin for the role edit there"

    def _parse(self, body: Object) -> tuple[str, Sweep | str]:
        meta = body["metadata"]
        key = f"{meta['namespace']}/{meta['name']}" if self._everywhere else meta["name"]
        try:
            return key, as_sweep(body)
        except BadInput as error:
            return key, str(error)


class FolderSource:
    def __init__(self, directory: Path) -> None:
        # This refuses what is not a folder, before the server starts.
        run_names(directory)
        # The user may have named one run's own folder.
        own = RunFolder(directory, ".")
        self._only = [own.path.name] if own.exists else None
        self._directory = own.path.parent if own.exists else own.path
        self.place = str(own.path)
        self.first_step = f"Start one with rlsweep run sweep.yaml --dir {own.path}"

    def listings(self) -> Iterator[Listing]:
        while True:
            yield {name: self._state(name) for name in self._names()}
            time.sleep(1)

    def backend(self, sweep_id: str, say: Say) -> FolderBackend:
        if sweep_id not in self._names():
            raise BadInput(f"there is no sweep {sweep_id} in {self.place}")
        return FolderBackend(sweep_id, self._directory)

    def why_read_only(self, sweep_id: str) -> str | None:
        folder = RunFolder(self._directory, sweep_id)
        return None if folder.is_writable else f"you may not write to {folder.path}"

    def _names(self) -> list[str]:
        return self._only or run_names(self._directory)

    def _state(self, name: str) -> Snapshot | str:
        backend = FolderBackend(name, self._directory)
        try:
            running = backend.folder.is_running
            return backend.state_of(backend.sweep(), [], running)
        except BadInput as error:
            return str(error)

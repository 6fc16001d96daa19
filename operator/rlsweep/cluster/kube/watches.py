"""kopf's part: it keeps the watches open, and hands us their events."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

import kopf

from rlsweep.cluster.kube.client import load_configuration
from rlsweep.cluster.kube.resources import JOBS, PODS, SWEEP_UID_LABEL, SWEEPS, Kind, Object
from rlsweep.cluster.settings import Settings

# Called with an event's kind and object, and whether the object was deleted.
Handler = Callable[[Kind, Object, bool], None]


class _NoDiffs(kopf.DiffBaseStorage):
    """For every event, kopf copies the object several times to diff it, though no handler of ours asks."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        pass


async def start_watches(handler: Handler, ours: Settings) -> Collection[asyncio.Task[Any]]:
    """Returns kopf's tasks, none of which should ever end. kopf takes over SIGTERM and SIGINT."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    # Only event handlers: kopf's other kinds write finalizers and annotations to users' objects.
    # Trials change too often for kopf's cost per event, so trial_watch.py follows their metadata.
    for kind in (SWEEPS, JOBS, PODS):
        _register(registry, handler, kind)
        if kind != SWEEPS:
            settings.watching.label_selectors[kind.api_version, kind.plural] = SWEEP_UID_LABEL

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.ConnectionInfo:
        # kopf's own login finds the API server by DNS, which may be down or absent.
        found = await load_configuration()
        header = (await found.auth_settings()).get("BearerToken", {}).get("value", "")
        return kopf.ConnectionInfo(
            server=found.host,
            ca_path=found.ssl_ca_cert,
            insecure=not found.verify_ssl,
            token=header.rpartition(" ")[2] or None,
            certificate_path=found.cert_file,
            private_key_path=found.key_file,
        )

    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    # Scanning needs rights to CRDs and namespaces, and waits a minute for them.
    settings.scanning.disabled = True
    settings.watching.chunk_size = 250
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.queueing.idle_timeout = 0.1
    # By default kopf gives a watch up after a minute without the API server, and backs off for longer.
    settings.networking.error_backoffs = [1, 1, *[2] * 60]
    return await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not ours.watch_namespaces,
        namespaces=ours.watch_namespaces,
    )


def _register(registry: kopf.OperatorRegistry, handler: Handler, kind: Kind) -> None:
    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        handler(kind, dict(event["object"]), event["type"] == "DELETED")

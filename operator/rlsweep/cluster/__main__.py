"""The operator's process: take the Lease, then watch and reconcile until told to stop."""

import asyncio
import asyncio.sslproto
import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import uuid
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from rlsweep.cluster.controller import Controller
from rlsweep.cluster.kube.client import Kube, load_configuration
from rlsweep.cluster.kube.lease import Lease
from rlsweep.cluster.kube.watches import start_watches
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.server import serve
from rlsweep.cluster.settings import SETTINGS_VARIABLE, Settings
from rlsweep.cluster.trial_watch import watch_trials

_log = logging.getLogger("rlsweep.cluster")


async def operate(settings: Settings) -> int:
    kube = Kube.connect(await load_configuration())
    context = Context(kube, settings)
    controller = Controller(context)
    # With its pod's name, a restarted container need not wait for its own Lease to expire.
    identity = os.environ.get("POD_NAME") or f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    lease = Lease(kube, settings, identity, context.now)
    kube.may_write = lease.held
    stopped = asyncio.Event()

    def catch_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)

    async def lead() -> None:
        await lease.acquire()
        _log.info("leading")
        tasks: set[asyncio.Task[Any]] = {
            asyncio.create_task(lease.keep()),
            asyncio.create_task(controller.run()),
        }
        await controller.ready.wait()
        tasks.update(await start_watches(controller.on_event, settings))
        namespaces: list[str | None] = [*settings.watch_namespaces] or [None]
        tasks.update(asyncio.create_task(watch_trials(kube, controller, each)) for each in namespaces)
        catch_signals()
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        _log.error("lost the Lease or a watch", exc_info=next(iter(done)).exception())

    catch_signals()
    await serve(context, controller)
    leading = asyncio.create_task(lead())
    await asyncio.wait([leading, asyncio.create_task(stopped.wait())], return_when=asyncio.FIRST_COMPLETED)
    if leading.done():
        leading.result()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(lease.release(), 5)
    return 0 if stopped.is_set() else 1


def main() -> None:
    settings = Settings.model_validate_json(os.environ[SETTINGS_VARIABLE])
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("rlsweep").setLevel(settings.log_level)
    # Each followed log holds a socket.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # asyncio gives each TLS connection 256 KB to read into, and each followed log has a connection.
    asyncio.sslproto.SSLProtocol.max_size = 32 * 1024
    # A full collection stops all work for a time that grows with the Trials, so make it short and rare.
    gc.freeze()
    gc.set_threshold(5_000, 10, 100)
    # Nothing in memory needs saving, so stopping is the same as crashing, and takes no time.
    os._exit(asyncio.new_event_loop().run_until_complete(operate(settings)))


if __name__ == "__main__":
    main()

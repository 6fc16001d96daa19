"""Every pod but pod 0: lends its CPUs and GPUs to the Ray cluster until the head ends."""

import contextlib
import os
import socket
import threading
import time
from pathlib import Path

from rlsweep.runtime.setup import Setup
from rlsweep_trainer import hardware, imports, ray_runtime
from rlsweep_trainer.code_and_packages import set_up
from rlsweep_trainer.multi_pod import group as groups
from rlsweep_trainer.shutdown import Shutdown

_POLL_SECONDS = 0.25
_CONNECT_SECONDS = 3
# A head that has ended refuses connections only until its pod's network is removed.
_SILENCE_SECONDS = 20
# After SIGTERM, the head may finish its step and save, for which it needs this pod's actors.
_LINGER_SECONDS = 24
# Ray's calls can wait for a minute for a head that has gone.
_EXIT_SECONDS = 3


def serve(setup: Setup, folder: Path, group: groups.Group, shutdown: Shutdown) -> None:
    """Raises only for a fault of this pod, or if it is interrupted before it has joined."""
    assert setup.training
    shutdown.exit_code = 0
    head_ended = threading.Event()
    try:
        with shutdown.interrupt_after(0):
            groups.require_token()
            set_up(setup, folder, owns_folder=False)
            imports.expose(Path.cwd())
            ray_runtime.set_environment()
            options = ray_runtime.node_options(setup.training, hardware.claim(setup.training))
            from rlsweep_trainer.multi_pod.node import RayNode, kill_processes

            os.environ.update(ray_runtime.WORKER_THREADS)
            head_ip = _find_head(group)
            threading.Thread(target=_watch, args=[head_ip, group.port, head_ended], daemon=True).start()
            node = RayNode(group, head_ip, options)
        groups.say(f"pod {group.rank} has joined the Ray cluster; pod 0 trains and has the trial's output")
        try:
            while not (head_ended.wait(_POLL_SECONDS) or shutdown.requested):
                node.check()
            if not head_ended.is_set():
                with contextlib.suppress(Exception):
                    node.announce_leaving()
                head_ended.wait(_LINGER_SECONDS)
        finally:
            kill_processes()
    except Exception:
        # Ray fails in many ways when its head goes.
        if not head_ended.wait(4 * _POLL_SECONDS):
            raise


def _find_head(group: groups.Group) -> str:
    meeting = groups.Meeting()
    while True:
        try:
            with socket.create_connection((group.head, group.port), _CONNECT_SECONDS) as connection:
                return connection.getpeername()[0]
        except OSError as error:
            meeting.still_waiting(f"pod {group.rank} cannot reach {group.head}:{group.port} ({error})")
        time.sleep(_POLL_SECONDS)


def _watch(ip: str, port: int, ended: threading.Event) -> None:
    answered = time.monotonic()
    while time.monotonic() - answered < _SILENCE_SECONDS:
        time.sleep(_POLL_SECONDS)
        try:
            socket.create_connection((ip, port), _CONNECT_SECONDS).close()
            answered = time.monotonic()
        except ConnectionRefusedError:
            break
        except OSError:
            continue
    groups.say("pod 0 has ended or no longer answers, so this pod ends too")
    ended.set()
    time.sleep(_EXIT_SECONDS)
    os._exit(0)

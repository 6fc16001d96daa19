"""One pod's Ray node. Ray has no public call that starts one, and its command line starts much more."""

import contextlib
import os
import resource
from pathlib import Path
from typing import Any

from ray._common.network_utils import build_address
from ray._private import utils
from ray._private.node import Node, psutil  # Ray brings its own copy.
from ray._private.parameter import RayParams
from ray.core.generated.gcs_pb2 import GcsNodeInfo

from rlsweep.api import reasons
from rlsweep_trainer.failures import Failure
from rlsweep_trainer.multi_pod.group import Group, require_authentication

_RANK_LABEL = "rlsweep.dev/rank"
_LEAVING = b"rlsweep-leaving"
_ANSWER_SECONDS = 10
_ENVIRONMENT = {
    "RAY_enable_metrics_collection": "0",
    # Ray would take 15 s to notice that a node was killed. One that is only slow still has 10 s to answer.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_initial_delay_ms": "1000",
}
# Without one of these, the node is of no use.
_VITAL = ("gcs_server", "raylet")


class RayNode:
    def __init__(self, group: Group, head_ip: str, options: dict[str, Any]) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        require_authentication()
        _raise_file_limit()
        # The dashboard asks cloud metadata addresses where it runs, and its agent takes jobs over HTTP.
        Node.start_api_server = lambda self, **options: None
        utils.get_dashboard_dependency_error = ImportError
        self._group, is_head = group, group.rank == 0
        place: dict[str, Any] = {"gcs_address": build_address(head_ip, group.port)}
        if is_head:
            place = {"gcs_server_port": group.port, "no_monitor": True}
        labels = {_RANK_LABEL: str(group.rank)}
        settings = RayParams(node_ip_address=group.ip, labels=labels, **place, **options)
        self._node = Node(settings, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
        self._store = self._node.get_gcs_client()

    def members(self) -> dict[int, dict[str, Any]]:
        """Each pod that has joined, by rank."""
        return {
            int(info.labels[_RANK_LABEL]): {
                "id": info.node_id.hex(),
                "gpus": int(info.resources_total.get("GPU", 0)),
                "alive": info.state == GcsNodeInfo.ALIVE,
            }
            for info in self._store.get_all_node_info(timeout=_ANSWER_SECONDS).values()
        }

    def announce_leaving(self) -> None:
        rank = str(self._group.rank).encode()
        self._store.internal_kv_put(_LEAVING, rank, False, None, timeout=_ANSWER_SECONDS)

    def first_leaving(self) -> int | None:
        rank = self._store.internal_kv_get(_LEAVING, None, timeout=_ANSWER_SECONDS)
        return None if rank is None else int(rank)

    def check(self) -> None:
        for name, process in self._node.dead_processes():
            if name in _VITAL:
                ended = f"Ray's {name} in pod {self._group.rank} ended with code {process.returncode}"
                raise Failure(reasons.ERROR, ": ".join([ended, *self._last_errors(name)]))

    def _last_errors(self, name: str) -> list[str]:
        logs = Path(self._node.get_logs_dir_path()).glob(f"{name}.out")
        lines = [line for log in logs for line in log.read_text(errors="replace").splitlines()]
        return [line.partition("] ")[2] for line in lines if " C " in line or " E " in line][-1:]


def kill_processes() -> None:
    """Ray's own way leaves its agents running for a minute, in wait for the head."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _raise_file_limit() -> None:
    """As `ray.init` does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))

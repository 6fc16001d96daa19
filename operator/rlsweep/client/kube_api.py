"""The SDK's Kubernetes API client, which works with plain JSON. It finds the cluster as kubectl does."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from rlsweep.api.base import API_VERSION
from rlsweep.api.loading import BadInput
from rlsweep.cluster.kube.resources import PODS, ApiError, Kind, Object, error_message, unless_gone

# How long waiting and following keep retrying when the cluster does not respond.
OUTAGE_SECONDS = 600

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LOCAL = "for a sweep on this machine, give --dir"
_PATCHES = {"merge": "application/merge-patch+json", "apply": "application/apply-patch+yaml"}
_THROTTLED_TRIES = 5
_CONFLICT_TRIES = 20

T = TypeVar("T")


class ClusterError(ApiError, BadInput):
    """An ApiError whose message is meant for the user."""


class ReadTimeout(ClusterError):
    """Nothing arrived in time. Either the connection is dead, or the server has nothing to say."""


def retry_on_conflict(read_and_write: Callable[[], T]) -> T:
    """Call it again if somebody else, such as the operator, changed the object in between."""
    for _ in range(_CONFLICT_TRIES - 1):
        try:
            return read_and_write()
        except ClusterError as error:
            if error.status != 409:
                raise
    return read_and_write()


class KubeApi:
    def __init__(
        self, namespace: str | None = None, context: str | None = None, kubeconfig: str | Path | None = None
    ) -> None:
        self._configuration, self._proxy_url, default = _configure(context, kubeconfig)
        self._pool = self._new_pool()
        self.namespace = namespace or default

    def path(self, kind: Kind, name: str = "", subresource: str = "", *, everywhere: bool = False) -> str:
        return kind.path(None if everywhere else self.namespace, name, subresource)

    def request(
        self, method: str, path: str, body: Object | None = None, patch: str = "merge", **query: Any
    ) -> Object:
        content = _PATCHES[patch] if method == "PATCH" else "application/json"
        with self._open(method, path, query, body, content, 60) as response:
            try:
                result: Object = json.loads(response.data)
            except ValueError:
                host = self._configuration.host
                raise ClusterError(
                    0, f"{host} is not a Kubernetes API server; check the kubeconfig"
                ) from None
        return result

    def items(self, path: str, selector: str = "") -> tuple[list[Object], str]:
        """Every object at `path`, and the version from which to watch them."""
        found, token = [], ""
        while True:
            query: Object = {"labelSelector": selector, "limit": 500, "continue": token}
            page = self.request("GET", path, **query)
            found += page["items"]
            if not (token := page["metadata"].get("continue", "")):
                return found, page["metadata"].get("resourceVersion", "")

    def stream(self, path: str, read_timeout: float | None = 60, **query: Any) -> Iterator[bytes]:
        with self._open("GET", path, query, None, "application/json", read_timeout) as response:
            yield from response.stream(64 * 1024)

    def delete(self, path: str, **options: Any) -> None:
        with unless_gone():
            self.request("DELETE", path, {"propagationPolicy": "Background", **options})

    def execute(self, pod: str, command: list[str], given: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """The standard output of `command` in the pod. Raises unless it succeeds.

        This protocol cannot close standard input, so the command must know how much it is `given`.
        """
        import websocket

        streams = ["stdout", "stderr", *["stdin"] * (given is not None)]
        query = urlencode({"command": command, **dict.fromkeys(streams, "true")}, doseq=True)
        url = f"ws{self._configuration.host.rstrip('/').removeprefix('http')}{self.path(PODS, pod, 'exec')}"
        # Each frame starts with its channel: 0 is stdin, 1 stdout, 2 stderr and 3 the outcome.
        others = {2: b"", 3: b""}
        try:
            with self._websocket(f"{url}?{query}") as ws:
                for chunk in given or ():
                    ws.send_binary(b"\0" + chunk)
                while (frame := ws.recv_data())[0] != websocket.ABNF.OPCODE_CLOSE:
                    if frame[1][:1] == b"\x01":
                        yield frame[1][1:]
                    elif frame[1] and frame[1][0] in others:
                        others[frame[1][0]] += frame[1][1:]
        except websocket.WebSocketBadStatusException as error:
            why = error_message(error.resp_body or b"")
            raise ClusterError(error.status_code, f"{why}; you need permission to use pods/exec") from None
        except (websocket.WebSocketException, OSError) as error:
            if not others[3]:
                raise ClusterError(0, f"lost the connection to the pod {pod}: {error}; try again") from None
        if json.loads(others[3] or "{}").get("status") != "Success":
            why = others[2].decode(errors="replace").strip()[-500:] or error_message(others[3])
            raise ClusterError(0, f"the pod {pod} failed: {why}")

    def _new_pool(self) -> Any:
        from rlsweep.client.connection import pool_for

        try:
            return pool_for(self._configuration, self._proxy_url)
        except (OSError, ValueError) as error:
            raise BadInput(
                f"the cluster's certificates or proxy cannot be used: {error}; check the kubeconfig"
            ) from None

    @contextlib.contextmanager
    def _websocket(self, url: str) -> Iterator[Any]:
        """It takes over the connection of an ordinary request, so that TLS and proxies work the same."""
        import websocket

        with (
            self._new_pool() as pool,
            self._open("GET", "/version", {}, None, "application/json", 60, pool) as reply,
        ):
            socket = reply.connection.sock
            reply.read()
            socket.settimeout(120)
            options: Object = {
                "header": self._auth(),
                "subprotocols": ["v4.channel.k8s.io"],
                "suppress_origin": True,
            }
            with contextlib.closing(websocket.create_connection(url, socket=socket, **options)) as connection:
                yield connection

    def _auth(self) -> dict[str, str]:
        # Fetched for each request, so that a token from an exec plugin is renewed.
        token = self._configuration.get_api_key_with_prefix("BearerToken")
        return {"authorization": token} if token else {}

    @contextlib.contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Object,
        body: Object | None,
        content: str,
        read_timeout: float | None,
        pool: Any = None,
    ) -> Iterator[Any]:
        from urllib3 import Timeout
        from urllib3.exceptions import HTTPError, ReadTimeoutError

        host = self._configuration.host.rstrip("/")
        url = f"{host}{path}?{urlencode({key: value for key, value in query.items() if value})}"
        try:
            for tries_left in reversed(range(_THROTTLED_TRIES)):
                headers = {"Content-Type": content, "User-Agent": "rlsweep", **self._auth()}
                response = (pool or self._pool).request(
                    method,
                    url,
                    body=None if body is None else json.dumps(body),
                    headers=headers,
                    timeout=Timeout(connect=10, read=read_timeout),
                    preload_content=False,
                )
                if response.status != 429 or not tries_left:
                    break
                response.drain_conn()
                time.sleep(1)
            with contextlib.closing(response):
                if response.status >= 400:
                    raise _error_for(response.status, response.data, path)
                yield response
        except HTTPError as error:
            # Whatever cut this connection may have cut the idle ones too, without a word.
            self._pool.clear()
            why = getattr(error, "reason", None) or error
            kind = ReadTimeout if isinstance(error, ReadTimeoutError) else ClusterError
            raise kind(0, f"cannot reach the cluster at {host}: {why}; {_LOCAL}") from None


def _configure(context: str | None, kubeconfig: str | Path | None) -> tuple[Any, str | None, str]:
    """The client's configuration, the kubeconfig's proxy-url, and the namespace to use when none is given."""
    import yaml
    from kubernetes import client, config

    configuration = client.Configuration()
    files = str(kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser())
    try:
        if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
            if context or kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise BadInput(f"no cluster is set up ({files} is missing); set KUBECONFIG or, {_LOCAL}")
            config.load_incluster_config(client_configuration=configuration)
            return configuration, None, _OWN_NAMESPACE.read_text().strip()
        merged = config.kube_config.KubeConfigMerger(files)
        loader = config.kube_config.KubeConfigLoader(
            merged.config or {}, context, config_base_path=None, config_persister=merged.save_changes
        )
        loader.load_and_set(configuration)
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError) as error:
        if isinstance(error, BadInput):
            raise
        cure = "check it with kubectl config get-contexts"
        raise BadInput(f"{files} has no usable cluster ({error}); {cure} or, {_LOCAL}") from None
    namespace = loader.current_context["context"].get("namespace") or "default"
    return configuration, getattr(loader, "proxy", None), namespace


def _error_for(status: int, body: bytes, path: str) -> ClusterError:
    message = error_message(body)
    if status == 404 and API_VERSION in path and b'"name"' not in body:
        # Not 404, which callers would read as a missing object.
        return ClusterError(400, "this cluster has no Sweep resource; install the rlsweep chart")
    if status == 401:
        message = "the cluster rejected your credentials; log in again, and check them with kubectl"
    return ClusterError(status, message)

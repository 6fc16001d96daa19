"""The operator's API client. It uses plain JSON, as the library's types refuse valid input like `cpu: 1`."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import aiohttp
from kubernetes.aio import client, config

from rlsweep.cluster import prometheus
from rlsweep.cluster.kube.resources import (
    JOBS,
    LEASES,
    PODS,
    ApiError,
    Kind,
    Object,
    error_message,
    unless_gone,
    version_of,
)

_TIMEOUT = aiohttp.ClientTimeout(total=30)
# A log may be silent for hours, but so is a dead connection: reconnect now and then.
_LOG_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=120)
_PAGE = 250
_AT_ONCE = 8
_LOG_CHUNK = 16 * 1024
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


async def in_batches(calls: Iterable[Awaitable[None]]) -> None:
    """Await a few at a time. After an error, the batch is finished and no other is begun."""
    calls = iter(calls)
    while batch := list(itertools.islice(calls, _AT_ONCE)):
        for result in await asyncio.gather(*batch, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result


async def load_configuration() -> Any:
    """The pod's service account, or else the kubeconfig."""
    configuration = client.Configuration()
    try:
        config.load_incluster_config(client_configuration=configuration)
    except config.ConfigException:
        await config.load_kube_config(client_configuration=configuration)
    return configuration


class Kube:
    """Every call of a reconciler is a `request` or a `log`, so a simulation need only replace those two."""

    def __init__(self, api: Any) -> None:
        self._api = api
        # Asked before every write but the Lease's.
        self.may_write: Callable[[], bool] = lambda: True

    @classmethod
    def connect(cls, configuration: Any) -> "Kube":
        # Each followed log holds a connection.
        configuration.connection_pool_maxsize = 0
        # With trust_env, aiohttp looks for proxies and a .netrc on a thread, for every request.
        configuration.client_session_kwargs = {"read_bufsize": 4 * _LOG_CHUNK, "trust_env": False}
        api = client.ApiClient(configuration)
        api.user_agent = "rlsweep"
        return cls(api)

    async def close(self) -> None:
        await self._api.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Object:
        return await self.request("GET", kind.path(namespace, name))

    def pages(self, kind: Kind, namespace: str | None, **selectors: str) -> AsyncIterator[Object]:
        return _paged(lambda query: self.request("GET", kind.path(namespace), selectors | query), _PAGE)

    async def items(self, kind: Kind, namespace: str | None, **selectors: str) -> list[Object]:
        return [item async for page in self.pages(kind, namespace, **selectors) for item in page["items"]]

    async def each(self, kind: Kind, namespace: str, selector: str, take: Callable[[Object], None]) -> int:
        """Hand `take` each object with those labels. Returns the list's version."""
        version = 0
        async for page in self.pages(kind, namespace, labelSelector=selector):
            version = version or version_of(page)
            for body in page["items"]:
                take(body)
        return version

    async def create(self, kind: Kind, body: Object) -> Object:
        # Strict, so that a typo in a podTemplate is refused and not dropped.
        query = {"fieldValidation": "Strict"} if kind == JOBS else {}
        return await self._write("POST", kind, kind.path(body["metadata"]["namespace"]), body, query)

    async def replace(self, kind: Kind, body: Object, subresource: str = "") -> Object:
        """Refused with 409 unless `body` has the current resourceVersion."""
        path = kind.path(body["metadata"]["namespace"], body["metadata"]["name"], subresource)
        return await self._write("PUT", kind, path, body)

    async def patch(
        self, kind: Kind, namespace: str, name: str, uid: str, spec: Object, **metadata: Any
    ) -> Object:
        # A uid cannot change, so naming it keeps the patch from hitting a namesake.
        body = {"metadata": {"uid": uid, **metadata}, "spec": spec}
        return await self._write("PATCH", kind, kind.path(namespace, name), body)

    async def delete(self, kind: Kind, namespace: str, name: str, **preconditions: str) -> None:
        body = {"propagationPolicy": "Background", "preconditions": preconditions}
        with unless_gone():
            await self._write("DELETE", kind, kind.path(namespace, name), body)

    async def request(
        self, method: str, path: str, query: dict[str, str] | None = None, body: Object | None = None
    ) -> Object:
        return await self._json(method, path, query or {}, body)

    async def log(self, namespace: str, pod: str, query: dict[str, str]) -> AsyncGenerator[bytes]:
        async with self._open("GET", PODS.path(namespace, pod, "log"), query, None, _LOG_TIMEOUT) as response:
            async for chunk in response.content.iter_chunked(_LOG_CHUNK):
                yield chunk

    def metadata_pages(self, kind: Kind, namespace: str | None) -> AsyncIterator[Object]:
        """Like `pages`, but each item has only its metadata."""
        path = kind.path(namespace)
        return _paged(lambda query: self._json("GET", path, query, None, _METADATA_LIST), 2 * _PAGE)

    async def metadata_events(self, kind: Kind, namespace: str | None, version: str) -> AsyncIterator[Object]:
        """The watch events after `version`, for a minute or so. Each object has only its metadata."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": "90",
        }
        async with self._open("GET", kind.path(namespace), query, None, _LOG_TIMEOUT, _METADATA) as response:
            rest = b""
            async for chunk in response.content.iter_chunked(_LOG_CHUNK):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield json.loads(line)

    async def _write(
        self, method: str, kind: Kind, path: str, body: Object, query: dict[str, str] | None = None
    ) -> Object:
        if kind != LEASES and not self.may_write():
            raise ApiError(0, "the leader's Lease could not be renewed")
        prometheus.API_WRITES.labels(kind.plural).inc()
        return await self.request(method, path, query, body)

    async def _json(
        self, method: str, path: str, query: dict[str, str], body: Object | None, accept: str | None = None
    ) -> Object:
        async with self._open(method, path, query, body, _TIMEOUT, accept) as response:
            result: Object = json.loads(await response.read())
            return result

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: Object | None,
        timeout: aiohttp.ClientTimeout,
        accept: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            _, url, headers, _, _ = await self._api.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={"Content-Type": content} | ({"Accept": accept} if accept else {}),
                auth_settings=["BearerToken"],
            )
            reply = await self._api.call_api(method, url, headers, body, _request_timeout=timeout)
            async with reply.response as response:
                if response.status >= 400:
                    raise await _refusal(response)
                yield response
        except (aiohttp.ClientError, asyncio.IncompleteReadError, OSError) as error:
            prometheus.API_ERRORS.labels("none").inc()
            raise ApiError(0, f"no reply from the API server: {error or type(error).__name__}") from error


async def _paged(get: Callable[[dict[str, str]], Awaitable[Object]], size: int) -> AsyncIterator[Object]:
    query = {"limit": str(size)}
    while True:
        page = await get(query)
        yield page
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    prometheus.API_ERRORS.labels(str(response.status)).inc()
    message = error_message(await response.read())
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, float(wait) if wait.isdigit() else 0)

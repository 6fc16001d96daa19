"""The objects of one kind, read by one list and then kept up to date by a watch."""

import json
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import Object

T = TypeVar("T")


class Watched(Generic[T]):
    def __init__(
        self, kube: KubeApi, path: str, parse: Callable[[Object], T | None], selector: str = ""
    ) -> None:
        """`parse` returns None for an object to leave out."""
        self._kube, self._path, self._parse, self._selector = kube, path, parse, selector
        self._items: dict[tuple[str | None, str], T] = {}
        self._version = ""

    @property
    def items(self) -> list[T]:
        """One that has not changed stays the same object."""
        return list(self._items.values())

    def catch_up(self) -> Iterator[None]:
        """Watch for one second, and yield whenever `items` changes. It lists only if it cannot watch."""
        if self._version:
            yield from self._watch()
        if not self._version:
            bodies, self._version = self._kube.items(self._path, self._selector)
            self._items = {_key(body): item for body in bodies if (item := self._parse(body)) is not None}

    def forget(self) -> None:
        """After an outage, the watch may be too far behind."""
        self._version = ""

    def _watch(self) -> Iterator[None]:
        query = {"labelSelector": self._selector, "resourceVersion": self._version}
        rest = b""
        for chunk in self._kube.stream(
            self._path, 30, watch="true", timeoutSeconds=1, allowWatchBookmarks="true", **query
        ):
            *lines, rest = (rest + chunk).split(b"\n")
            for event in map(json.loads, lines):
                body = event["object"]
                if event["type"] == "ERROR":
                    return self.forget()
                self._version = body["metadata"]["resourceVersion"]
                if event["type"] == "BOOKMARK":
                    continue
                if event["type"] != "DELETED" and (item := self._parse(body)) is not None:
                    self._items[_key(body)] = item
                else:
                    self._items.pop(_key(body), None)
                yield


def _key(body: Object) -> tuple[str | None, str]:
    return body["metadata"].get("namespace"), body["metadata"]["name"]

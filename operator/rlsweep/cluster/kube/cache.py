"""A sweep's Jobs and pods as last seen, from lists, replies and watch events in any order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Self, TypeVar

from rlsweep.cluster.kube.resources import Object


@dataclass(frozen=True)
class View:
    """The part of an object that is kept in memory."""

    name: str
    uid: str
    version: int
    # The uid of its Trial.
    trial: str
    attempt: int
    created: str
    # When it is due to be gone.
    deleted_by: datetime | None
    # Nothing of it runs, or ever will.
    finished: bool

    def after(self, earlier: Self) -> Self:
        """This view, with whatever must be remembered from an earlier one of the same object."""
        return self


_V = TypeVar("_V", bound=View)


class ObjectCache(Generic[_V]):
    def __init__(self, view: Callable[[Object], _V]) -> None:
        self.view = view
        self._by_trial: dict[str, dict[str, _V]] = {}
        # By uid, the last sight of what has been deleted since the last list.
        self._gone: dict[str, _V] = {}
        # Everything up to this version is known, so an event from before it is stale.
        self._listed = 0
        # The uids of the Trials whose objects have changed.
        self.touched: set[str] = set()

    def of(self, trial: str) -> list[_V]:
        return sorted(self._by_trial.get(trial, {}).values(), key=lambda view: (view.created, view.name))

    def all(self) -> list[_V]:
        views = (view for own in self._by_trial.values() for view in own.values())
        return sorted(views, key=lambda view: (view.created, view.name))

    def departed(self, trial: str, name: str) -> _V | None:
        return next((v for v in self._gone.values() if v.trial == trial and v.name == name), None)

    def see(self, body: Object, deleted: bool = False) -> _V:
        view = self.view(body)
        known = view.uid in self._by_trial.get(view.trial, {})
        if view.uid not in self._gone and (known or view.version > self._listed):
            view = self._keep(view)
            if deleted:
                self.forget(view)
        return view

    def forget(self, view: _V) -> None:
        self._gone[view.uid] = view
        self.touched.add(view.trial)
        own = self._by_trial.get(view.trial, {})
        own.pop(view.uid, None)
        if not own:
            self._by_trial.pop(view.trial, None)

    def relist(self, listed: Iterable[_V], version: int, trial: str | None = None) -> None:
        """Take in a list, as of `version`, of the whole sweep's objects or of one trial's."""
        views = {view.uid: view for view in listed}
        known = self.of(trial) if trial else [v for own in self._by_trial.values() for v in own.values()]
        for view in views.values():
            if view.uid not in self._gone:
                self._keep(view)
        if trial is None:
            self._gone = {uid: view for uid, view in self._gone.items() if view.version > self._listed}
            self._listed = version
        for view in known:
            if view.uid not in views and view.version <= version:
                self.forget(view)

    def _keep(self, view: _V) -> _V:
        own = self._by_trial.setdefault(view.trial, {})
        earlier = own.get(view.uid)
        if earlier and earlier.version >= view.version:
            return earlier
        view = view.after(earlier) if earlier else view
        own[view.uid] = view
        self.touched.add(view.trial)
        return view

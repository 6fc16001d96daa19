"""Decides which attempt gives way, among those of all sweeps that have got only some of their pods.

The one that has waited longest keeps its pods while the others give theirs up and stay away. So one of
them starts if it can start at all.
"""

from datetime import datetime, timedelta

_PATIENCE = timedelta(seconds=60)
# With several waiting, it is likely to be a deadlock, so the later ones give way sooner.
_CONTESTED = timedelta(seconds=30)
# Pods that give way have 30 s to exit.
_HAND_OVER = timedelta(seconds=45)
_LONGEST = timedelta(minutes=5)


class PlacementTurns:
    def __init__(self) -> None:
        # By the uid of its Trial, since when each attempt has had only some of its pods. Oldest first.
        self._since: dict[str, datetime] = {}
        self._handed_over: datetime | None = None
        # How many attempts have run and ended, and so made room.
        self.ended = 0

    def __contains__(self, trial: str) -> bool:
        return trial in self._since

    def must_give_way(self, trial: str, now: datetime) -> bool:
        """Called in each pass for an attempt that holds some of what it needs, until `leave`."""
        waited = now - self._since.setdefault(trial, now)
        if trial != next(iter(self._since)):
            if due := waited >= _CONTESTED:
                self._handed_over = now
            return due
        hopeful = len(self._since) > 1 or (self._handed_over and now - self._handed_over < _HAND_OVER)
        return waited >= (_LONGEST if hopeful else _PATIENCE)

    def is_contested(self, now: datetime) -> bool:
        """Whether those that have given way should still stay away."""
        return now - next(iter(self._since.values()), now) >= _CONTESTED

    def leave(self, trial: str) -> None:
        self._since.pop(trial, None)

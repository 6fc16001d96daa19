"""Decides which checkpoints to keep, and deletes the others."""

from collections.abc import Callable

from rlsweep.api.trial import Checkpoint

# The operator sees a new checkpoint a few seconds late, and refers to the previous one until then.
GRACE_SECONDS = 30.0


class Retention:
    def __init__(self, keep: int, delete: Callable[[str], None]) -> None:
        self._keep, self._delete = keep, delete
        self._superseded: dict[str, float] = {}
        # Oldest first.
        self.kept: list[Checkpoint] = []

    def tidy(self, named: set[str], now: float, grace: float = GRACE_SECONDS) -> None:
        """Delete checkpoints that have been neither `named` nor among the latest for `grace` seconds."""
        spare = [checkpoint for checkpoint in self.kept[: -self._keep] if checkpoint.path not in named]
        self._superseded = {each.path: self._superseded.get(each.path, now) for each in spare}
        for checkpoint in spare:
            if now - self._superseded[checkpoint.path] >= grace:
                self.kept.remove(checkpoint)
                self._delete(checkpoint.path)

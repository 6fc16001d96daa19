"""Runs slow samplers on another thread, so that reports and verdicts never wait for a suggestion."""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlsweep.planning.samplers.suggestions import Suggestion, SuggestionRequest

# After this long, a sweep takes the configurations that it has so far, and queues again for the rest.
_TURN_SECONDS = 0.5
# A thread cannot be stopped. If one takes this long over a single configuration, the next starts beside it.
_PATIENCE_SECONDS = 5.0


class _Turns:
    """First come, first served. However many sweeps ask, one thread competes for the interpreter."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()
        self._holder: object = None

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        ticket = object()
        with self._changed:
            self._waiting.append(ticket)
            self._changed.wait_for(lambda: self._waiting[0] is ticket)
            self._changed.wait_for(lambda: self._holder is None, _PATIENCE_SECONDS)
            self._holder = self._waiting.popleft()
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                if self._holder is ticket:
                    self._holder = None
                self._changed.notify_all()


_TURNS = _Turns()


def quiet_optuna() -> None:
    """Stop Optuna from logging a line for each new study, as TPE makes one for each suggestion."""
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)


class BackgroundSampler:
    """Serves one sweep. `on_ready` is called on the other thread when there is a new suggestion."""

    def __init__(self, on_ready: Callable[[], object]) -> None:
        quiet_optuna()
        self._on_ready = on_ready
        self.waiting_since: datetime | None = None
        self.suggestion: Suggestion | None = None

    def ask(self, request: "SuggestionRequest", seen: "Suggestion | None", now: datetime) -> None:
        """Does nothing while an answer is on its way, or if one has come since the plan that had `seen`."""
        if self.waiting_since is None and self.suggestion is seen:
            self.waiting_since = now
            threading.Thread(target=self._answer, args=(request,), name="sampler", daemon=True).start()

    def _answer(self, request: "SuggestionRequest") -> None:
        with _TURNS.take():
            end = time.monotonic() + _TURN_SECONDS
            self.suggestion = request.answer(lambda: time.monotonic() >= end)
        self.waiting_since = None
        self._on_ready()

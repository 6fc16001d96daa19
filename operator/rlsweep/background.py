"""Runs slow samplers on another thread, so that reports and verdicts never wait for a suggestion."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlsweep.planning.samplers.suggestions import Suggestion, SuggestionRequest

# However many sweeps ask, only one thread at a time competes with the caller's for the interpreter.
_TURN = threading.Lock()


def quiet_optuna() -> None:
    """Stop Optuna from logging a line for each new study, as TPE makes one for each suggestion."""
    logging.getLogger("optuna.storages").setLevel(logging.WARNING)


class BackgroundSampler:
    """Serves one sweep. `on_ready` is called on the other thread when there is a new suggestion."""

    def __init__(self, on_ready: Callable[[], object]) -> None:
        quiet_optuna()
        self._on_ready = on_ready
        self._busy = False
        self.suggestion: Suggestion | None = None

    def ask(self, request: "SuggestionRequest", seen: "Suggestion | None") -> None:
        """Does nothing while an answer is on its way, or if one has come since the plan that had `seen`."""
        if not self._busy and self.suggestion is seen:
            self._busy = True
            threading.Thread(target=self._answer, args=(request,), name="sampler", daemon=True).start()

    def _answer(self, request: "SuggestionRequest") -> None:
        with _TURN:
            self.suggestion = request.answer()
        self._busy = False
        self._on_ready()

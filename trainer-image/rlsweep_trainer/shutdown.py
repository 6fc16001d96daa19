"""Handles SIGTERM: lets a step finish if it can do so soon, and never interrupts a write."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

EXIT_CODE = 128 + signal.SIGTERM

# Kubernetes sends SIGKILL 30 s after SIGTERM.
_FORCED_EXIT_SECONDS = 27.0
_ABORT_SECONDS = 10.0


class Interrupted(BaseException):
    """Like KeyboardInterrupt, it passes through the `except Exception` of user code."""


class Shutdown:
    def __init__(self) -> None:
        self._since: float | None = None
        self._grace_seconds: float | None = None
        self._aborted = False
        self.exit_code = EXIT_CODE

    @property
    def requested(self) -> bool:
        return self._since is not None or self._aborted

    def listen(self) -> None:
        signal.signal(signal.SIGTERM, self._on_term)

    def abort(self) -> None:
        """Like SIGTERM, but with no time to finish a step. Any thread may call it."""
        self._aborted = True
        self._force_exit_after(_ABORT_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    def check(self) -> None:
        if self.requested:
            raise Interrupted

    @contextmanager
    def interrupt_after(self, seconds: float | None) -> Iterator[None]:
        """Interrupt the block this long after SIGTERM. None means never, the default outside any block."""
        outer, self._grace_seconds = self._grace_seconds, seconds
        try:
            yield
        finally:
            self._grace_seconds = outer

    def _on_term(self, number: int, frame: FrameType | None) -> None:
        if self._since is not None:
            return
        self._since = time.monotonic()
        self._force_exit_after(_FORCED_EXIT_SECONDS)
        signal.signal(signal.SIGALRM, self._on_tick)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.25)

    def _force_exit_after(self, seconds: float) -> None:
        """For code that swallows the interruption, or a clean-up that hangs."""
        backstop = threading.Timer(seconds, os._exit, [self.exit_code])
        backstop.daemon = True
        backstop.start()

    def _on_tick(self, number: int, frame: FrameType | None) -> None:
        if self._since is None or self._grace_seconds is None:
            return
        if self._aborted or time.monotonic() - self._since >= self._grace_seconds:
            # Once only, so that the `finally` blocks on the way out can do their work.
            self._grace_seconds = None
            raise Interrupted

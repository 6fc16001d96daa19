"""Work that goes on between a page's requests, so that no request waits long for a cluster."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Generator, Hashable, Iterator
from typing import Any, Generic, TypeVar

from rlsweep.api.loading import BadInput

T = TypeVar("T")
Say = Callable[[str], None]

# How long something is kept after a page last asked for it. A hidden tab may ask only once a minute.
_IDLE_SECONDS = 150
_RETRY_SECONDS = 2
_log = logging.getLogger(__name__)


def explained(error: Exception) -> str:
    if isinstance(error, BadInput):
        return str(error)
    _log.error("the UI has met an error", exc_info=error)
    return f"{type(error).__name__}: {error}; the terminal of rlsweep ui has the traceback"


class Follower(Generic[T]):
    """Keeps the latest value of an endless generator, and starts it again after an error."""

    def __init__(self, values: Callable[[], Iterator[T]]) -> None:
        self.latest: T | None = None
        self.error: str | None = None
        self._heard = time.monotonic()
        self._answered, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._follow, args=(values,), daemon=True).start()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._heard

    def wait(self, seconds: float) -> T | None:
        self._answered.wait(seconds)
        return self.latest

    def close(self) -> None:
        self._closed.set()

    def _follow(self, values: Callable[[], Iterator[T]]) -> None:
        while not self._closed.is_set():
            try:
                for value in values():
                    self.latest, self.error, self._heard = value, None, time.monotonic()
                    self._answered.set()
                    if self._closed.is_set():
                        return
            except Exception as error:
                self.error = explained(error)
                self._answered.set()
            self._closed.wait(_RETRY_SECONDS)


class Job(Generic[T]):
    """One slow call. It is given a function for its notes to the user."""

    def __init__(self, work: Callable[[Say], T]) -> None:
        self.result: T | None = None
        self.error: str | None = None
        self.notes: list[str] = []
        self.id, self._began, self._ended = uuid.uuid4().hex, time.monotonic(), 0.0
        self._done = threading.Event()
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def wait(self, seconds: float = 0) -> bool:
        return self._done.wait(seconds)

    def rested(self, seconds: float) -> bool:
        """Whether it may be done again. Slow work rests longer, to leave the CPU to the trials."""
        return self.wait() and time.monotonic() - self._ended > max(seconds, 4 * (self._ended - self._began))

    def status(self) -> dict[str, Any]:
        return {"pending": not self.wait(), "error": self.error, "notes": list(dict.fromkeys(self.notes))}

    def _run(self, work: Callable[[Say], T]) -> None:
        try:
            self.result = work(self.notes.append)
        except Exception as error:
            self.error = explained(error)
        self._ended = time.monotonic()
        self._done.set()


class Kept:
    """What the pages have asked for lately. The rest is dropped, and closed if it can be."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, float]] = {}
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            value: T = self._entries[key][0] if key in self._entries else make()
            self._entries[key] = value, time.monotonic()
            return value

    def drop_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        with self._lock:
            for key, (value, used) in list(self._entries.items()):
                if time.monotonic() - used >= seconds:
                    del self._entries[key]
                    if hasattr(value, "close"):
                        value.close()

    @contextlib.contextmanager
    def tended(self) -> Generator[None]:
        closed = threading.Event()

        def tend() -> None:
            while not closed.wait(10):
                self.drop_idle()

        threading.Thread(target=tend, daemon=True).start()
        try:
            yield
        finally:
            closed.set()
            self.drop_idle(0)

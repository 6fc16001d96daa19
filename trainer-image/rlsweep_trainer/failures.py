"""The failures that the trainer recognises, and how any exception is turned into one."""

from collections.abc import Iterator

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.runtime.prepare import storage_failure
from rlsweep.runtime.trial_files import LaterFormat


class Failure(Exception):
    """An error whose message is all that the user needs."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class InvalidConfig(Failure):
    """The Sweep itself is wrong, so another attempt would fail in the same way."""

    def __init__(self, message: str) -> None:
        super().__init__(reasons.INVALID_CONFIG, message)


def one_line(error: BaseException) -> str:
    # An error from a Ray actor has the remote traceback in its text, and the original as `cause`.
    if isinstance(remote := getattr(error, "cause", None), BaseException):
        return one_line(remote)
    text = str(error).strip()
    # RLlib wraps an env's error in a RuntimeError with no message.
    if not text and error.__cause__:
        return one_line(error.__cause__)
    if "Traceback (most recent call last)" in text or '\n  File "' in text:
        text = text.splitlines()[-1]
    return f"{type(error).__name__}: {' '.join(text.split())}".removesuffix(": ")


def describe(error: BaseException, folder: str) -> Cause:
    """The failure to report. `folder` is used to distinguish storage errors from other I/O errors."""
    cause = Cause(reason=reasons.EXCEPTION, message=one_line(error))
    for link in _chain(error):
        if isinstance(link, Failure):
            cause = Cause(reason=link.reason, message=str(link))
            break
        if isinstance(link, LaterFormat):
            cause = Cause(reason=reasons.LATER_FORMAT, message=str(link))
            break
        storage = storage_failure(link)
        if storage and (storage.reason == reasons.STORAGE_FULL or _is_about_folder(link, folder)):
            cause = storage
            break
    return Cause(reason=cause.reason, message=cause.message[: limits.MESSAGE_LENGTH])


def _is_about_folder(error: BaseException, folder: str) -> bool:
    path = str(getattr(error, "filename", None) or "")
    return folder in str(error) or (bool(path) and folder.startswith(path))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__

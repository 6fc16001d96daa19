"""Turns a trial's raw output into lines that are safe to store and show."""

import re
from collections.abc import Iterable, Iterator

from rlsweep.api import limits
from rlsweep.api.base import Cause

COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A line of this length has probably been shortened. In a pod's log, a timestamp takes some of the room.
LONGEST_LINE = 4 * limits.REPORT_BYTES - 64


class LineSplitter:
    """Splits bytes into lines in bounded memory. Of an overlong line it keeps the start and the end."""

    _KEPT = 2 * limits.REPORT_BYTES

    def __init__(self) -> None:
        self._rest = b""

    def split(self, data: bytes) -> list[bytes]:
        *lines, self._rest = map(self._shorten, (self._rest + data).split(b"\n"))
        return lines

    def rest(self) -> list[bytes]:
        """The last line, if the output ended without a newline."""
        rest, self._rest = self._rest, b""
        return [rest] if rest else []

    def _shorten(self, line: bytes) -> bytes:
        return line if len(line) <= 2 * self._KEPT else line[: self._KEPT] + line[-self._KEPT :]


def lines_of(chunks: Iterable[bytes]) -> Iterator[bytes]:
    splitter = LineSplitter()
    for chunk in chunks:
        yield from splitter.split(chunk)
    yield from splitter.rest()


def printable(text: str) -> str:
    """`text` without what a terminal would act on."""
    shown = COLOURS.sub("", text).rpartition("\r")[2]
    return "".join(character if character.isprintable() else " " for character in shown)


def printable_cause(reason: str, message: str) -> Cause:
    """For one that a trial has printed, which may hold anything."""
    return Cause(reason=printable(reason[:63]), message=printable(message[: limits.MESSAGE_LENGTH]))

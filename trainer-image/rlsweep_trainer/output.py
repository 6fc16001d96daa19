"""Reports and notes, as lines on standard output."""

import sys

from rlsweep.api import limits
from rlsweep.api.base import Cause
from rlsweep.metrics.reports import Note, Report
from rlsweep.runtime.standalone import protocol


def send(message: Report | Note) -> None:
    # Write to the descriptor: user code may redirect sys.stdout, and print writes the newline separately.
    sys.stdout.flush()
    protocol.write(1, (message.to_line() + "\n").encode())


def warn(reason: str, message: str) -> None:
    send(Note(warning=Cause(reason=reason, message=message[: limits.MESSAGE_LENGTH])))

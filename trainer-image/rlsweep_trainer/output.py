"""Reports and notes, as lines on standard output."""

import os
import sys

from rlsweep.api import limits
from rlsweep.api.base import Cause
from rlsweep.metrics.reports import Note, Report


def send(message: Report | Note) -> None:
    # Write to the descriptor: user code may redirect sys.stdout, and print writes the newline separately.
    sys.stdout.flush()
    line = (message.to_line() + "\n").encode()
    while line:
        line = line[os.write(1, line) :]


def warn(reason: str, message: str) -> None:
    send(Note(warning=Cause(reason=reason, message=message[: limits.MESSAGE_LENGTH])))

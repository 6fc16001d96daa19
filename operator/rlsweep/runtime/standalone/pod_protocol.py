"""What passes between the operator and the supervisor of a pod that trials share.

The supervisor is told about its pod in RLSWEEP_POD, as JSON:

    version      VERSION. A trainer image may be of another release than the operator.
    slots        How many attempts run at once.
    list         The file that holds the list of attempts.
    scratch      A writable folder that ends with the pod.
    cpus         The pod's CPU limit, or else its request. Absent if it has neither.
    gpus         How many GPUs the pod was granted.
    code         For a command with trainer.code, the folder that holds the unpacked code.
    preload      For the bundled trainer, "rllib" or "trainable". Absent if nothing may be imported ahead.
    ownWorkDir   If true, the Sweep has code, and each attempt gets a working directory of its own.
    grace        Seconds from an attempt's SIGTERM to its SIGKILL. 30 if absent.
    idleSeconds  It exits once nothing has run for this long, or twice as long at first. 15 if absent.
    exits        The termination message's file. It gets as many of the listed `exit` lines as fit.
    cgroup       Where the container's cgroups are mounted. /sys/fs/cgroup if absent.

The operator keeps the whole list in an annotation of the pod, as {"attempts": [ENTRY, ...], "close": BOOL}.
The supervisor may miss any version of it but the last. With `close`, it exits once nothing runs.
An entry has:

    tag        Names the attempt.
    stop       If true, the attempt gets SIGTERM, or is ended without running.
    launch     Left out until there is room for it in the annotation, and again once the attempt has started.
      env      Its variables. Those that the pod sets itself keep their values.
      command  For a command, what to run. The supervisor's own arguments are appended.
      folder   For a command, the `owner` of its trial's folder and the `files` to write there.
      scratch  If true, its trial's folder is removed when it ends.

The supervisor writes three kinds of lines to the pod's log, apart from untagged ones about itself:

    TAG start JSON     {"time": SECONDS}
    TAG NUMBER| TEXT   A line of output. Each attempt's lines are numbered from 1, with no gaps.
    TAG exit JSON      Once none of its processes is left. The fields are:
      started, time    Seconds since 1970. `started` and `code` are absent if it never ran.
      code             As a shell would give it.
      lines            The number of its last line.
      stopped          "asked" if the list stopped it, or "pod" if the pod is being stopped. Otherwise absent.
      failure          The `reason` and `message` of a fault that the code does not name. Otherwise absent.
      summary          What the bundled trainer wrote to its summary file.
      podSeconds       Its share of the pod's time.

An attempt that could not be launched has a `start`, a `code` and a `failure`, like any other that failed.

A log can be rotated, so a running attempt's `start` is repeated while its entry has a `launch`, and an `exit`
while it is listed.
"""

from __future__ import annotations

import json
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
POD_VARIABLE = "RLSWEEP_POD"
START, EXIT = "start", "exit"
STOP_ASKED, STOP_POD = "asked", "pod"
# The bundled trainer's summary file, relative to the attempt's own folder in `scratch`.
SUMMARY_FILE = "summary"

_TAG = rb"\d+\.\d+\.[\w-]+"
_LINE = re.compile(rb"(%s) (?:(\d{1,15})\| ?|(start|exit) )" % _TAG)


def is_tag(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(_TAG, value.encode(errors="replace")) is not None


def attempt_folder(scratch: str, tag: str) -> str:
    return f"{scratch}/{tag}"


def output_line(tag: str, number: int, text: bytes) -> bytes:
    return b"%s %d| %s\n" % (tag.encode(), number, text)


def event_line(tag: str, kind: str, content: dict[str, Any]) -> bytes:
    return f"{tag} {kind} {json.dumps(content, separators=(',', ':'))}\n".encode()


def split_line(line: bytes) -> tuple[str, int | str, bytes] | None:
    """The tag, the line's number or the kind of event, and the rest. None if it has no tag."""
    found = _LINE.match(line)
    if found is None:
        return None
    return found[1].decode(), int(found[2]) if found[2] else found[3].decode(), line[found.end() :]

"""Reads the list of attempts that the operator keeps for a shared pod."""

from __future__ import annotations

import json
import os
from typing import Any

from . import pod_protocol, protocol


class AttemptList:
    def __init__(self, path: str) -> None:
        self._path = path
        self._stamp: tuple[int, ...] = ()
        # By tag, in the order in which they are to start.
        self.entries: dict[str, dict[str, Any]] = {}
        self.close = False

    def refresh(self) -> bool:
        """Whether there is a new list. If the file is missing, empty or damaged, the last list holds."""
        try:
            status = os.stat(self._path)
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
            if stamp == self._stamp:
                return False
            with open(self._path, "rb") as file:
                text = file.read()
        except OSError:
            return False
        self._stamp = stamp
        if not text.strip():
            return False
        try:
            content = json.loads(text)
            entries = list(content["attempts"])
        except (ValueError, KeyError, TypeError) as error:
            protocol.say(f"the list of attempts cannot be read, and is ignored: {error!r}")
            return False
        self.entries = {entry["tag"]: entry for entry in entries if _has_tag(entry)}
        self.close = bool(content.get("close"))
        return True


def _has_tag(entry: Any) -> bool:
    if isinstance(entry, dict) and pod_protocol.is_tag(entry.get("tag")):
        return True
    protocol.say(f"an attempt without a valid tag is ignored: {entry!r:.200}")
    return False

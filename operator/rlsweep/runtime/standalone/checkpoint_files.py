"""`checkpoints.files`: notices each checkpoint that a program writes, and reports it once it is whole.

A program saves either just after it logs a step's score or just before, so a checkpoint belongs to the
report that is nearest in time. Until that is known, it is reported only as one to resume from.
"""

from __future__ import annotations

import glob
import os
import re
import time
from dataclasses import dataclass

from . import protocol
from .kept_copies import KeptCopies
from .whole_files import State, is_being_written, is_intact, mark_unread, state_of, was_read

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".lock", "~")
_OURS = ("params.json", protocol.PACKAGE_LIST)
# How long a closed file, and a folder, must stay unchanged if the program gives no sign that it has moved on.
_QUIET_FILE, _QUIET_FOLDER = 0.5, 3.0
# A file that may be overwritten is copied sooner.
_QUIET_TO_COPY = 0.05
_SHARE_OF_TIME = 0.1
_NUMBER = re.compile(r"\d+")
# As in model_100.pt and epoch3, but not in a2c.pt, CartPole-v1.pt or seed_1.pt.
_COUNTER = re.compile(
    r"(?i)(?:(?<![a-z\d])(?<!seed[_=-])|ep|epoch|episode|iter|ckpt|checkpoint)\d+(?![a-z\d])"
)


@dataclass
class _Match:
    path: str
    state: State
    # When it was last written, by our clock. A file server's may differ.
    time: float
    # Whether the program had it open when we last looked, before any SIGTERM.
    open: bool = False
    looked: float = 0
    announced: bool = False
    # Where it is reported to be, once it is whole.
    reported: str | None = None

    @property
    def age(self) -> tuple[int, int, str]:
        """Sorts the oldest first, and ckpt-9 before a ckpt-10 that has the same time."""
        return self.state.modified, len(self.path), self.path


class Watcher:
    def __init__(self, folder: str, pattern: str, kept_copies: int | None) -> None:
        self._folder, self._pattern, self._copies = folder, pattern, KeptCopies(folder, kept_copies)
        self._known = {path: state for path in self._matches() if (state := state_of(path))}
        self._waiting: dict[str, _Match] = {}
        self._latest: _Match | None = None
        # Those that were reported without a copy.
        self._in_place: set[str] = set()
        self._scanned = self._report_time = time.time()
        self._has_reported = self._overwrites = False
        # Earlier attempts' files, to tell whether the program loads one.
        self._earlier: list[str] = []
        # How many seconds of scanning we can afford at the moment.
        self._credit = 1.0
        # The program has been sent SIGTERM.
        self.stopping = False
        # We cannot see whether another pod still writes its part, or has died in the middle of it.
        self._has_peers = protocol.pods_in_folder() > 1

    def to_resume_from(self, wanted: str) -> str:
        """The program may have deleted it in favour of a newer one that was never reported."""
        if os.path.exists(wanted) and is_intact(wanted):
            return wanted
        others = sorted(filter(is_intact, self._known), key=lambda path: self._known[path].modified)
        if not others:
            message = f"cannot resume from {wanted}: it is gone or damaged, and no other file matches"
            raise protocol.Failure(protocol.CHECKPOINT_MISSING, f"{message} checkpoints.files")
        message = "a checkpoint was gone or damaged, so its trial resumed from the newest other match"
        protocol.write(1, protocol.note("warning", protocol.CHECKPOINT_MISSING, message))
        return others[-1]

    def before_start(self, checkpoint: str) -> None:
        newest = sorted(self._known, key=lambda path: self._known[path].modified)[-3:]
        self._earlier = [file for path in {checkpoint, *newest} for file in mark_unread(path)]

    def poll(self) -> bytes:
        """The lines to print now."""
        if time.time() - self._scanned < 0.05:
            return b""
        lines, now = b"", self._scan()
        for match in self._in_order():
            if self._has_peers and match.state.files is not None and not match.reported:
                # Only the next report, or a clean exit, shows that all the pods have moved on.
                continue
            quiet = _QUIET_FILE if match.state.files is None else _QUIET_FOLDER
            urgent = match.state.files is None and not self._stays(match.path)
            if not match.reported and now - max(match.time, match.looked) >= (
                _QUIET_TO_COPY if urgent else quiet
            ):
                if match.open:
                    # A program that dies closes its files too, so it must outlive the closing for a while.
                    match.open, match.looked = is_being_written(match.path) or self.stopping, now
                else:
                    match.looked = 0 if self._take(match) else now
            if not match.reported or now - match.time < quiet:
                continue
            if self.stopping or now - match.time >= match.time - self._report_time:
                lines += self._settle(match)
            elif not match.announced:
                lines += self._line(match, "Between")
        return lines

    def around_report(self) -> tuple[bytes, bytes]:
        """The lines to print before and after a report that has just arrived."""
        now, before = time.time(), b""
        if any(map(was_read, self._earlier)):
            before += protocol.line(protocol.NOTE_MARKER, {"loadedCheckpoint": True})
        self._earlier = []

        def of_last_report(match: _Match) -> bool:
            return self._has_reported and match.time - self._report_time < now - match.time

        # These first, since the program may be overwriting one at this moment.
        before += b"".join(self._settle(m) for m in self._in_order() if m.reported and of_last_report(m))
        self._scan()
        whole = [match for match in self._in_order() if match.reported or self._take(match)]
        before += b"".join(map(self._settle, filter(of_last_report, whole)))
        is_new = bool(whole) and not of_last_report(whole[-1])
        self._report_time, self._has_reported = now, True
        return before, self._settle(whole[-1]) if is_new else b""

    def at_exit(self, code: int) -> bytes:
        self._credit = 1
        self._scan()
        lines, final = b"", code == 0 and not self.stopping
        for match in self._in_order():
            # A signal or an error may have ended it in the middle of a write.
            sure = code == 0 or (self.stopping and code > 0) or is_intact(match.path, proof=True)
            if match.reported or (sure and self._take(match, final)):
                lines += self._settle(match)
        last = self._latest
        if final and last and last.reported != last.path and self._known.get(last.path) == last.state:
            # Nothing will overwrite it now.
            last.reported = last.path
            lines += self._line(last, "Between")
        if final:
            self._copies.drop_unused_links()
        return lines

    def _matches(self) -> list[str]:
        found = glob.glob(os.path.join(glob.escape(self._folder), self._pattern), recursive=True)
        others = {self._folder, *(os.path.join(self._folder, name) for name in _OURS)}
        return [p for p in map(os.path.normpath, found) if p not in others and not p.endswith(_UNFINISHED)]

    def _scan(self) -> float:
        now, last = time.time(), self._scanned
        if self._credit + (now - last) * _SHARE_OF_TIME < 0:
            return now
        states = {}
        for path in self._matches():
            old = self._known.get(path)
            # Walking every old folder again would take ever longer.
            latest = self._latest and self._latest.path == path
            settled = old and old.files is not None and path in self._in_place and not latest
            if state := old if settled else state_of(path):
                states[path] = state
                if state != old:
                    if old and path in self._in_place and state.files == old.files:
                        self._note_overwrite()
                    written = min(max(state.modified / 1e9, last), now)
                    # A write that SIGTERM has interrupted may be closed without being finished.
                    was_open = path in self._waiting and self._waiting[path].open
                    still_open = was_open if self.stopping else is_being_written(path)
                    self._waiting[path] = _Match(path, state, written, still_open)
        for path in self._known.keys() - states.keys():
            self._in_place.discard(path)
            if kept := self._copies.after_deletion(path):
                moved = {"checkpoint": self._relative(kept), "saved": "Between", "was": self._relative(path)}
                protocol.write(1, protocol.line(protocol.MARKER, dict(moved)))
        self._known, self._scanned = states, now
        self._waiting = {path: match for path, match in self._waiting.items() if path in states}
        self._credit = min(self._credit + (now - last) * _SHARE_OF_TIME, 1) - (time.time() - now)
        return now

    def _in_order(self) -> list[_Match]:
        return sorted(self._waiting.values(), key=lambda match: match.age)

    def _take(self, match: _Match, final: bool = False) -> bool:
        """Whether it is whole. If so, and the program may write to its path again, it is copied."""
        files, before = match.state.files, self._latest.state.files if self._latest else None
        if not match.state.size or (not final and (files or 0) < (before or 0)):
            return False
        if is_being_written(match.path):
            match.open |= not self.stopping
            return False
        if self.stopping and (match.open or self._has_peers) and not is_intact(match.path, proof=True):
            return False
        if not is_intact(match.path) or state_of(match.path) != match.state:
            return False
        stays = final or self._stays(match.path)
        if stays:
            self._in_place.add(match.path)
            self._copies.link(match.path)
        match.reported = match.path if stays else self._copies.copy(match.path, match.state)
        self._latest = match if match.reported else self._latest
        return match.reported is not None

    def _stays(self, path: str) -> bool:
        """Whether each version seems to get a name of its own."""
        if self._overwrites or not glob.has_magic(self._pattern):
            return False
        shape = _NUMBER.sub("0", path)
        has_sibling = (other != path and _NUMBER.sub("0", other) == shape for other in self._known)
        return bool(_COUNTER.search(os.path.basename(path))) or any(has_sibling)

    def _note_overwrite(self) -> None:
        if not self._overwrites:
            message = (
                "a checkpoint was overwritten after it was reported, so an early step may name later weights"
            )
            cure = "give each a new number, or none at all"
            protocol.write(1, protocol.note("warning", protocol.CHECKPOINT_OVERWRITTEN, f"{message}; {cure}"))
        self._overwrites = True

    def _settle(self, match: _Match) -> bytes:
        """Report it as the latest report's. Any older match that is still waiting is of no use now."""
        self._waiting = {path: other for path, other in self._waiting.items() if other.age > match.age}
        return self._line(match, "AtStep")

    def _line(self, match: _Match, saved: str) -> bytes:
        match.announced = True
        return protocol.line(
            protocol.MARKER, {"checkpoint": self._relative(match.reported or ""), "saved": saved}
        )

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._folder)

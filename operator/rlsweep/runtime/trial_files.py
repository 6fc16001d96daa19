"""The files that the bundled trainer keeps in a trial's folder, as both it and the SDK read them.

A checkpoint's manifest holds its step, its parameters and the counters that Ray leaves out. Its version
number covers everything that the trainer adds to a checkpoint. All but the oldest also have `files`, the
size and SHA-256 of every other file by its relative path.

The journal holds every report, and is only ever appended to. It is split into numbered files of JSON
lines, since a bucket cannot append to a file. Each starts with {"version": 1, "owner": ...}; the
other lines are

    {"step": 3, "metrics": {...}, "checkpoint": "checkpoint_000003", "done": false}    a report
    {"keep": 3}          an attempt resumed from the first three reports, and dropped the rest
    {"inherited": "s3://..."}   the trial started from this checkpoint of another trial
    {"finished": true}   the trial has finished
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlsweep.metrics.reports import Report

VERSION = 1
JOURNAL = ".rlsweep-journal"
MANIFEST = ".rlsweep-checkpoint.json"


class LaterFormat(ValueError):
    """A later release wrote the file."""


@dataclass
class Entry:
    report: Report
    # The trainable said that this step is its last.
    done: bool = False


@dataclass
class JournalContents:
    entries: list[Entry] = field(default_factory=list)
    owners: set[str] = field(default_factory=set)
    inherited: str | None = None
    finished: bool = False


def checkpoint_name(step: int) -> str:
    return f"checkpoint_{step:06d}"


def read_manifest(checkpoint: Path) -> dict[str, Any]:
    """The checkpoint's manifest, which is empty if the bundled trainer did not write the checkpoint."""
    path = checkpoint / MANIFEST
    return _check_version(json.loads(path.read_text()), path) if path.exists() else {}


def read_journal(folder: Path) -> JournalContents:
    journal = JournalContents()
    for file in sorted((folder / JOURNAL).glob("*.jsonl")):
        for line in json_lines(file):
            if "step" in line:
                report = Report(line["step"], line["metrics"], line["checkpoint"])
                journal.entries.append(Entry(report, line["done"]))
            elif "keep" in line:
                del journal.entries[line["keep"] :]
            elif "version" in line:
                journal.owners.add(_check_version(line, file)["owner"])
            elif "inherited" in line:
                journal.inherited = line["inherited"]
            elif line.get("finished"):
                journal.finished = True
    return journal


def json_lines(file: Path) -> Iterator[dict[str, Any]]:
    for text in file.read_bytes().splitlines() if file.exists() else ():
        try:
            yield json.loads(text)
        except ValueError:
            # An incomplete line, from an attempt that was killed.
            return


def _check_version(content: dict[str, Any], file: Path) -> dict[str, Any]:
    if content["version"] != VERSION:
        cure = "use the release of rlsweep that wrote it, or a later one"
        raise LaterFormat(f"{file} has version {content['version']}; {cure}")
    return content

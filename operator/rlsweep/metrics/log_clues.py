"""Finds the line of a program's output that explains a failure, or a metric that was never reported."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rlsweep.api import limits
from rlsweep.metrics.lines import printable

# torchrun and Ray put the process in front of each line, and Rich draws boxes around them.
_FRAME = re.compile(r"\A(?:\[\w+\]:|\(\w+ pid=\d+[^)]*\)) ?")
_BORDER = re.compile(r"[\u2500-\u257f]+")
_EXCEPTION = re.compile(r"(?:\w+\.)*+(?:[A-Z]\w*)?(?:Error|Exception|Interrupt)(?::|\Z)")
_STATED = re.compile(r"(?i)\b(?:error|fatal|panic|panicked|critical)\b(?:\]|:| at | -)|\berror [a-z]+ing\b")
_HINTED = re.compile(
    r"(?i)\b(?:error|cannot|can't|could not|unable to|failed|not found|no such|invalid|unrecognized|denied|"
    r"segmentation fault|aborted|killed|out of memory|mismatched input|no viable)\b"
)
# These follow an error, and only point to it.
_ECHO = re.compile(
    r"(?i)ChildFailedError|CalledProcessError|HYDRA_FULL_ERROR|^Error executing job|^make.*\*\*\*|"
    r"warning\b|^wandb: (?!ERROR)|torch[./]distributed[./]elastic|"
    r"^\W*(?:error_file|traceback) *:|for (?:full )?help"
)
_NAME = re.compile(r"[A-Za-z][\w/.-]{1,80}")
_NAMES_COMPARED = 2_000


@dataclass
class Clues:
    error: str | None = None
    # If the objective was never reported: the line that came closest, in quotes; a logger that the program
    # used but that was not captured; and a metric of the Sweep's that went to that logger.
    line: str | None = None
    logger: str | None = None
    logged: str | None = None


def shortened(line: str, length: int) -> str:
    return line if len(line) <= length else f"{line[: length // 2]} ... {line[-length // 2 :]}"


def error_line(lines: Sequence[str], only_exceptions: bool = False) -> str | None:
    """The line, of a failed program's last ones, that states its error."""
    texts = [_FRAME.sub("", printable(line)) for line in lines]
    plain = [" ".join(_BORDER.sub(" ", text).split()) for text in texts]
    stated = _stated_errors(texts, plain)
    if only_exceptions and not any(text.startswith("Traceback (most") for text in plain):
        return None
    if stated:
        return stated[-1][: limits.MESSAGE_LENGTH // 2]
    recent = [text for text in plain[-limits.LOG_TAIL_LINES :] if any(map(str.isalnum, text))]
    recent = [text for text in recent if not _ECHO.search(text)] or recent
    hinted = [text for text in recent if _HINTED.search(text)]
    return (hinted or recent)[-1][: limits.LOG_TAIL_LINE_LENGTH] if recent else None


def _stated_errors(texts: list[str], plain: list[str]) -> list[str]:
    exceptions, others = [], []
    in_traceback = ignored = False
    for at, (text, words) in enumerate(zip(texts, plain, strict=True)):
        recent = at >= len(texts) - limits.LOG_TAIL_LINES
        if words.startswith("Exception ignored"):
            ignored = True
        elif words.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif (in_traceback and text[:1].isalpha()) or _EXCEPTION.match(text):
            if not (ignored or _ECHO.search(words)):
                # Some messages begin on the next line.
                exceptions.append((at, " ".join(plain[at : at + 1 + words.endswith(":")])))
            in_traceback = ignored = False
        elif text.startswith("\u256d") and re.search(
            r"(?i)error|unrecognized|required|invalid|missing", words
        ):
            inside = [plain[n] for n in range(at + 1, min(at + 3, len(texts))) if texts[n][:1] == "\u2502"]
            others.append((at, " ".join(inside).strip() or words))
        elif recent and text[:1] not in " \u2502" and _STATED.search(words) and not _ECHO.search(words):
            others.append((at, words))
    # What follows an exception closely is its aftermath. One from long before was probably handled.
    if exceptions and not (others and others[-1][0] - exceptions[-1][0] > 3 * limits.LOG_TAIL_LINES):
        return [text for _, text in exceptions]
    return [text for _, text in others]


def closest_line(lines: Sequence[str], metric: str) -> str | None:
    """The latest line with a number and the name that is most like `metric`."""
    wanted = metric.rpartition("/")[2].lower()
    whole = re.compile(rf"(?<![a-z]){re.escape(wanted)}(?![a-z])")
    by_name: dict[str, str] = {}
    for line in reversed(lines):
        shown = " ".join(printable(line).split())
        if len(by_name) < _NAMES_COMPARED and any(map(str.isdigit, shown)) and not shown.startswith('File "'):
            for name in [*_NAME.findall(shown.lower()), *[wanted] * bool(whole.search(shown.lower()))]:
                by_name.setdefault(name.rpartition("/")[2], shown)
    near = difflib.get_close_matches(wanted, by_name, n=1, cutoff=0.6)
    return quoted(by_name[near[0]], near[0]) if near else None


def quoted(line: str, around: str = "") -> str:
    text, length = " ".join(printable(line).split()), 160
    start = max(min(text.lower().find(around.lower()) - length // 4, len(text) - length), 0)
    return f'"{"..." * (start > 0)}{text[start : start + length]}{"..." * (start + length < len(text))}"'

"""`reports: KeyValue`: finds metrics in what a program prints for people, as pairs, tables and bars."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rlsweep.api.scoring import Scoring

_NUMBER = r"[-+\u2212]?(?:(?:[0-9]++(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|(?i:nan|inf(?:inity)?)\b)"
# How NumPy, torch, JAX and TensorFlow print one number.
_TYPE = r"(?:(?:np|numpy|torch|jnp|tf)\.)?(?:[tT]ensor|(?:Device)?[aA]rray|u?int\d*|b?float\d*|Decimal)"
_VALUE = re.compile(rf"""((?:(?:{_TYPE})?\(|[\["'$] *+){{0,6}})({_NUMBER})""")
_CLOSING = re.compile(r"""["']? *+(?:[\])]|, *+(?:[\])]|\w+=))""")
# What makes the digits before it only a part of the value, and how to say so.
_AMBIGUOUS = (
    (re.compile(r"[kKMGBT]i?(?![A-Za-z])|m(?![A-Za-z/])| [kKM](?![\w=:/-])"), "has a suffix"),
    (re.compile(r"(?i) ?(?:thousand|[mb]illion)\b"), "has a suffix"),
    (re.compile(r",[0-9][0-9.,]*+(?![\w=:])"), "has a comma"),
    (re.compile(r":[0-9]"), "is a time or a ratio"),
    (re.compile(r"(?:[-_.'^]|[A-Za-z]{1,3}[-+]?| ?[*\u00d7] ?)[0-9]"), "is more than one number"),
)
# These match from the start of the number. A slash between spaces often just separates two things.
_FRACTION = re.compile(r"[-+.\deE]++/[0-9]|[0-9]++ / [0-9]++(?! [A-Za-z]|\.[0-9])")
_SPACED = re.compile(r"-?[0-9]{1,3}(?:[ \u00a0\u2009\u202f][0-9]{3})++(?![0-9/%]| ?[A-Za-z])")
_ROW = re.compile(
    r"\s*[|\u2502\u2503]([^|\u2502\u2503]++)[|\u2502\u2503]([^|\u2502\u2503]*+)[|\u2502\u2503]\s*"
)
# Not one that is a value, as in "phase: train", or the minutes in "2 min".
_WORD_BEFORE = re.compile(r"(?<![\w=:./-])(?<![=:] )(?!(?<=\d )min )((?i:new )?[A-Za-z]+) ['\"]?\Z")
# With one of these before it, a name means something other than this step's value.
_RECORDS = {"best", "max", "min", "top", "highest", "lowest", "previous", "prev", "target", "initial"}
_RECORDS |= {"new best"}
# These tell apart metrics that share a name.
_KINDS = _RECORDS | {"train", "training", "val", "valid", "validation", "test", "eval", "avg", "mean", "std"}
_PHASE = re.compile(
    r"(?i)(?<![\w/.-])(train|training|val|valid|validation|test|testing|eval|evaluation)(?![\w/.-])"
)
_LOG_LEVELS = {"debug", "info", "warning", "error"}
_COUNT = re.compile(r"(?<![\w./:])(\d{1,15})(?:/(\d{1,15})\b|it \[)")


@dataclass(frozen=True)
class Pair:
    name: str
    # None if it was not read.
    value: float | None
    # Why it was not read, or why it may be the wrong one.
    problem: str | None = None


class KeyValueParser:
    """Parses one attempt's lines in order, since a line's meaning can depend on those before it."""

    def __init__(self, scoring: Scoring) -> None:
        self._names = scoring.metrics
        self._scored = {metric_spec.metric for metric_spec in scoring.metric_specs.values()}
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        # A name is whole unless a word runs into it, as in val_loss, val/loss, val-loss and val.loss.
        self._key = re.compile(rf"""(?<!\w)(?<!\w[/.-])({names})["']?[ \t]*+[=:][ \t]*+""")
        # The heading in a table, such as "rollout/". None until a table's start has been seen.
        self._section: str | None = None
        # By name, the word or the heading under which it was first read.
        self._kinds: dict[str, str] = {}
        # The names that have been printed with no word such as "best", and the range of their values.
        self.plain: set[str] = set()
        self._ranges: dict[str, tuple[float, float]] = {}
        # By name, the last few different words that came before it.
        self._words: dict[str, list[str]] = {}
        # A bar is drawn both when its values are set and when its count moves, as tqdm's is.
        self._drawn_twice = False
        # By name, the value and the bar's count when it was last read from a bar.
        self._drawn: dict[str, tuple[float, int | None]] = {}
        self._last_redraw: tuple[str, int | None] = ("", None)

    def parse(self, line: str, redrawn: bool = False) -> list[Pair]:
        row = _ROW.fullmatch(line)
        if line.startswith("---"):
            self._section = ""
        pairs = list(self._row(*row.groups())) if row else []
        pairs = pairs or list(self._pairs(line))
        return self._news(line, pairs) if redrawn else pairs

    def _row(self, cell: str, value: str) -> Iterator[Pair]:
        key = cell.strip()
        if key.endswith("/") and not value.strip():
            self._section = key
            return
        section = self._section if cell.startswith("   ") else ""
        for name in self._names:
            heading = name[: name.find("/") + 1] if section is None else section
            short = _shows(key, name)
            shown = short or (name.startswith(heading) and _shows(key, name[len(heading) :]))
            if shown and (pair := self._value(name, value.strip(), 0)):
                yield self._checked(pair, heading if short and section else "")

    def _pairs(self, line: str) -> Iterator[Pair]:
        found = []
        for key in self._key.finditer(line):
            if pair := self._value(key[1], line, key.end()):
                before = _WORD_BEFORE.search(line, max(key.start() - 20, 0), key.start())
                phases = _PHASE.findall(line, max(key.start() - 200, 0), key.start())
                found.append(
                    (pair, before[1].lower() if before else "", phases[-1].lower() if phases else "")
                )
        words: dict[str, set[str]] = {}
        for pair, word, _ in found:
            words.setdefault(pair.name, set()).add(word)
        for pair, word, phase in found:
            rivals = words[pair.name]
            plain = rivals & {""} or rivals - _KINDS or rivals - _RECORDS or rivals
            if word not in plain:
                continue
            if word in _RECORDS and pair.name in self.plain:
                yield from self._record(pair, word)
            elif len(plain) > 1:
                yield Pair(pair.name, None, f"is printed twice; name one, such as '{max(plain)} {pair.name}'")
            else:
                kind = word if word in _RECORDS else phase or (word if word in _KINDS else "")
                yield self._alternating(self._checked(pair, kind), word)

    def _alternating(self, pair: Pair, word: str) -> Pair:
        """Words that take turns before a name, as "policy" and "value" do, may tell two metrics apart."""
        if not word or word in _LOG_LEVELS or pair.problem:
            return pair
        recent = self._words.setdefault(pair.name, [word])
        if word == recent[-1]:
            return pair
        self._words[pair.name] = [*recent[-7:], word]
        return _with_two_meanings(pair, *sorted([recent[-1], word])) if word in recent else pair

    def _record(self, pair: Pair, word: str) -> Iterator[Pair]:
        """A line such as "best score: 9" is left out in silence only if it repeats what has been read."""
        low, high = self._ranges.get(pair.name, (math.inf, -math.inf))
        if pair.value is None or low <= pair.value <= high:
            return
        if word == "new best":
            yield self._checked(pair, self._kinds.get(pair.name, ""))
        elif word != "target":
            cure = f"name '{word} {pair.name}' if you mean that"
            yield Pair(pair.name, None, f"was ignored because it follows '{word}'; {cure}")

    def _checked(self, pair: Pair, kind: str) -> Pair:
        if kind not in _RECORDS and pair.value is not None:
            low, high = self._ranges.get(pair.name, (pair.value, pair.value))
            self._ranges[pair.name] = min(low, pair.value), max(high, pair.value)
            self.plain.add(pair.name)
        first = self._kinds.setdefault(pair.name, kind)
        if first == kind or pair.problem:
            return pair
        self._kinds[pair.name] = kind if first in _RECORDS else first
        return _with_two_meanings(pair, first, kind)

    def _value(self, name: str, line: str, at: int) -> Pair | None:
        if not (value := _VALUE.match(line, at)):
            return None
        problem = next((why for sign, why in _AMBIGUOUS if sign.match(line, value.end())), None)
        if value[1].strip("\"' $") and not _CLOSING.match(line, value.end()):
            problem = "is more than one number"
        # A count such as "epoch: 3/10" is clear enough to stop by, but 9812/10000 is not a score of 9812.
        elif name in self._scored and _FRACTION.match(line, value.start(2), value.end() + 40):
            problem = "is a fraction"
        elif _SPACED.match(line, value.start(2)):
            problem = "is more than one number"
        if problem:
            return Pair(name, None, f"was ignored because it {problem}; print one plain number")
        return Pair(name, float(value[2].replace("\u2212", "-")))

    def _news(self, line: str, pairs: list[Pair]) -> list[Pair]:
        """A bar is drawn again as its count or its clock moves, with the values that it had before."""
        found = _COUNT.search(line)
        count, total = (int(found[1]), int(found[2] or -1)) if found else (None, None)
        (last_line, last_count), self._last_redraw = self._last_redraw, (line, count)
        self._drawn_twice |= count is not None and count == last_count
        news = []
        for pair in pairs:
            value, counted = self._drawn.get(pair.name, (None, None))
            if pair.value is not None and repr(pair.value) == repr(value):
                if count is None or counted is None:
                    stale = line == last_line
                else:
                    waits = count == counted + 1 and count != last_count
                    stale = count == counted or (self._drawn_twice and (waits or count == total))
                if stale:
                    continue
            if pair.value is not None:
                self._drawn[pair.name] = (pair.value, count)
            news.append(pair)
        return news


def _with_two_meanings(pair: Pair, *kinds: str) -> Pair:
    one, other = (f"{each} {pair.name}".replace("/ ", "/").strip() for each in kinds)
    cure = "to mean only one, put the text that comes just before it into the metric's name"
    return Pair(pair.name, pair.value, f"is printed both as '{one}' and as '{other}'; {cure}")


def _shows(cell: str, name: str) -> bool:
    """SB3 cuts a long name short."""
    return cell == name or (len(cell) > 30 and cell.endswith("...") and name.startswith(cell[:-3]))

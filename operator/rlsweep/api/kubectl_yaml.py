"""Reads YAML as kubectl does, so that a file means the same here as on a cluster.

PyYAML parses the structure. Plain scalars are resolved here, because the two disagree: `1e-4` is a
number and `y` a boolean only to kubectl, while `1:30` is a number and a date is a date only to PyYAML.
"""

import codecs
import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from rlsweep.api import limits

Location = tuple[str | int, ...]

_PLAIN = "!plain"
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class YamlError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    # Where a word other than true or false was read as a boolean, and that word.
    boolean_words: dict[Location, str] = field(default_factory=dict)
    boolean_keys: dict[Location, str] = field(default_factory=dict)
    # Replaces plain_scalar for the files of a tool that reads unquoted values differently.
    scalar: Callable[[str], Any] | None = None

    def line_of(self, location: Location) -> int:
        """The line of that field or, if it is absent, of the nearest field that contains it."""
        while location not in self.lines:
            location = location[:-1]
        return self.lines[location]


class _Composer(yaml.SafeLoader):
    """Counts what aliases add to the file as it goes, so that it can refuse one before expanding it."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        # The values and bytes so far with aliases expanded, and the part of them that aliases added.
        self._total, self._added = [0, 0], [0, 0]
        self._sizes: dict[str, list[int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._total
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            self._add_alias(event)
            return node
        size = len(event.value.encode(errors="replace")) if isinstance(event, yaml.ScalarEvent) else 0
        self._total = [self._total[0] + 1, self._total[1] + size]
        if event.anchor:
            self._sizes[event.anchor] = list(map(operator.sub, self._total, before))
        return node

    def compose_document(self) -> Any:
        self._sizes = {}
        return super().compose_document()

    def _add_alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if (size := self._sizes.get(event.anchor)) is None:
            raise YamlError(line, f"is nested without end, as *{event.anchor} lies inside itself; remove it")
        self._total, self._added = (
            list(map(operator.add, each, size)) for each in (self._total, self._added)
        )
        if self._added[0] > limits.ALIAS_VALUES:
            raise YamlError(line, f"expands to more than {limits.ALIAS_VALUES:,} values; use fewer aliases")
        if self._added[1] > limits.ALIAS_BYTES:
            raise YamlError(
                line, f"expands by more than {limits.ALIAS_BYTES // 2**20} MiB; use fewer aliases"
            )

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return _PLAIN if kind is yaml.ScalarNode and implicit[0] else super().resolve(kind, value, implicit)


def read_documents(data: bytes, scalar: Callable[[str], Any] | None = None) -> Iterator[Document]:
    text = _decode(data)
    if text.lstrip().startswith("{"):
        # JSON may be indented with tabs, which YAML forbids. A tab inside a JSON string is escaped.
        text = text.replace("\t", " ")
    try:
        for node in list(yaml.compose_all(text, Loader=_Composer)):
            document = Document(lines={(): node.start_mark.line + 1}, scalar=scalar)
            document.value = _convert(node, (), document)
            if document.value is not None:
                yield document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "; indent with spaces" if "'\\t'" in str(error.problem) else ""
        if "\u00a0" in "".join(text.split("\n")[max(line - 2, 0) : line]):
            cure = "; this line or the one above has a no-break space, so replace it with a plain space"
        raise YamlError(line, f"not valid YAML: {error.problem}{cure}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, f"contains the control character U+{error.character:04X}; remove it") from None
    except RecursionError:
        raise YamlError(1, f"is nested more than {limits.NESTING} levels deep; flatten it") from None


def plain_scalar(text: str) -> Any:
    """The value that kubectl reads from this unquoted text."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text.replace("_", "") if text[0] in "+-0123456789" else text
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _decode(data: bytes) -> str:
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise YamlError(
            data.count(b"\n", 0, error.start) + 1, "is not UTF-8 text; save it as UTF-8"
        ) from None


def _convert(node: yaml.Node, at: Location, document: Document) -> Any:
    line = node.start_mark.line + 1
    if len(at) > 2 * limits.NESTING:
        raise YamlError(line, f"is nested more than {limits.NESTING} levels deep; flatten it")
    if isinstance(node, yaml.SequenceNode):
        document.lines.update({(*at, i): item.start_mark.line + 1 for i, item in enumerate(node.value)})
        return [_convert(item, (*at, i), document) for i, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _convert_mapping(node, at, document)
    typed = node.tag == _PLAIN or node.tag.endswith((":int", ":float", ":bool", ":null"))
    value = (document.scalar or plain_scalar)(node.value) if typed else _join_surrogates(node.value, line)
    if isinstance(value, bool) and node.value.lower() not in ("true", "false"):
        document.boolean_words[at] = node.value
    return value


def _convert_mapping(node: yaml.Node, at: Location, document: Document) -> Any:
    result: dict[str, Any] = {}
    written = set()
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if key_node.tag == _PLAIN and key_node.value == "<<":
            merged = _convert(value_node, (*at, "<<"), document)
            for source in reversed(merged) if isinstance(merged, list) else [merged]:
                if not isinstance(source, dict):
                    raise YamlError(line, "<< can merge only maps")
                result |= source
            continue
        key = _convert(key_node, at, Document(scalar=document.scalar))
        if key is None or isinstance(key, list | dict):
            raise YamlError(line, "a key must be text; quote it")
        key = str(key).lower() if isinstance(key, bool) else str(key)
        if key in ("true", "false") and key != key_node.value.lower():
            document.boolean_keys[(*at, key)] = key_node.value
        if key in written:
            raise YamlError(line, f"{key} is given twice; remove one")
        written.add(key)
        document.lines[(*at, key)] = line
        result[key] = _convert(value_node, (*at, key), document)
    return result


def _join_surrogates(text: str, line: int) -> str:
    """JSON writes an emoji as two escapes, which PyYAML leaves as two halves."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise YamlError(line, "contains half of a \\u escape pair; write the character itself") from None

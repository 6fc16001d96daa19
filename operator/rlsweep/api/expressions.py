"""The language of `expression` and `constraints`. It is interpreted here, and never run as Python."""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rlsweep.api import limits

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)
      | (?P<text>'[^']*'|"[^"]*")
      | (?P<name>[^\W\d]\w*(?:\.\w+)*|`[^`]+`)
      | (?P<symbol>\*\*|//|[<>=!]=|[-+*/%<>(),])
    )""",
    re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_CURES = {
    "=": "write == to compare",
    "&": "write and",
    "|": "write or",
    "!": "write not",
    "^": "write **",
    "$": "write a parameter's name alone",
}
_ALLOWED = "use only arithmetic, comparisons, and, or, not, min and max"
_INT64 = 2**63


def _power(base: float, exponent: float) -> float:
    # In floats first, so that a huge result fails before any time is spent on it.
    rough = math.pow(base, exponent)
    return base**exponent if 1 < abs(rough) < _INT64 else rough


# What each operation on numbers does.
_NUMERIC: dict[type[ast.AST] | str, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    "min": min,
    "max": max,
}
_EQUALITY: dict[type[ast.AST], Callable[..., Any]] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}

# An operation, and its operands.
Node = tuple[Any, ...]


class BadExpression(ValueError):
    """The text is not an expression, or has no value for these inputs. The message says why."""


class NotANumber(BadExpression):
    """Unlike a division by zero, this is always a mistake."""


class NotSet(Exception):
    """The expression needs a parameter that this configuration does not have."""


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self._leaves: list[Node] = []
        # Python's parser supplies the grammar. It sees none of the user's names, so `lambda` is one too.
        tokens = self._tokens()
        if len(tokens) > limits.EXPRESSION_TOKENS:
            raise BadExpression(f"has over {limits.EXPRESSION_TOKENS} numbers, names and signs; split it")
        try:
            self._root = self._node(ast.parse(" ".join(tokens), mode="eval").body)
        except SyntaxError:
            raise BadExpression(
                "is not a whole expression; check its brackets, and put it in quotes if it has a comma"
            ) from None
        self.names = list(dict.fromkeys(leaf[1] for leaf in self._leaves if leaf[0] == "name"))
        # Roughly, the work of one evaluation.
        self.cost = len(tokens)

    @property
    def is_condition(self) -> bool:
        return self._root[0] in ("compare", ast.And, ast.Or, ast.Not, "name")

    @property
    def equalities(self) -> Iterator[tuple[str, Any]]:
        """Each name that == or != compares with a constant, and that constant."""
        return _equalities(self._root)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """`values` holds those of `names` that are set."""
        try:
            return _evaluate(self._root, values)
        except ZeroDivisionError:
            raise BadExpression("divides by zero") from None
        except OverflowError:
            raise BadExpression("gives a number that is too large") from None
        except BadExpression:
            raise
        except ValueError:
            raise BadExpression("has a power that is not a real number") from None

    def _tokens(self) -> list[str]:
        text, at = self.text.rstrip(), 0
        tokens = []
        while at < len(text):
            if not (match := _TOKEN.match(text, at)):
                sign = text[at:].lstrip()[0]
                raise BadExpression(f"cannot contain {sign!r}; {_CURES.get(sign, _ALLOWED)}")
            at, kind = match.end(), match.lastgroup or ""
            word = match[kind]
            called = word in ("min", "max") and text[at:].lstrip().startswith("(")
            if kind == "symbol" or called or word in ("and", "or", "not"):
                tokens.append(word)
            else:
                tokens.append(f"_{len(self._leaves)}")
                self._leaves.append(_leaf(kind, word))
        return tokens

    def _node(self, node: ast.expr) -> Node:
        match node:
            case ast.Name(id=name):
                return self._leaves[int(name[1:])]
            case ast.BinOp(left, op, right):
                return type(op), self._node(left), self._node(right)
            case ast.UnaryOp(op, operand):
                return type(op), self._node(operand)
            case ast.BoolOp(op, values):
                return type(op), *map(self._node, values)
            case ast.Compare(left, ops, others):
                return "compare", tuple(map(type, ops)), *map(self._node, [left, *others])
            case ast.Call(ast.Name(id="min" | "max" as name), arguments, []):
                if len(arguments) < 2:
                    raise BadExpression(f"gives {name} fewer than two values; write {name}(a, b)")
                return name, *map(self._node, arguments)
        raise BadExpression(f"has a call or a list that is not allowed; {_ALLOWED}, and // to round down")


def _leaf(kind: str, word: str) -> Node:
    if kind == "text":
        return "constant", word[1:-1]
    if kind == "name":
        return ("constant", _WORDS[word]) if word in _WORDS else ("name", word.strip("`"))
    digits = word.replace("_", "")
    try:
        return "constant", _bounded(int(digits) if digits.isdigit() else float(digits))
    except OverflowError:
        raise BadExpression(f"has the number {word[:40]}, which is too large") from None


def _equalities(node: Node) -> Iterator[tuple[str, Any]]:
    if node[0] in ("constant", "name"):
        return
    operands = node[2:] if node[0] == "compare" else node[1:]
    if node[0] == "compare":
        for op, pair in zip(node[1], itertools.pairwise(operands), strict=True):
            sides = {side[0]: side[1] for side in pair}
            if op in _EQUALITY and sides.keys() == {"name", "constant"}:
                yield sides["name"], sides["constant"]
    for operand in operands:
        yield from _equalities(operand)


def _evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    kind = node[0]
    if kind == "constant":
        return node[1]
    if kind == "name":
        if node[1] not in values:
            raise NotSet(node[1])
        return values[node[1]]
    if kind == "compare":
        left = _evaluate(node[2], values)
        for op, operand in zip(node[1], node[3:], strict=True):
            right = _evaluate(operand, values)
            if not (_EQUALITY[op](left, right) if op in _EQUALITY else _apply(op, [left, right])):
                return False
            left = right
        return True
    if kind is ast.Not:
        return not _evaluate(node[1], values)
    if kind in (ast.And, ast.Or):
        for operand in node[1:]:
            if bool(result := _evaluate(operand, values)) == (kind is ast.Or):
                break
        return result
    return _bounded(_apply(kind, [_evaluate(operand, values) for operand in node[1:]]))


def _apply(operation: type[ast.AST] | str, operands: list[Any]) -> Any:
    for operand in operands:
        if isinstance(operand, str):
            raise NotANumber(f"needs a number, but gets the text {operand[:40]!r}")
        if not isinstance(operand, int | float):
            raise NotANumber(f"needs a number, but gets {'null' if operand is None else 'a list or map'}")
    return _NUMERIC[operation](*operands)


def _bounded(number: float) -> float:
    """Integers stay exact up to 64 bits. Beyond that they become floats, so that none can grow for ever."""
    if not math.isfinite(number):
        raise OverflowError
    return number if abs(number) < _INT64 else float(number)

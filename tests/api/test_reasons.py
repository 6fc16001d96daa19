import ast
import re

from rlsweep.api import reasons
from sweeps import ROOT

REASONS = {value for name, value in vars(reasons).items() if name.isupper()}


def test_no_reason_is_written_as_a_bare_string():
    bare = [
        f"{file}:{node.lineno}"
        for folder in ("operator", "trainer-image")
        for file in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.keyword) and node.arg == "reason" and isinstance(node.value, ast.Constant)
    ]
    assert bare == []


def test_the_manual_explains_every_reason():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert REASONS - set(re.findall(r"`(\w+)`", manual)) == set()

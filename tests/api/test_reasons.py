import ast
import re

from rlsweep.api import reasons
from rlsweep.metrics import reports
from rlsweep.runtime import supervisor
from rlsweep.runtime.standalone import protocol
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


def test_the_launcher_repeats_our_constants_exactly():
    """It runs in the user's own Python, so it cannot import them."""
    ours = vars(reasons) | vars(reports) | vars(supervisor)
    repeated = {name: value for name, value in vars(protocol).items() if name.isupper() and name in ours}
    assert len(repeated) == 13 and repeated == {name: ours[name] for name in repeated}

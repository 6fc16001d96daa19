"""Usage: python -S start.py COMMAND..."""

import os
import sys

if __name__ == "__main__":
    # A user's module must not stand in for one of the standard library's.
    _theirs = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    _here = os.path.dirname(os.path.abspath(__file__))
    _library = os.path.dirname(os.__file__)
    sys.path[:] = [each for each in sys.path if each == _library or each not in {*_theirs, _here}]
    _package = sys.modules["_rlsweep"] = type(sys)("_rlsweep")
    _package.__path__ = [_here]
    _module = "_rlsweep.pod_command" if "RLSWEEP_POD" in os.environ else "_rlsweep.launcher"
    sys.exit(__import__(_module, fromlist=["main"]).main(sys.argv[1:]))

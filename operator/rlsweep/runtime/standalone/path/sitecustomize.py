"""Every Python that a trial starts imports this first. It must parse in any version of Python."""

import os
import sys


def _install_hooks():  # type: () -> None
    package = sys.modules["_rlsweep"] = type(sys)("_rlsweep")
    package.__path__ = [os.path.dirname(_HERE)]
    __import__("_rlsweep.hooks", fromlist=["install"]).install()


def _run_the_next_one():  # type: () -> None
    """Python imports only the first sitecustomize on its path, so import the one that ours hides."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        # Python 2 empties a module once nothing refers to it.
        sys.modules["_rlsweep_sitecustomize"] = ours


_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
try:
    if sys.version_info >= (3, 9) and "_rlsweep" not in sys.modules:
        _install_hooks()
finally:
    _run_the_next_one()

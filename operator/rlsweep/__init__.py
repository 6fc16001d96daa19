"""Hyperparameter sweeps for reinforcement learning.

The SDK's names are loaded on first use, because every trial's pod imports this package.
"""

import importlib

# Not typing's own, whose import would cost more than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from rlsweep.api.loading import BadInput as BadInput
    from rlsweep.api.status import Best as Best
    from rlsweep.api.sweep import Sweep as Sweep
    from rlsweep.api.trial import Trial as Trial
    from rlsweep.client.backends.base import Snapshot as Snapshot
    from rlsweep.client.compare.comparison import Comparison as Comparison
    from rlsweep.client.compare.comparison import compare as compare
    from rlsweep.client.definition import define as define
    from rlsweep.client.definition import load as load
    from rlsweep.client.doctor.checks import Diagnosis as Diagnosis
    from rlsweep.client.doctor.examine import doctor as doctor
    from rlsweep.client.evaluation import Evaluation as Evaluation
    from rlsweep.client.handle import SweepHandle as SweepHandle
    from rlsweep.client.sdk import attach as attach
    from rlsweep.client.sdk import run as run
    from rlsweep.client.sdk import submit as submit
    from rlsweep.client.sdk import sweeps as sweeps
    from rlsweep.server.serving import UI as UI
    from rlsweep.server.serving import ui as ui

_HOMES = {
    "BadInput": "api.loading",
    "Best": "api.status",
    "Sweep": "api.sweep",
    "Trial": "api.trial",
    "Comparison": "client.compare.comparison",
    "compare": "client.compare.comparison",
    "define": "client.definition",
    "load": "client.definition",
    "Diagnosis": "client.doctor.checks",
    "doctor": "client.doctor.examine",
    "Evaluation": "client.evaluation",
    "Snapshot": "client.backends.base",
    "SweepHandle": "client.handle",
    "attach": "client.sdk",
    "run": "client.sdk",
    "submit": "client.sdk",
    "sweeps": "client.sdk",
    "UI": "server.serving",
    "ui": "server.serving",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"rlsweep has no {name}; it has {', '.join(_HOMES)}")
    return getattr(importlib.import_module(f"rlsweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)

"""Filters RLlib's noisy messages out of the log, whose last lines should explain a failure."""

import logging
import warnings

# RLlib's messages about its own use of deprecated classes, and about its default API stack.
_NEVER = (
    "You are running",
    "DeprecationWarning: `RLModule(config=",
    "DeprecationWarning: `ray.rllib.algorithms",
    "Install gputil",
)
# A trial that has diverged gets these for each parameter in each update, with the whole tensor.
_ONCE = ("Gradients ", "Setting `nan/inf` gradients")


def filter_logs() -> None:
    logged: set[str] = set()

    def should_log(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        for start in filter(message.startswith, _ONCE):
            if start in logged:
                return False
            logged.add(start)
        return not message.startswith(_NEVER)

    for name in ("ray", "ray.rllib"):
        for handler in logging.getLogger(name).handlers:
            handler.addFilter(should_log)
    warnings.filterwarnings("ignore", message=".*Overriding environment rllib-")

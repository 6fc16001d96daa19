"""Holds torch to the trial's share of a GPU's memory."""

from __future__ import annotations

import os

from . import protocol
from .shares import GPU_SHARE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# For the process's CUDA context and libraries, which torch does not count. Its own tests allow this much.
_CONTEXT_BYTES = 0.85 * 1024**3


def limit(torch: Any) -> None:
    """This does not start CUDA. A limit that the user's code sets starts CUDA first, and so replaces ours."""
    cuda = getattr(torch, "cuda", None)
    # torch can read a limit from PYTORCH_ALLOC_CONF and its older names, and that one is the user's too.
    settings = [value for name, value in os.environ.items() if name.endswith("_ALLOC_CONF")]
    if cuda is None or any("per_process_memory_fraction" in each for each in settings):
        return
    if hasattr(cuda, "_lazy_call"):
        cuda._lazy_call(lambda: _set_fraction(cuda))
    else:
        protocol.say("this version of torch cannot be held to the trial's share of GPU memory")


def _set_fraction(cuda: Any) -> None:
    given = os.environ.get(GPU_SHARE_VARIABLE) or "1"
    # An error raised here would keep CUDA from starting at all.
    try:
        if (share := float(given)) >= 1:
            return
        # Some versions of torch leave the last of these as the current device.
        for device in reversed(range(cuda.device_count())):
            context = _CONTEXT_BYTES / cuda.get_device_properties(device).total_memory
            cuda.set_per_process_memory_fraction(max(share - context, share / 2), device)
    except (AttributeError, RuntimeError, ValueError) as error:
        protocol.say(f"torch cannot be held to {GPU_SHARE_VARIABLE}={given} of GPU memory: {error}")

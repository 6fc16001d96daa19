"""Captures the scalars of torch's SummaryWriter, and of tensorboardX's."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from . import capture

# For each named metric, the folders to which it has been written, the latest last.
_folders: dict[str, list[str]] = {}


def patch(module: Any) -> None:
    writer = module.SummaryWriter
    add_scalar, add_scalars = writer.add_scalar, writer.add_scalars

    @functools.wraps(add_scalar)
    def scalar(
        self: Any, tag: str, scalar_value: Any, global_step: Any = None, *more: Any, **named: Any
    ) -> Any:
        result = add_scalar(self, tag, scalar_value, global_step, *more, **named)
        _report(self, {str(tag): scalar_value}, global_step)
        return result

    @functools.wraps(add_scalars)
    def scalars(
        self: Any, main_tag: str, tag_scalar_dict: Any, global_step: Any = None, *more: Any, **named: Any
    ) -> Any:
        result = add_scalars(self, main_tag, tag_scalar_dict, global_step, *more, **named)
        _report(self, {f"{main_tag}/{tag}": value for tag, value in tag_scalar_dict.items()}, global_step)
        return result

    writer.add_scalar, writer.add_scalars = scalar, scalars


def _report(writer: Any, values: dict[str, Any], step: Any) -> None:
    folder = str(getattr(writer, "log_dir", None) or getattr(writer, "logdir", ""))
    if step is None:
        # tensorboardX lets a `with` block set the step.
        step = getattr(getattr(writer, "file_writer", None), "_default_metadata", {}).get("global_step")
    named = {_name_for(folder, tag): value for tag, value in values.items()}
    for name in [name for name in named if name in capture.NAMED]:
        earlier = _folders.setdefault(name, [folder])
        if step is None and os.path.dirname(folder) == earlier[-1].rstrip("/"):
            # add_hparams repeats a result for its own table, in a folder inside the writer's.
            del named[name]
        elif folder != earlier[-1]:
            if folder in earlier and "TensorBoard" in capture.captured:
                one, other = (os.path.basename(each.rstrip("/")) for each in sorted([earlier[-1], folder]))
                cure = f"name the one that you mean, as in {other}/{name}"
                capture.warn(f"two writers, {one} and {other}, log {name}; {cure}", once=f"two {name}")
            _folders[name] = [*(each for each in earlier if each != folder), folder]
    capture.report("TensorBoard", named, step)


@functools.lru_cache(maxsize=4096)
def _name_for(folder: str, tag: str) -> str:
    """The Sweep may name a tag with its writer's folder, or as tensorboardX spells it in the event file."""
    cleaned = re.sub(r"[^-/\w.]", "_", tag).lstrip("/")
    run = os.path.basename(folder.rstrip("/"))
    return next((n for n in (f"{run}/{tag}", tag, f"{run}/{cleaned}", cleaned) if n in capture.NAMED), tag)

"""Export of an RLModule's inference step to files that run without Ray.

Both formats take `obs` and then any `state_in.*`, and give `action_dist_inputs` (or `actions`, where
the module picks them itself) and then any `state_out.*`: one step for a batch of any size.
"""

import copy
import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from gymnasium.vector.utils import batch_space
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.torch.heads import TorchFreeLogStdMLPHead
from ray.rllib.core.rl_module import MultiRLModule, RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

FORMATS = ("ONNX", "TorchScript")

_ONNX_OPSET = 17


def check_formats(formats: Sequence[str]) -> None:
    """Raise ValueError for a name that is not one of FORMATS, ignoring case."""
    for name in formats:
        _canonical(name)


def export_policy(module: RLModule, formats: Sequence[str], folder: Path) -> dict[str, Path]:
    """Write the policy into `folder`, and return each file under its name in FORMATS."""
    names = dict.fromkeys(_canonical(name) for name in formats)
    if not names:
        return {}
    if isinstance(module, MultiRLModule):
        raise ValueError(f"export takes one policy at a time: pass one of {sorted(module.keys())}")

    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    with warnings.catch_warnings(), torch.no_grad(), torch.random.fork_rng(devices=[]):
        # Tracing warns about every shape that it sees. _check_trace tests for the actual problem.
        warnings.simplefilter("ignore")
        # Use a copy, so that the files load without a GPU while the original keeps training on one.
        step = _Step(copy.deepcopy(module.unwrapped()).cpu()).eval()
        _check_trace(step)
        for name in names:
            filename, write = _WRITERS[name]
            # Renamed only when complete, so that an interrupted trial leaves no broken policy.
            partial = folder / f".{filename}.partial"
            try:
                write(step, partial)
                files[name] = partial.replace(folder / filename)
            finally:
                partial.unlink(missing_ok=True)
    return files


def _canonical(name: str) -> str:
    for known in FORMATS:
        if name.lower() == known.lower():
            return known
    raise ValueError(f"unknown export format {name!r}: use {' or '.join(FORMATS)}")


def _leaf_names(structure: Any) -> list[str]:
    return [".".join(map(str, path)) for path, _ in tree.flatten_with_path(structure)]


class _PlainNanmean(TorchFunctionMode):
    """Implements nanmean with basic operations. DQN's dueling head uses it, and ONNX lacks it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not Tensor.nanmean:
            return func(*args, **kwargs)
        values, *rest = args
        known = ~values.isnan()
        return values.masked_fill(~known, 0.0).sum(*rest, **kwargs) / known.float().sum(*rest, **kwargs)


class _FreeLogStdHead(nn.Module):
    """RLlib's head for `free_log_std` sizes its output with len(), which a trace treats as a constant."""

    def __init__(self, head: TorchFreeLogStdMLPHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor) -> Tensor:
        mean = self.head.net(features)
        _, log_std = self.head(features[:1]).chunk(2, -1)
        return torch.cat([mean, log_std.expand_as(mean)], -1)


class _Step(nn.Module):
    """One inference step as a function from flat tensors to flat tensors."""

    def __init__(self, module: TorchRLModule) -> None:
        super().__init__()
        for name, child in module.named_children():
            if isinstance(child, TorchFreeLogStdMLPHead):
                setattr(module, name, _FreeLogStdHead(child))
        self.module = module
        self.stateful = module.is_stateful()
        self.layout = self._batch(1)
        self.input_names = _leaf_names(self.layout)
        self.output_names = _leaf_names(self._infer(self.layout))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tree.flatten(self._infer(tree.unflatten_as(self.layout, inputs))))

    def example(self, size: int) -> tuple[Tensor, ...]:
        return tuple(tree.flatten(self._batch(size)))

    def _batch(self, size: int) -> dict[str, Any]:
        space = batch_space(self.module.observation_space, size)
        space.seed(0)
        batch = {Columns.OBS: space.sample()}
        if self.stateful:
            batch[Columns.STATE_IN] = tree.map_structure(
                lambda leaf: np.stack([np.asarray(leaf)] * size), self.module.get_initial_state()
            )
        return convert_to_torch_tensor(batch)

    def _infer(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self.stateful:
            # A stateful module needs a time axis. Add it here, so that users of the export need not.
            batch = batch | {Columns.OBS: tree.map_structure(lambda x: x.unsqueeze(1), batch[Columns.OBS])}
        with _PlainNanmean():
            result = self.module.forward_inference(batch)
        outputs = {key: result[key] for key in (Columns.ACTION_DIST_INPUTS, Columns.ACTIONS) if key in result}
        if self.stateful:
            outputs = tree.map_structure(lambda x: x.squeeze(1), outputs)
            outputs[Columns.STATE_OUT] = result[Columns.STATE_OUT]
        return outputs


def _trace(step: _Step) -> torch.jit.ScriptModule:
    # With a batch of one, a size that the trace treats as a constant still broadcasts.
    return torch.jit.trace(step, step.example(1), check_trace=False)


def _check_trace(step: _Step) -> None:
    """Reject a module whose trace is correct only for the example that it was traced with."""
    traced, inputs = _trace(step), step.example(3)
    torch.default_generator.manual_seed(0)
    expected = step(*inputs)
    torch.default_generator.manual_seed(0)
    try:
        torch.testing.assert_close(traced(*inputs), expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    except (AssertionError, RuntimeError) as error:
        raise ValueError(
            f"{type(step.module).__name__} cannot be exported: tracing it changes its outputs. Its "
            "inference must use torch operations only, with no Python branch on a value or the batch size"
        ) from error


def _write_torchscript(step: _Step, path: Path) -> None:
    signature = json.dumps({"version": 1, "inputs": step.input_names, "outputs": step.output_names})
    torch.jit.save(_trace(step), path, _extra_files={"signature.json": signature})


def _write_onnx(step: _Step, path: Path) -> None:
    torch.onnx.export(
        step,
        step.example(1),
        str(path),
        input_names=step.input_names,
        output_names=step.output_names,
        dynamic_axes={name: {0: "batch"} for name in step.input_names + step.output_names},
        opset_version=_ONNX_OPSET,
        # Use the tracing exporter, which _check_trace has verified and which does not need onnxscript.
        dynamo=False,
    )


_WRITERS: dict[str, tuple[str, Callable[[_Step, Path], None]]] = {
    "ONNX": ("policy.onnx", _write_onnx),
    "TorchScript": ("policy.pt", _write_torchscript),
}

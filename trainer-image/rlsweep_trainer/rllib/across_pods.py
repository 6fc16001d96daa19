"""Runs an algorithm's actors in the pods that were chosen for them, which need share no files."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ray.actor import ActorClass
from ray.rllib.algorithms.utils import AggregatorActor
from ray.rllib.core import COMPONENT_LEARNER
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.env_runner import EnvRunner
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rlsweep_trainer.rllib.placement import Placement
from rlsweep_trainer.rllib.state import on_learner_group


@contextlib.contextmanager
def placing(placement: Placement, node_ids: Sequence[str]) -> Iterator[None]:
    """RLlib has no setting for where its actors run, so this adds one to each that starts in the block."""
    ranks = {
        Learner: iter(placement.learners),
        EnvRunner: iter(placement.env_runners),
        AggregatorActor: iter(placement.aggregators),
    }
    start = ActorClass._remote

    def start_in_pod(actor: Any, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        kind = actor.__ray_metadata__.modified_class
        rank = next((next(left, None) for base, left in ranks.items() if issubclass(kind, base)), None)
        if rank is not None:
            # Ray's CPUs are only a count. Actors that ask for none never wait, and share the real ones.
            strategy = NodeAffinitySchedulingStrategy(node_ids[rank], soft=False)
            options |= {"num_cpus": 0, "scheduling_strategy": strategy}
        return start(actor, args, kwargs, **options)

    ActorClass._remote = start_in_pod
    try:
        yield
    finally:
        ActorClass._remote = start


def send_checkpoints_directly(learners: Any) -> None:
    """RLlib starts a new process to copy each checkpoint between nodes, and ignores a restore that fails."""
    if learners.is_remote:
        learners.get_checkpointable_components = lambda: [(COMPONENT_LEARNER, _RemoteLearners(learners))]


class _RemoteLearners:
    def __init__(self, group: Any) -> None:
        self._call = functools.partial(on_learner_group, group, healthy_only=False)

    def save_to_path(self, path: Path, state: Any, **_: Any) -> None:
        # Every learner has the same weights.
        (files,) = self._call(functools.partial(_saved_files, state=state), remote_actor_ids=[0])
        _write(files, path)

    def restore_from_path(self, path: Path, component: str | None = None, **_: Any) -> None:
        self._call(functools.partial(_restore_files, files=_read(path), component=component))


def _saved_files(learner: Any, state: Any) -> dict[Path, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        learner.save_to_path(folder, state=state)
        return _read(Path(folder))


def _restore_files(learner: Any, files: dict[Path, bytes], component: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write(files, Path(folder))
        learner.restore_from_path(folder, component=component)


def _read(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _write(files: dict[Path, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

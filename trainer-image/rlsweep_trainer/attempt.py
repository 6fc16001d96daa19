"""The settings and resources of one attempt at a trial."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlsweep.runtime.setup import Training
from rlsweep_trainer.hardware import Hardware
from rlsweep_trainer.shutdown import Shutdown


@dataclass(frozen=True)
class Attempt:
    training: Training
    params: dict[str, Any]
    # The Trial's name, which is Tune's trial id.
    name: str
    seed: int
    folder: Path
    hardware: Hardware
    shutdown: Shutdown

    @property
    def display_name(self) -> str:
        return self.training.display_name or self.name

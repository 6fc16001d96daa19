"""The training loop for anything that trains one step at a time: an RLlib Algorithm or a Trainable class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from rlsweep_trainer.attempt import Attempt
from rlsweep_trainer.metrics import Result
from rlsweep_trainer.recorder import Recorder

# How long a step may continue after SIGTERM. It gets longer if earlier, unsaved steps would be lost too.
_BRIEF_SECONDS = 2.0
_LONG_SECONDS = 18.0


class Stepper(Protocol):
    can_save: bool

    def restore(self, checkpoint: Path, counters: dict[str, Any]) -> None: ...

    def train(self) -> Result: ...

    def expected(self) -> Sequence[str]:
        """Name prefixes of the metrics that may still appear, and so should not be reported as missing."""

    def save(self, folder: Path) -> None: ...

    def export(self, formats: Sequence[str], folder: Path) -> None: ...

    def stop(self) -> None: ...


def run(attempt: Attempt, recorder: Recorder, stepper: Stepper, inherited: str | None) -> None:
    shutdown = attempt.shutdown
    save = stepper.save if stepper.can_save else None
    try:
        with shutdown.interrupt_after(0):
            if checkpoint := recorder.start(inherited):
                stepper.restore(checkpoint, recorder.counters)
        while not recorder.ended:
            if shutdown.requested and save:
                recorder.save_last_step(save)
            shutdown.check()
            with shutdown.interrupt_after(_LONG_SECONDS if save and recorder.unsaved else _BRIEF_SECONDS):
                result = stepper.train()
            offered = bool(result.get("should_checkpoint"))
            recorder.record(result, save, offered=offered, expected=stepper.expected())
        if attempt.training.export:
            stepper.export(attempt.training.export, attempt.folder / "export")
    finally:
        stepper.stop()

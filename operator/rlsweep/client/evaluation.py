"""Plays episodes with a checkpoint. Ray and torch are imported only in a subprocess."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from rlsweep.api.loading import BadInput
from rlsweep.client.artifacts.packing import check_code_folder
from rlsweep.client.extras import require


@dataclass(frozen=True)
class Evaluation:
    """The return and the length of each episode that was played."""

    returns: list[float]
    lengths: list[int]

    @property
    def mean(self) -> float:
        return fmean(self.returns)

    @property
    def deviation(self) -> float:
        return stdev(self.returns) if len(self.returns) > 1 else 0.0


def is_checkpoint(folder: Path) -> bool:
    return (folder / "class_and_ctor_args.pkl").is_file()


def require_rllib() -> None:
    require("playing a policy", "rllib", "ray", "torch")


def play(checkpoint: Path, code: Path, episodes: int, seed: int, explore: bool) -> Evaluation:
    """`code` is the folder in which the env's and the policy's modules are found."""
    require_rllib()
    if not is_checkpoint(checkpoint):
        raise BadInput(f"{checkpoint} is not an RLlib checkpoint; evaluate works only with trainer.rllib")
    check_code_folder(code)
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        result = Path(scratch, "result.json")
        arguments = [checkpoint.resolve(), result, episodes, seed, int(explore)]
        command = [sys.executable, "-m", "rlsweep_trainer.evaluate", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=code, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        if done.returncode or not result.exists():
            tail = "\n".join(done.stdout.decode(errors="replace").splitlines()[-8:])
            raise BadInput(f"cannot play {checkpoint.name}:\n{tail}")
        return Evaluation(**json.loads(result.read_text()))

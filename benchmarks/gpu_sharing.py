"""Trials per GPU-hour with 1, 4 and 8 PPO trials to a pod. It needs a real GPU.

The time is the sum of the Trials' podSeconds, so it leaves out a pod's start and any time that it runs no
trial. Each pod has the same resources, whatever the number of trials in it.
"""

import argparse
import sys
import tempfile
import time

import rlsweep
from rlsweep.api.trainer import GPU


def sweep(trials_per_pod: int, options: argparse.Namespace) -> rlsweep.Sweep:
    limits = {"cpu": options.cpus, "memory": options.memory} | ({} if options.cpu_smoke else {GPU: 1})
    return rlsweep.define(
        f"gpu-sharing-{trials_per_pod}-{int(time.time())}",
        trainer={"rllib": {"algorithm": "PPO", "env": "CartPole-v1"}},
        # Otherwise a trial with more CPUs would get remote env runners, and so do different work.
        config={"train_batch_size_per_learner": options.batch, "num_env_runners": 0},
        repeats=options.trials,
        stop={"training_iteration": options.iterations},
        parallelism=trials_per_pod,
        trials_per_pod=trials_per_pod,
        resources={"limits": limits},
        **({"storage": {"claimName": options.claim}} if options.where == "cluster" else {}),
    )


def trials_of(sweep: rlsweep.Sweep, options: argparse.Namespace) -> list[rlsweep.Trial]:
    if options.where == "local":
        with tempfile.TemporaryDirectory() as folder:
            return rlsweep.run(sweep, dir=folder, code=folder, require_gpu=not options.cpu_smoke).trials()
    handle = rlsweep.submit(sweep)
    try:
        handle.wait(options.timeout)
        return handle.trials()
    finally:
        handle.delete()


def pod_hours(trials: list[rlsweep.Trial], device: str) -> float:
    """Exits, rather than give a figure for trials that did other work than was meant."""
    for trial in trials:
        status = trial.status
        if status.phase != "Succeeded":
            sys.exit(f"no figure: {trial.name} is {status.phase} ({status.reason}: {status.message})")
        if status.device != device:
            sys.exit(f"no figure: {trial.name} ran on {status.device}; see rlsweep doctor --gpus 1")
        if not status.pod_seconds:
            sys.exit(f"no figure: {trial.name} has no podSeconds; upgrade the operator and its CRDs")
    return sum(trial.status.pod_seconds or 0 for trial in trials) / 3600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", choices=["local", "cluster"], help="cluster uses the current context")
    parser.add_argument("--per-pod", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--trials", type=int, default=16, help="for each number of trials to a pod")
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--batch", type=int, default=4000)
    parser.add_argument("--cpus", default="8", help="of the pod")
    parser.add_argument("--memory", default="24Gi", help="of the pod")
    parser.add_argument("--claim", default="sweeps", help="on a cluster; the trials' files are left in it")
    parser.add_argument("--timeout", type=float, default=4 * 3600, help="seconds for each Sweep on a cluster")
    parser.add_argument("--cpu-smoke", action="store_true", help="check this script without a GPU")
    options = parser.parse_args()
    if any(options.trials % count for count in options.per_pod):
        parser.error("--trials must be a multiple of each --per-pod, so that the last pod is full")
    device, unit = (
        ("cpu", "pod-hour on the CPU (no GPU figure)") if options.cpu_smoke else ("cuda", "GPU-hour")
    )
    for count in options.per_pod:
        trials = trials_of(sweep(count, options), options)
        print(
            f"{count} to a pod: {len(trials) / pod_hours(trials, device):.0f} trials per {unit}", flush=True
        )


if __name__ == "__main__":
    main()

"""The time and memory of one suggestion after 1,000 trials, each in a new process."""

import multiprocessing
import resource
import time

import psutil
from large_spaces import SPACES, request_after

from rlsweep.background import quiet_optuna

SAMPLERS = ("Random", "Sobol", "TPE", "GP")


def measure(sampler: str, space: str) -> str:
    """The seconds of the second suggestion, and the peak memory that both add, with the sampler's imports."""
    quiet_optuna()
    request = request_after(1000, sampler, SPACES[space])
    before = psutil.Process().memory_info().rss
    request.answer()
    start = time.perf_counter()
    answer = request.answer()
    seconds = time.perf_counter() - start
    assert answer.configurations, answer
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"{seconds:.2f} s, {max(peak - before, 0) / 2**20:.0f} MiB"


def main() -> None:
    print(f"| space | {' | '.join(SAMPLERS)} |\n{'|---' * (len(SAMPLERS) + 1)}|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for space in SPACES:
            cells = [pool.apply(measure, (sampler, space)) for sampler in SAMPLERS]
            print(f"| {space} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

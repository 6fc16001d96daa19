"""The variables through which the pods of `podsPerTrial` find each other."""

from typing import TypeVar

T = TypeVar("T")


def rendezvous(*, pods: T, rank: T, address: T, port: T) -> dict[str, T]:
    plain = {"NNODES": pods, "NODE_RANK": rank, "MASTER_ADDR": address, "MASTER_PORT": port}
    # torchrun takes the default of each of its options from a variable with this prefix.
    return plain | {f"PET_{name}": value for name, value in plain.items()}

"""Runs a trial of a Sweep with podsPerTrial as a cluster of one node."""

import socket
from collections import deque

# A trial takes seconds to bind its port, and until then the kernel may offer that port again.
_recent_ports: deque[int] = deque(maxlen=256)


def notice(pods: int) -> str:
    return f"podsPerTrial is {pods}, but each trial runs on this one machine, with the resources of one pod"


def rendezvous_variables() -> dict[str, str]:
    """What a command gets on a cluster. torchrun reads the names that start with PET_."""
    plain = {"NNODES": "1", "NODE_RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port())}
    return plain | {f"PET_{name}": value for name, value in plain.items()}


def _free_port() -> int:
    while True:
        with socket.socket() as listener:
            listener.bind(("", 0))
            port: int = listener.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port

"""Runs a trial of a Sweep with podsPerTrial as a cluster of one node."""

import socket
from collections import deque

from rlsweep.runtime.rendezvous import rendezvous

# A trial takes seconds to bind its port, and until then the kernel may offer that port again.
_recent_ports: deque[int] = deque(maxlen=256)


def notice(pods: int) -> str:
    return f"podsPerTrial is {pods}, but each trial runs on this one machine, with the resources of one pod"


def rendezvous_variables() -> dict[str, str]:
    return rendezvous(pods="1", rank="0", address="127.0.0.1", port=str(_free_port()))


def _free_port() -> int:
    while True:
        with socket.socket() as listener:
            listener.bind(("", 0))
            port: int = listener.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port

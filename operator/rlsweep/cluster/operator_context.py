"""What all sweeps in one operator share."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from rlsweep.cluster.kube.client import Kube
from rlsweep.cluster.kube.events import Recorder
from rlsweep.cluster.kube.health import WatchHealth
from rlsweep.cluster.kube.lists import Lists
from rlsweep.cluster.kube.nodes import Nodes
from rlsweep.cluster.placement_turns import PlacementTurns
from rlsweep.cluster.settings import Settings

_SHORTEST_PROGRESS_INTERVAL = 2.0
_PROGRESS_WRITES_PER_SECOND = 10
_FEW_SWEEPS = 10


@dataclass
class Context:
    kube: Kube
    settings: Settings
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    followed_logs: int = 0
    running_sweeps: int = 0
    placement_turns: PlacementTurns = field(default_factory=PlacementTurns)
    health: WatchHealth = field(init=False)
    recorder: Recorder = field(init=False)
    lists: Lists = field(init=False)
    nodes: Nodes = field(init=False)

    def __post_init__(self) -> None:
        self.health = WatchHealth(self.now, bool(self.settings.watch_namespaces))
        self.recorder = Recorder(self.kube, self.now)
        self.lists = Lists(self.kube)
        self.nodes = Nodes(self.kube, self.now)

    @property
    def progress_interval(self) -> float:
        """Seconds between two writes of one trial's progress. It grows, so the sum of writes does not."""
        return max(_SHORTEST_PROGRESS_INTERVAL, self.followed_logs / _PROGRESS_WRITES_PER_SECOND)

    @property
    def many_sweeps(self) -> bool:
        return self.running_sweeps > _FEW_SWEEPS

    def spread(self, interval: timedelta) -> timedelta:
        """The time between two of a sweep's routine calls. Among many sweeps it grows, and varies."""
        stretch = self.running_sweeps / _FEW_SWEEPS * random.uniform(0.5, 1.5)
        return interval * stretch if self.many_sweeps else interval

"""Workloads are the ways to run attempts on a cluster."""

import pkgutil

from rlsweep.api.sweep import SweepSpec
from rlsweep.cluster.workloads.base import Workload

# A Sweep gets the first one that handles it, so the default comes last.
WORKLOADS = {
    "SharedPod": "rlsweep.cluster.workloads.shared:SharedWorkload",
    "MultiPod": "rlsweep.cluster.workloads.multi_pod:MultiPodWorkload",
    "Job": "rlsweep.cluster.workloads.job:JobWorkload",
}


def workload_for(spec: SweepSpec) -> type[Workload]:
    return next(kind for kind in map(pkgutil.resolve_name, WORKLOADS.values()) if kind.handles(spec))

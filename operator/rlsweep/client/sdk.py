"""The ways to get a SweepHandle: run a Sweep here, submit it to a cluster, or attach to one."""

import warnings
from collections.abc import Callable
from pathlib import Path

from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.cluster import ClusterBackend, as_sweep
from rlsweep.client.backends.folder import FolderBackend, sweeps_in
from rlsweep.client.definition import load, manifest_of
from rlsweep.client.handle import SweepHandle
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import SWEEPS


def attach(
    name: str | Path,
    *,
    dir: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    reader_image: str | None = None,
    say: Callable[[str], None] = warnings.warn,
) -> SweepHandle:
    """Find an existing sweep: in `dir` if given, else on the cluster. `say` is called with each warning.

    `name` may also be the path of a run folder or an export, as in runs/NAME.
    """
    # No Sweep's name has a slash.
    if dir is None and (isinstance(name, Path) or "/" in name):
        name, dir = Path(name).resolve().name, Path(name).resolve().parent
    name = str(name)
    if dir is not None:
        return SweepHandle(FolderBackend(name, Path(dir)), say)
    return SweepHandle(ClusterBackend(name, KubeApi(namespace, context, kubeconfig), reader_image, say), say)


def sweeps(
    *,
    dir: str | Path | None = None,
    namespace: str | None = None,
    all_namespaces: bool = False,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    say: Callable[[str], None] = warnings.warn,
) -> list[Sweep]:
    """List the sweeps in `dir` if given, else on the cluster. `say` is called with each warning."""
    if dir is not None:
        return sweeps_in(Path(dir))
    kube, found = KubeApi(namespace, context, kubeconfig), []
    for body in kube.items(kube.path(SWEEPS, everywhere=all_namespaces))[0]:
        try:
            found.append(as_sweep(body))
        except BadInput as error:
            say(str(error))
    return found


def submit(
    sweep: Sweep | str | Path,
    *,
    code: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    reader_image: str | None = None,
    say: Callable[[str], None] = warnings.warn,
    progress: Callable[[str, int, int], None] = lambda what, done, total: None,
    first_from: SweepHandle | str | None = None,
) -> SweepHandle:
    """Create the Sweep on the cluster, or update the existing one of that name.

    `sweep` is a Sweep or the path of its file. `code` is a folder of your code to upload with it. During a
    large upload, `progress` is called with "packing", "uploading" or "unchanged", the bytes done and the
    bytes in all. `first_from` is an earlier sweep, or its name on the cluster, whose leaders are tried first.
    """
    from rlsweep.client.artifacts.packing import CodeFolder
    from rlsweep.client.submit import Sending, submit_sweep
    from rlsweep.planning.search_checks import check_search

    sweep = validated_sweep(sweep)
    check_search(sweep)
    sending = None if code is None else Sending(CodeFolder(Path(code)), say, progress, reader_image)
    kube = KubeApi(namespace_for(sweep.metadata.namespace, namespace), context, kubeconfig)
    if first_from is not None:
        sweep = _after(
            SweepHandle(ClusterBackend(first_from, kube)) if isinstance(first_from, str) else first_from,
            sweep,
            say,
        )
    submit_sweep(kube, sweep, sending)
    return SweepHandle(ClusterBackend(sweep.metadata.name, kube, reader_image, say), say)


def namespace_for(written: str | None, asked: str | None) -> str | None:
    if written and asked and written != asked:
        raise BadInput(f"metadata.namespace is {written}, but {asked} was requested; remove one of them")
    return written or asked


def run(
    sweep: Sweep | str | Path,
    *,
    dir: str | Path = "runs",
    code: str | Path | None = None,
    observe: Callable[[Sweep, list[Trial]], None] = lambda sweep, trials: None,
    say: Callable[[str], None] = warnings.warn,
    require_gpu: bool = False,
    first_from: SweepHandle | str | None = None,
) -> SweepHandle:
    """Run a Sweep, or a Sweep's file, on this machine, in DIR/NAME/. Running it again resumes it.

    Trials start in the folder `code`, which defaults to the file's folder, or else to the working directory.
    `observe` is called with the Sweep and the Trials that have just changed. Ctrl-C lets the trials save a
    checkpoint, and then raises KeyboardInterrupt. With `require_gpu`, a trial that asks for a GPU and cannot
    use one fails instead of training on the CPU. `first_from` is an earlier sweep, or its name in `dir`,
    whose leaders are tried first.
    """
    from rlsweep.client.local_run import run_here

    code = code or (Path(sweep).parent if isinstance(sweep, str | Path) else ".")
    sweep = validated_sweep(sweep)
    if first_from is not None:
        sweep = _after(attach(first_from, dir=dir) if isinstance(first_from, str) else first_from, sweep, say)
    return SweepHandle(run_here(sweep, Path(dir), Path(code), observe, say, require_gpu), say)


def _after(earlier: SweepHandle, sweep: Sweep, say: Callable[[str], None]) -> Sweep:
    from rlsweep.client.first_from import with_leaders_first

    return with_leaders_first(sweep, earlier.snapshot(), say)


def validated_sweep(given: Sweep | str | Path) -> Sweep:
    if isinstance(given, str | Path):
        return load(given)
    if not isinstance(given, Sweep):
        raise BadInput(f"a {type(given).__name__} is not a Sweep; give a file, or use rlsweep.define")
    # Parse it again, because an edit in place bypasses validation and leaves derived values stale.
    return parse_sweep(manifest_of(given))

"""The ways to get a SweepHandle: run a Sweep here, submit it to a cluster, or attach to one."""

import contextlib
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rlsweep.api.loading import BadInput, parse_sweep
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial
from rlsweep.client.backends.cluster import ClusterBackend, as_sweep
from rlsweep.client.backends.folder import FolderBackend, sweeps_in
from rlsweep.client.definition import load, manifest_of
from rlsweep.client.handle import SweepHandle
from rlsweep.client.kube_api import KubeApi
from rlsweep.cluster.kube.resources import SWEEPS
from rlsweep.local.run_folder import RunFolder

if TYPE_CHECKING:
    from rlsweep.local.runner import Runner


def attach(
    name: str,
    *,
    dir: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    reader_image: str | None = None,
    say: Callable[[str], None] = warnings.warn,
) -> SweepHandle:
    """The sweep of that name: in `dir` if it is given, else on the cluster. `say` gets the warnings."""
    if dir is not None:
        return SweepHandle(FolderBackend(name, Path(dir)), say)
    return SweepHandle(ClusterBackend(name, KubeApi(namespace, context, kubeconfig), reader_image), say)


def sweeps(
    *,
    dir: str | Path | None = None,
    namespace: str | None = None,
    all_namespaces: bool = False,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
    say: Callable[[str], None] = warnings.warn,
) -> list[Sweep]:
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
) -> SweepHandle:
    """Create the Sweep, or that of a file, on the cluster, or edit the one of that name.

    `code` is a folder to send along.
    """
    from rlsweep.client.artifacts.upload import pack
    from rlsweep.client.submit import submit_sweep

    sweep = _defined(sweep)
    packed = None if code is None else pack(Path(code))
    kube = KubeApi(namespace_for(sweep.metadata.namespace, namespace), context, kubeconfig)
    submit_sweep(kube, sweep, packed)
    return SweepHandle(ClusterBackend(sweep.metadata.name, kube))


def namespace_for(written: str | None, asked: str | None) -> str | None:
    if written and asked and written != asked:
        raise BadInput(f"metadata.namespace is {written}, but {asked} was asked for; drop one of them")
    return written or asked


def run(
    sweep: Sweep | str | Path,
    *,
    dir: str | Path = "runs",
    code: str | Path | None = None,
    observe: Callable[[Sweep, list[Trial]], None] = lambda sweep, trials: None,
    say: Callable[[str], None] = warnings.warn,
) -> SweepHandle:
    """Run the Sweep, or that of a file, on this machine, in DIR/NAME/. Running it again resumes.

    Trials start in the folder `code`: by default the file's, or else the working directory. `observe` gets
    the Sweep and the Trials that have just changed. Ctrl-C lets the trials save, and then
    raises KeyboardInterrupt.
    """
    from rlsweep.local.runner import Runner, check_runnable

    code = code or (Path(sweep).parent if isinstance(sweep, str | Path) else ".")
    sweep = _defined(sweep)
    folder = RunFolder(Path(dir), sweep.metadata.name)
    check_runnable(sweep, folder)
    runner = Runner(sweep, folder, Path(code).resolve(), observe, say)
    try:
        with _interruptible(runner):
            result = runner.run()
    except OSError as error:
        raise BadInput(f"{folder.path}: {error}; mend that, then run again to go on") from None
    if runner.interrupts and not result.status.ending:
        raise KeyboardInterrupt
    return attach(sweep.metadata.name, dir=dir, say=say)


def _defined(given: Sweep | str | Path) -> Sweep:
    if isinstance(given, str | Path):
        return load(given)
    if not isinstance(given, Sweep):
        raise BadInput(f"a {type(given).__name__} is no Sweep; give a file, or make one with rlsweep.define")
    # It may have been edited in place, so nothing that was checked or worked out from it still holds.
    return parse_sweep(manifest_of(given))


@contextlib.contextmanager
def _interruptible(runner: "Runner") -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, a closed terminal is no reason to stop.
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {number: signal.signal(number, lambda *_: runner.interrupt()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

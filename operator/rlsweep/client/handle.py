"""SweepHandle, which reads and controls one sweep, on a cluster or in a run folder."""

import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep.api.base import Metadata
from rlsweep.api.loading import BadInput
from rlsweep.api.names import trial_name
from rlsweep.api.status import Best
from rlsweep.api.steering import Steering
from rlsweep.api.sweep import Sweep
from rlsweep.api.trial import Trial, TrialSpec
from rlsweep.client.backends.base import Backend, Snapshot
from rlsweep.client.backends.cluster import ClusterBackend
from rlsweep.client.backends.folder import FolderBackend
from rlsweep.local.detached import start_run
from rlsweep.local.run_folder import RunFolder
from rlsweep.runtime.trial_files import checkpoint_name

if TYPE_CHECKING:
    import pandas

    from rlsweep.client.evaluation import Evaluation


class SweepHandle:
    """A handle on one sweep. Each call reads the cluster or the folder again. Errors raise `BadInput`."""

    def __init__(self, source: Backend, say: Callable[[str], None] = warnings.warn) -> None:
        self._backend, self._say = source, say
        self.name = source.name

    def __repr__(self) -> str:
        return f"<SweepHandle {self.name}>"

    def snapshot(self) -> Snapshot:
        """The Sweep and its Trials, read together."""
        return self._backend.snapshot()

    def get(self) -> Sweep:
        """The Sweep, with its status."""
        return self._backend.sweep()

    def trials(self) -> list[Trial]:
        return self._backend.snapshot().trials

    def trial(self, name_or_index: str | int) -> Trial:
        return self._among(self.trials(), name_or_index)

    def watch(self) -> Iterator[Snapshot]:
        """Yield the Sweep and its Trials about once a second, until it finishes or nothing is running it."""
        for state in self._backend.snapshots():
            yield state
            if state.over:
                return

    def wait(self, timeout: float | None = None) -> Sweep:
        """Return the Sweep once it finishes or fails. Raises TimeoutError after `timeout` seconds."""
        start = time.monotonic()
        for state in self.watch():
            if state.ended:
                return state.sweep
            if timeout is not None and time.monotonic() - start > timeout:
                raise TimeoutError(f"{self.name} is still {state.sweep.status.phase} after {timeout:g} s")
        raise BadInput(f"{self.name}: {state.trouble}")

    def best(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        scope: str | None = None,
        window: int | None = None,
        ranking: str | None = None,
    ) -> Best | None:
        """The best result by the objective, a ranking or any reported metric. None if nothing is scored."""
        from rlsweep.client.best import best_by, metric_spec_for

        sweep = self.get()
        metric_spec = metric_spec_for(sweep, ranking, metric=metric, mode=mode, scope=scope, window=window)
        if best := best_by(self._backend, sweep, metric_spec, self._say):
            best.parameters = sweep.spec.typed(best.parameters)
        return best

    def dataframe(self, *, grouped: bool = False) -> "pandas.DataFrame":
        """One row per trial, with its parameters in params/NAME and its last values in metrics/NAME.

        With `grouped`, one row per configuration, the best first, with its mean and interval over seeds.
        """
        from rlsweep.client.rows import data_frame, flat_rows, grouped_rows

        state = self._backend.snapshot()
        return data_frame(
            *(grouped_rows(state.sweep.spec, state.trials) if grouped else flat_rows(state.trials))
        )

    def history(
        self, metric: str | Sequence[str] = (), *, trial: str | int | None = None
    ) -> "pandas.DataFrame":
        """Every report, with one row for each trial, step and metric. By default, all metrics and trials."""
        from rlsweep.client.rows import data_frame

        return data_frame(*self.history_rows(metric, trial=trial))

    def history_rows(
        self, metric: str | Sequence[str] = (), *, trial: str | int | None = None
    ) -> tuple[list[str], Iterator[dict[str, Any]]]:
        """The columns of `history`, and its rows one at a time. This needs neither pandas nor much memory."""
        from rlsweep.client.history import columns_of, history_rows

        state, metrics = self._backend.snapshot(), [metric] if isinstance(metric, str) else metric
        spec, trials = state.sweep.spec, state.trials if trial is None else [self._among(state.trials, trial)]
        return columns_of(spec), history_rows(self._backend, spec, trials, metrics, self._say)

    def logs(
        self, trial: str | int | None = None, *, follow: bool = False, tail: int | None = None
    ) -> Iterator[tuple[str, str]]:
        """Yield (trial name, line) pairs from the output of one trial, or of all trials."""
        from rlsweep.client import logs

        name = None if trial is None else self.trial(trial).name
        if follow:
            return logs.follow(self._backend, name, tail, self._say)
        return logs.read(self._backend, name, tail)

    def pull(
        self,
        out: str | Path | None = None,
        *,
        trial: str | int | Best | None = None,
        step: int | None = None,
        path: str | None = None,
    ) -> Path:
        """Download a checkpoint into the new folder `out`, and return that folder.

        `trial` is a name, an index or a result of `best`, and defaults to the best trial. `step` selects
        another of the bundled trainer's checkpoints. `path` selects anything else in the trial's folder, such
        as "export".
        """
        from rlsweep.client.artifacts.pull import pull

        chosen, inner = self._locate(trial, step, path)
        default = "-".join(filter(None, [chosen.name, Path(inner).name]))
        return pull(self._backend.files, chosen, inner, Path(out or default))

    def pull_tensorboard(self, out: str | Path | None = None, *, trial: str | int | None = None) -> Path:
        """Download the TensorBoard files of all trials, or of one, into the new folder `out`."""
        from rlsweep.client.artifacts.pull import pull_tensorboard

        chosen, target = None if trial is None else self.trial(trial), Path(out or f"{self.name}-tensorboard")
        return pull_tensorboard(self._backend.files, self.get(), chosen, target)

    def export(self, out: str | Path, *, files: str = "all") -> Path:
        """Save the sweep as the run folder `out`/NAME, and return that. `files` is all, best or none."""
        from rlsweep.client.export import export

        return export(self._backend, Path(out), files, self._say)

    def evaluate(
        self,
        episodes: int = 10,
        *,
        trial: str | int | Best | None = None,
        step: int | None = None,
        seed: int = 0,
        explore: bool = False,
        code: str | Path | None = None,
    ) -> "Evaluation":
        """Play episodes with a checkpoint on this machine.

        `code` is the folder with your modules. It defaults to the code that was submitted with the sweep, or
        else to the working directory.
        """
        from rlsweep.client.evaluation import play, require_rllib

        if self.get().spec.trainer.rllib is None:
            raise BadInput(
                f"{self.name} does not use trainer.rllib; pull its checkpoint and load it with your own code"
            )
        require_rllib()
        stored = contextlib.nullcontext(Path(code)) if code else self._backend.code()
        with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch, stored as folder:
            checkpoint = self.pull(Path(scratch, "checkpoint"), trial=trial, step=step)
            return play(checkpoint, folder or Path.cwd(), episodes, seed, explore)

    def report(self, out: str | Path) -> Path:
        """Write the report to `out`, as a single HTML page that works offline."""
        from rlsweep.web.page import report_page

        state = self._backend.snapshot()
        page = report_page(state.sweep, state.trials, state.time, state.abandoned)
        try:
            Path(out).parent.mkdir(parents=True, exist_ok=True)
            Path(out).write_text(page, encoding="utf-8")
        except OSError as error:
            raise BadInput(f"cannot write {out}: {error.strerror}; name another file") from None
        return Path(out)

    def stop(self, *trials: str | int) -> list[str]:
        """End these trials as Pruned, with the reason Stopped. Returns their names."""
        from rlsweep.client.steering import to_stop

        state = self._backend.snapshot()
        chosen = [self._among(state.trials, trial) for trial in trials]
        self._backend.steer(to_stop(state.sweep, chosen))
        return [trial.name for trial in chosen]

    def retry(self, *trials: str | int) -> list[str]:
        """Run these failed or stopped trials again, from their checkpoints. Returns their names."""
        from rlsweep.client.steering import to_retry

        state = self._backend.snapshot()
        chosen = [self._among(state.trials, trial) for trial in trials]
        self._backend.steer(to_retry(state.sweep, chosen, self._say))
        self._say_if_idle()
        return [trial.name for trial in chosen]

    def continue_(
        self,
        name: str,
        changes: str | Sequence[str] = (),
        *,
        trial: str | int | None = None,
        all_seeds: bool = False,
        code: str | Path | None = None,
        observe: Callable[[Sweep, list[Trial]], None] = lambda sweep, trials: None,
    ) -> "SweepHandle":
        """Train the winner, or `trial`, on from its checkpoint, as the new sweep `name`.

        Each change is PATH=VALUE, as for --set. On a cluster, this returns once the Sweep is created. Beside
        a run folder, it runs the sweep to its end, and calls `observe` as `rlsweep.run` does.
        """
        from rlsweep.client import launching
        from rlsweep.client.continuation import continuation

        backend, state = self._backend, self._backend.snapshot()
        chosen = None if trial is None else self._among(state.trials, trial)
        changes = [changes] if isinstance(changes, str) else changes
        planned = continuation(state, name, chosen, changes, all_seeds, self._say)
        folder = Path(code) if code else None
        if isinstance(backend, ClusterBackend):
            return SweepHandle(launching.submit_continuation(backend, planned, folder, self._say), self._say)
        assert isinstance(backend, FolderBackend)
        return SweepHandle(
            launching.run_continuation(backend, planned, folder, observe, self._say), self._say
        )

    def suspend(self) -> None:
        """Stop the running trials, which resume from their checkpoints. A local `rlsweep run` then exits."""
        self._backend.steer(Steering(suspend=True))

    def resume(self) -> None:
        """Go on with a suspended sweep. For a run folder, this starts `rlsweep run` in the background."""
        self._backend.steer(Steering(suspend=False))
        if folder := self._idle_folder():
            start_run(folder)
            self._say(f"the sweep now runs in the background, and prints to {folder.run_output}")

    def extend(self, trials: int) -> int:
        """Raise maxTrials by `trials`, even if the sweep has finished. Returns the new maxTrials."""
        from rlsweep.client.steering import limit_in_the_way, to_extend

        sweep = self.get()
        self._backend.steer(steering := to_extend(sweep, trials))
        if limit := limit_in_the_way(sweep):
            self._say(limit)
        self._say_if_idle()
        return steering.max_trials or 0

    def delete(self, *, files: bool = False) -> str | None:
        """Delete the Sweep with its Trials, logs and packed code. Returns where its files remain.

        Its scores and parameters are lost, so `export` it first. With `files`, its own folder is deleted too.
        """
        return self._backend.delete(files)

    def _among(self, trials: list[Trial], name_or_index: str | int) -> Trial:
        # `kubectl get -o name` prints trial.rlsweep.dev/NAME.
        wanted = str(name_or_index).removeprefix("trial.rlsweep.dev/")
        for trial in trials:
            if wanted in (trial.name, str(trial.spec.index)):
                return trial
        if named := [trial for trial in trials if trial.spec.display_name == wanted]:
            return named[0]
        sweep = self.get()
        made = (trial_name(sweep, index) for index in range(sweep.status.next_index))
        if name := next((each for each in made if wanted in (each, each.rpartition("-")[2])), None):
            raise BadInput(f"the Trial {name} has been deleted; restore it from a backup")
        cure = f"give a name, or an index up to {trials[-1].spec.index}" if trials else "it has none yet"
        raise BadInput(f"{self.name} has no trial {wanted}; {cure}")

    def _idle_folder(self) -> RunFolder | None:
        """The run folder, if its sweep has work left and nothing runs it."""
        backend = self._backend
        return backend.folder if isinstance(backend, FolderBackend) and backend.snapshot().abandoned else None

    def _say_if_idle(self) -> None:
        if folder := self._idle_folder():
            self._say(f"nothing is running the sweep; resume it, or go on with: rlsweep run {folder.path}")

    def _locate(
        self, trial: str | int | Best | None, step: int | None, path: str | None
    ) -> tuple[Trial, str]:
        """The Trial, and the path in its folder."""
        from rlsweep.client.artifacts.pull import sweep_folder

        if step is not None and path is not None:
            raise BadInput("a step and a path both select what to download; give only one of them")
        if trial is None and (trial := self.best()) is None:
            raise BadInput(f"{self.name} has no best trial yet; wait for one, or name one with --trial")
        trials = self.trials()
        if isinstance(trial, Best) and all(each.name != trial.trial for each in trials):
            # Its Trial has been deleted, but not its files.
            folder = self.get().status.folder
            spec = TrialSpec(index=-1, parameters={}, seed=0, folder=folder and f"{folder}/{trial.trial}")
            trials.append(Trial(metadata=Metadata(name=trial.trial), spec=spec))
        chosen = self._among(trials, trial.trial if isinstance(trial, Best) else trial)
        sweep_folder(chosen)
        if step is not None:
            if not self.get().spec.trainer.bundled:
                raise BadInput("a command chooses its own checkpoint names; give the name with --path")
            return chosen, checkpoint_name(step)
        if path is not None:
            return chosen, path
        uri = trial.checkpoint if isinstance(trial, Best) else chosen.status.checkpoint
        if uri is None and chosen.status.checkpoint:
            cure = f"--trial {chosen.spec.index} gives its latest checkpoint"
            raise BadInput(f"{chosen.name} has no checkpoint from the step where it got that score; {cure}")
        if uri is None:
            raise BadInput(f"{chosen.name} has reported no checkpoint; --path . downloads all its files")
        return chosen, uri.removeprefix(f"{chosen.spec.folder}/")


def backend_of(sweep: SweepHandle) -> Backend:
    """For the parts of the SDK that work on several sweeps."""
    return sweep._backend

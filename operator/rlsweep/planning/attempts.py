"""The lifecycle of an attempt: how its start and its exit change its trial."""

import hashlib
import math
import signal
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rlsweep.api import limits, reasons
from rlsweep.api.base import Cause
from rlsweep.api.scoring import OBJECTIVE
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import (
    Allowance,
    Attempt,
    Checkpoint,
    PastAttempt,
    Progress,
    Trial,
    TrialStatus,
    Verdict,
)
from rlsweep.api.values import to_json
from rlsweep.metrics.log_clues import Clues, error_line, shortened
from rlsweep.metrics.progress import rewind
from rlsweep.metrics.reader import OutputReader
from rlsweep.metrics.reports import Summary
from rlsweep.metrics.trial_warnings import check_metrics, how_to_report, never_reported, warn
from rlsweep.planning import code_versions, gpu_time, pbt
from rlsweep.planning.pruners.rungs import drop_discarded_rungs, record_rung

# Trying again would only repeat these.
_FINAL_REASONS = (reasons.INVALID_CONFIG, reasons.TIMED_OUT)
RAN_TO_ITS_END = (reasons.NO_METRIC, reasons.DIVERGED)
_PRUNED_FOR_GOOD = (reasons.FELL_BEHIND, reasons.OUTPERFORMED)
# How long a trial that has met a stop criterion may take to finish its step, save and export.
WIND_DOWN = timedelta(minutes=10)
# How long a command that has met one may take to exit by itself. A kubelet needs over a second to tell.
EXIT_GRACE = timedelta(seconds=3)
_LONGEST_BACKOFF = 60
# How the C library, and so nearly every language, words ENOSPC and EDQUOT.
_DISK_FULL_ERRORS = ("No space left on device", "Disk quota exceeded")


@dataclass(frozen=True)
class Exit:
    """How an attempt ended, as seen from outside."""

    time: datetime
    code: int | None = None
    # Set if something other than the trial ended it.
    interruption: Cause | None = None
    # A fault of the trial's own that its exit code does not name, such as running out of memory.
    failure: Cause | None = None
    summary: Summary | None = None
    log_tail: list[str] = field(default_factory=list)
    clues: Clues = field(default_factory=Clues)
    # Its node had been dead since `time`, although that was not known at once.
    in_outage: bool = False
    # Its share of a pod's time, if it shared one.
    pod_seconds: float | None = None


def template_hash(spec: SweepSpec) -> str:
    parts = [spec.trainer.to_dict(), spec.resources.to_dict(), spec.pod_template]
    parts += [spec.checkpoints.to_dict()] if spec.checkpoints.files else []
    if pods := spec.trials_per_pod or spec.pods_per_trial:
        parts.append({"pods": pods})
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:10]


def begin(trial: Trial, spec: SweepSpec, now: datetime) -> None:
    status = trial.status
    status.attempts += 1
    status.attempt = Attempt(number=status.attempts, template=template_hash(spec), creation_time=now)
    status.attempt.goal = spec.scoring_of(trial.spec).goal if spec.trainer.bundled else None
    status.attempt.provenance = code_versions.intended(spec)
    status.not_before = None
    rewind(status, spec.scoring)
    drop_discarded_rungs(status)
    if status.resume is None and (step := _inherited_step(trial, spec)) is not None:
        status.step = status.progress.step = step
        # That step is whole, so the first KeyValue pair begins the next.
        status.progress.step_metrics = spec.scoring.metrics
    status.attempt.resume_step = None if spec.trainer.bundled else status.progress.step
    status.checkpoint = trial.uri(status.progress.checkpoint)


def _inherited_step(trial: Trial, spec: SweepSpec) -> int | None:
    if trial.spec.parent:
        return trial.spec.parent.checkpoint.step
    # The bundled trainer goes by the checkpoint itself.
    return trial.spec.start.step if trial.spec.start and not spec.trainer.bundled else None


def started(status: TrialStatus, time: datetime) -> None:
    assert status.attempt
    status.attempt.start_time, status.attempt.waiting = time, None
    if status.start_time:
        resumed = status.resume.step if status.resume else None
        status.resume_steps = [*(status.resume_steps or ()), resumed or 0][-limits.LOGGED_ATTEMPTS :]
    code_versions.record_start(status, status.attempt.provenance)
    status.attempt.provenance = None
    status.start_time = status.start_time or time
    status.phase, status.reason, status.message = "Running", None, None


def output_reader(spec: SweepSpec) -> OutputReader:
    """A reader for one attempt's output that also records rungs for pruning, and pauses for PBT."""
    return OutputReader(spec, _after_report)


def _after_report(spec: SweepSpec, trial: Trial, undecided: bool) -> None:
    if undecided and spec.pruning and not trial.spec.confirmation:
        if trial.status.rungs and trial.status.rungs[-1].step > (trial.status.step or 0):
            # The program has started over.
            drop_discarded_rungs(trial.status)
        record_rung(trial.status, spec.pruning)
    if spec.search.pbt and trial.status.verdict is None:
        trial.status.verdict = pbt.pause_verdict(trial, spec.search.pbt)


def wait_for(status: TrialStatus, cause: Cause | None) -> bool:
    """Record why the attempt is waiting. Returns whether that changed."""
    assert status.attempt
    if cause:
        cause = Cause(reason=cause.reason, message=cause.message[: limits.MESSAGE_LENGTH])
    if status.attempt.waiting == cause:
        return False
    status.attempt.waiting = cause
    status.reason, status.message = (cause.reason, cause.message) if cause else (None, None)
    return True


def should_stop(status: TrialStatus, spec: SweepSpec, now: datetime) -> bool:
    """Whether the attempt is to be sent SIGTERM."""
    assert status.attempt
    verdict = status.verdict
    if verdict and (_stops_by_itself(verdict, spec, status.attempt) or step_unfinished(status, spec)):
        return verdict.time is not None and now >= verdict.time + WIND_DOWN
    return verdict is not None or status.attempt.withdrawn is not None


def reports_lost(status: TrialStatus, why: str) -> None:
    if all(warning.reason != reasons.REPORTS_LOST for warning in status.warnings):
        # Make room for it, because no other warning says that the score may be wrong.
        del status.warnings[limits.WARNINGS - 1 :]
    warn(status, reasons.REPORTS_LOST, f"some reports may be missing from the score: {why}")


def close(trial: Trial, spec: SweepSpec, ending: Exit) -> None:
    """End the open attempt, and with it the trial unless it is to be retried or resumed."""
    status, attempt = trial.status, trial.status.attempt
    assert attempt
    status.attempt, status.exit_code = None, ending.code
    code_versions.record_end(status)
    if attempt.start_time:
        seconds = max(0, (ending.time - attempt.start_time).total_seconds())
        share = seconds / (spec.trials_per_pod or 1) if ending.pod_seconds is None else ending.pod_seconds
        status.gpu_seconds = gpu_time.finished_seconds(spec, trial) + share * (attempt.gpus or 0)
        status.running_seconds += seconds
        if spec.trials_per_pod:
            status.pod_seconds = (status.pod_seconds or 0) + share
    # If the trainer says that it finished, a stop signal from us came too late to matter.
    finished = ending.summary is not None and ending.code == 0
    interruption = None if finished or not ending.interruption else attempt.withdrawn or ending.interruption
    if ending.summary:
        _apply_summary(trial, ending.summary, finished)
    verdict = status.verdict
    if verdict and _stops_by_itself(verdict, spec, attempt) and ending.code != 0:
        saved = status.progress.checkpoint and status.progress.checkpoint.step == status.step
        unsaved = spec.checkpoints.at_end and trial.spec.folder and not saved
        # The final checkpoint and export are part of the trial, so it has not succeeded without them.
        if attempt.failure or spec.trainer.export or unsaved:
            verdict = status.verdict = None

    in_time = status.running_seconds < (spec.trial_timeout_seconds or math.inf)
    if verdict and verdict.reason == reasons.TIMED_OUT and ending.in_outage and in_time:
        verdict = status.verdict = None
    if verdict and verdict.phase == "Pending" and finished:
        # Its last step happened to end a round.
        verdict = status.verdict = None
    explained = verdict or finished or interruption or attempt.failure
    if not explained and pbt.paused_unseen(trial, spec, ending.summary):
        interruption = Cause(reason=reasons.REPORTS_LOST, message="its reports were lost, so it runs again")

    if verdict and verdict.phase == "Pending":
        status.alone = None
        pbt.pause(trial)
    elif verdict:
        _conclude_once_judged(trial, spec, verdict, ending.time)
    elif interruption:
        if ending.interruption and ending.interruption.reason == reasons.SHARED_POD_FAILED:
            status.alone = True
        _queue_again(status, interruption, ending.time, backoff=attempt.withdrawn is None)
    elif ending.code == 0 and not ending.failure:
        verdict = Verdict(phase="Succeeded", reason=reasons.COMPLETED, message="it finished")
        _conclude_once_judged(
            trial, spec, pbt.idle_verdict(trial) or _untrained(trial, spec) or verdict, ending.time
        )
    else:
        cause = ending.failure or attempt.failure or exit_cause(ending)
        status.failures += 1
        status.reason, status.log_tail = cause.reason, ending.log_tail
        if cause.reason not in _FINAL_REASONS and status.failures <= spec.retries:
            _queue_again(status, cause, ending.time, backoff=True)
        else:
            verdict = Verdict(phase="Failed", reason=cause.reason, message=cause.message)
            _conclude_once_judged(trial, spec, verdict, ending.time)
    if status.phase == "Failed":
        status.log_tail = ending.log_tail
    if status.reason == reasons.NO_METRIC and not spec.trainer.bundled:
        cure = how_to_report(spec, ending.clues, bool(status.metrics))
        status.message = f"{status.message} {cure}".strip()[: limits.MESSAGE_LENGTH]
    _record_past(status, attempt, ending.time)


def _record_past(status: TrialStatus, attempt: Attempt, time: datetime) -> None:
    cause = status.verdict or status
    past = PastAttempt(
        number=attempt.number,
        start_time=attempt.start_time,
        end_time=time,
        node=attempt.node,
        reason=cause.reason,
    )
    if cause.message and cause.phase != "Succeeded":
        past.message = shortened(cause.message, limits.PAST_MESSAGE_LENGTH)
    status.past_attempts = [*(status.past_attempts or ()), past][-limits.PAST_ATTEMPTS :]


def _untrained(trial: Trial, spec: SweepSpec) -> Verdict | None:
    """For a program that exited cleanly, as the checkpoint that it started from was of its last step."""
    status = trial.status
    if trial.spec.start is None or spec.objective is None or status.scores or status.metrics:
        return None
    message = "it reported nothing after the checkpoint that it started from"
    return Verdict(phase="Failed", reason=reasons.NOTHING_LEFT, message=message)


def _conclude_once_judged(trial: Trial, spec: SweepSpec, verdict: Verdict, time: datetime) -> None:
    """If rungs are still unjudged, the planner concludes the trial, so pruning never depends on timing."""
    if trial.status.unjudged:
        trial.status.verdict = verdict.model_copy(update={"time": None})
    else:
        conclude(trial, spec, verdict, time)


def conclude(trial: Trial, spec: SweepSpec, verdict: Verdict, time: datetime) -> None:
    status = trial.status
    if verdict.phase == "Succeeded":
        verdict = _unusable_score(status, spec) or verdict
    status.phase, status.reason = verdict.phase, verdict.reason
    status.message = verdict.message[: limits.MESSAGE_LENGTH]
    status.completion_time, status.verdict, status.not_before = time, None, None
    if verdict.phase == "Failed":
        status.failed_under = Allowance(
            retries=spec.retries, trial_timeout_seconds=spec.trial_timeout_seconds
        )
    if verdict.phase == "Succeeded":
        if not spec.trainer.bundled:
            check_metrics(spec, status)
        if spec.checkpoints.files and trial.spec.folder and not status.progress.checkpoint:
            cure = "" if spec.trainer.working_dir == "Trial" else ", or set trainer.workingDir: Trial"
            message = f"by its last step, a trial's folder held nothing that matches {spec.checkpoints.files}"
            warn(status, reasons.NO_CHECKPOINT_FILES, f"{message}; check checkpoints.files{cure}")
        if spec.search.pbt and not (status.pause or trial.spec.parent) and trial.spec.folder:
            _check_checkpoints(trial, spec.search.pbt.interval)
    if verdict.phase == "Succeeded" or verdict.reason in _PRUNED_FOR_GOOD:
        # It will never resume, and these are most of its size.
        status.progress, status.resume = Progress(), None


def may_retry(status: TrialStatus, spec: SweepSpec) -> bool:
    """Whether an edit gives a failed trial another chance. A trial that diverged is not retried."""
    if status.reason == reasons.DIVERGED:
        return False
    if status.reason == reasons.INSTALL_FAILED:
        return True
    allowed = status.failed_under or Allowance()
    if status.reason == reasons.TIMED_OUT and (seconds := allowed.trial_timeout_seconds):
        return spec.trial_timeout_seconds is None or spec.trial_timeout_seconds > seconds
    return spec.retries > allowed.retries


def reopen(status: TrialStatus, request: int | None = None) -> None:
    """`request` is its number in retryTrials, if that is what asks for it."""
    status.requested_retries = request or status.requested_retries
    if status.reason in RAN_TO_ITS_END:
        # It would report nothing more from its checkpoint.
        status.resume = None
    status.phase, status.completion_time, status.setbacks, status.spent_budget = "Pending", None, 0, None
    status.reason, status.message = reasons.REOPENED, "the Sweep was edited, so the trial runs again"


def _stops_by_itself(verdict: Verdict, spec: SweepSpec, attempt: Attempt) -> bool:
    """The bundled trainer applies `stop` itself, and the goal that it was launched with."""
    if not spec.trainer.bundled or verdict.phase != "Succeeded":
        return False
    return verdict.reason == reasons.STOP_CRITERION_MET or attempt.goal == spec.scoring.goal


def step_unfinished(status: TrialStatus, spec: SweepSpec) -> bool:
    """A script may print `epoch=3`, train, and only then print the score of that epoch."""
    if spec.trainer.reports == "JSON" or spec.objective is None or status.verdict is None:
        return False
    scored = spec.objective.metric in status.progress.step_metrics
    return status.verdict.reason == reasons.STOP_CRITERION_MET and not scored


def _queue_again(status: TrialStatus, cause: Cause, time: datetime, backoff: bool) -> None:
    status.phase, status.reason = "Pending", cause.reason
    status.message = cause.message[: limits.MESSAGE_LENGTH]
    if backoff:
        if status.setbacks:
            status.not_before = time + timedelta(seconds=min(2 ** (status.setbacks - 1), _LONGEST_BACKOFF))
        status.setbacks += 1


def _unusable_score(status: TrialStatus, spec: SweepSpec) -> Verdict | None:
    if spec.objective is None or status.value is not None:
        return None
    metric = spec.objective.metric
    if OBJECTIVE in status.scores:
        return Verdict(phase="Failed", reason=reasons.DIVERGED, message=f"{metric} ended as NaN or infinite")
    others = {spec.scoring.metric_specs[key].metric for key in status.scores}
    message = never_reported(metric, {*status.metrics, *others})
    return Verdict(phase="Failed", reason=reasons.NO_METRIC, message=message)


def _check_checkpoints(trial: Trial, interval: int) -> None:
    if (trial.status.step or 0) >= 2 * interval:
        message = "a trial was left out of PBT because it reported no checkpoints; report one at each "
        warn(trial.status, reasons.NOT_IN_POPULATION, f"{message}multiple of search.pbt.interval")


def exit_cause(ending: Exit) -> Cause:
    code = ending.code or 0
    message = f"exited with code {code}"
    if code - 128 in set(signal.Signals):
        message += f" ({signal.Signals(code - 128).name})"
    last = ending.clues.error or error_line(ending.log_tail)
    full = any(sign in line for line in ending.log_tail for sign in _DISK_FULL_ERRORS)
    return Cause(
        reason=reasons.STORAGE_FULL if full else reasons.ERROR,
        message=f"{message}: {last}" if last else message,
    )


def _apply_summary(trial: Trial, summary: Summary, finished: bool) -> None:
    status = trial.status
    status.device = status.device or summary.device
    lost = [warning for warning in status.warnings if warning.reason == reasons.REPORTS_LOST]
    ours = status.verdict and status.verdict.reason != reasons.STOP_CRITERION_MET
    if finished and not ours and (lost or status.step != summary.step or _values_differ(status, summary)):
        status.step, status.scores, status.verdict = summary.step, summary.scores, summary.verdict
        status.metrics |= summary.metrics
        status.value = summary.scores[OBJECTIVE].value if OBJECTIVE in summary.scores else None
        status.progress.checkpoint = summary.checkpoint
        status.warnings = [warning for warning in status.warnings if warning not in lost]
    for rung in status.unjudged:
        if rung.snapshot and summary.kept is not None:
            then = rung.snapshot.progress
            then.checkpoint = _latest_kept(summary.kept, then.checkpoint)
            for best in filter(None, (tally.best for tally in then.tallies.values())):
                best.checkpoint = _latest_kept(summary.kept, best.checkpoint)
    for name, score in status.scores.items() if finished and not ours and summary.kept is not None else ():
        # A 0.1.0 trainer keeps only its latest checkpoint for a Last score.
        theirs = summary.scores.get(name)
        if theirs and theirs.value == score.value and theirs.step > score.step:
            status.scores[name] = theirs
    if summary.kept is not None and status.verdict:
        # The trainer does not know of our verdict, and may have deleted that step's checkpoint since.
        for score in status.scores.values():
            score.checkpoint = _latest_kept(summary.kept, score.checkpoint)
        status.progress.checkpoint = _latest_kept(summary.kept, status.progress.checkpoint)
    status.checkpoint = trial.uri(status.progress.checkpoint)


def _values_differ(status: TrialStatus, summary: Summary) -> bool:
    ours = {name: score.value for name, score in status.scores.items()}
    return any(ours.get(name) != score.value for name, score in summary.scores.items())


def _latest_kept(kept: list[Checkpoint], wanted: Checkpoint | None) -> Checkpoint | None:
    earlier = [checkpoint for checkpoint in kept if wanted and checkpoint.step <= wanted.step]
    return max(earlier, key=lambda checkpoint: checkpoint.step, default=None)

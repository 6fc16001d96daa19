"""Places a resumed command's steps, since a program may number them from 1 again."""

from rlsweep.api import reasons
from rlsweep.api.placeholders import is_told_to_resume
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import CurvePoint, Progress, TrialStatus
from rlsweep.metrics.progress import restore
from rlsweep.metrics.trial_warnings import warn

_BEHIND = "a resumed trial reported steps from before its checkpoint, and these did not count"
_CURE = "have the program go on from its checkpoint's step"


def is_unplaced(status: TrialStatus) -> bool:
    """Whether the attempt has resumed, and has yet to show how it numbers its steps."""
    return bool(status.attempt and status.attempt.resume_step and status.attempt.step_offset is None)


def place(
    spec: SweepSpec, status: TrialStatus, step: int | None, value: float | None, from_zero: bool, loaded: bool
) -> bool:
    """Decide that by a report of `step`, with this `value` of the objective. Returns whether it begins again.

    Step 0 decides nothing, since many programs report it each time that they start. `loaded` is true if
    the program is known to have read a checkpoint.
    """
    attempt = status.attempt
    assert attempt and attempt.resume_step
    curve = [point for point in status.curve if point.step > 0]
    resumed = loaded or is_told_to_resume(spec)
    if step == 0 or not _begins_again(spec, curve, attempt.resume_step, step, resumed):
        attempt.step_offset = None if step == 0 else 0
        if step is not None and step < attempt.resume_step:
            warn(status, reasons.STEPS_RENUMBERED, f"{_BEHIND}; {_CURE}")
        return False
    attempt.step_offset = 0
    if curve and (step, value) == (attempt.resume_step, curve[-1].value):
        # It only repeats the checkpoint's own report.
        return False
    _caught_up(status)
    # A program that reports its own checkpoints may have read RLSWEEP_CHECKPOINT without our knowing.
    if not (resumed or (not spec.checkpoints.files and _looks_trained(curve, value))):
        if not (curve and value == curve[0].value != curve[-1].value):
            message = "an interrupted trial seems to have started over, so its score did too; to resume it, "
            warn(status, reasons.STEPS_RENUMBERED, f"{message}set trainer.resumeArgs and {_CURE}")
        attempt.resume_step, status.resume, status.checkpoint = None, None, None
        restore(status, Progress(), spec.scoring)
    elif step is not None:
        attempt.step_offset = attempt.resume_step + from_zero
        message = "a resumed trial numbered its steps from the start again, so they were added to its "
        warn(
            status, reasons.STEPS_RENUMBERED, f"{message}checkpoint's step, and it may train longer; {_CURE}"
        )
    return True


def trial_step(status: TrialStatus, step: int | None) -> int | None:
    """The trial's step for one of the program's."""
    attempt = status.attempt
    if step is None or attempt is None or attempt.resume_step is None:
        return step
    step += attempt.step_offset or 0
    if step > attempt.resume_step == status.step:
        _caught_up(status)
    return step


def _caught_up(status: TrialStatus) -> None:
    status.warnings = [each for each in status.warnings if not each.message.startswith(_BEHIND)]


def _begins_again(
    spec: SweepSpec, curve: list[CurvePoint], last: int, step: int | None, resumed: bool
) -> bool:
    if step is None:
        # A script that was not written for rlsweep, and gets no resumeArgs, may know nothing of resuming.
        return bool(spec.checkpoints.files and curve) and not resumed
    # A logger's first step varies, such as with the length of the first episode.
    early = last // 2 if spec.trainer.captures_logger else 0
    return step <= min(max(curve[0].step if curve else 1, early), last)


def _looks_trained(curve: list[CurvePoint], value: float | None) -> bool:
    if not curve or value is None:
        return False
    first, last = curve[0].value, curve[-1].value
    return value != first if len(curve) == 1 else abs(value - last) < abs(value - first)

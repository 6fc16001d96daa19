"""Places a resumed command's steps, since a program may number them from 1 again."""

from rlsweep.api import reasons
from rlsweep.api.placeholders import is_told_to_resume
from rlsweep.api.sweep import SweepSpec
from rlsweep.api.trial import Progress, TrialStatus
from rlsweep.metrics.progress import restore
from rlsweep.metrics.trial_warnings import warn

_BEHIND = "a resumed trial reported steps from before its checkpoint, and these did not count"
_CURE = "have the program go on from its checkpoint's step"


def trial_step(spec: SweepSpec, status: TrialStatus, step: int | None, value: float | None) -> int | None:
    """The trial's step for a report of the program's `step`, in which the objective has this `value`."""
    attempt = status.attempt
    if attempt is None or attempt.resume_step is None:
        return step
    if attempt.step_offset is None:
        attempt.step_offset = 0
        if _begins_again(spec, status, attempt.resume_step, step):
            _place_beginning(spec, status, step, value)
        elif step is not None and step < attempt.resume_step:
            warn(status, reasons.STEPS_RENUMBERED, f"{_BEHIND}; {_CURE}")
    if step is None or attempt.resume_step is None:
        return step
    if status.warnings and step + attempt.step_offset > attempt.resume_step == status.step:
        # It has caught up, so nothing is missing from its score.
        status.warnings = [each for each in status.warnings if not each.message.startswith(_BEHIND)]
    return step + attempt.step_offset


def _begins_again(spec: SweepSpec, status: TrialStatus, resumed: int, step: int | None) -> bool:
    if step is None:
        # A script that was not written for rlsweep, and gets no resumeArgs, may know nothing of resuming.
        return bool(spec.checkpoints.files and status.curve) and not is_told_to_resume(spec)
    first = max(status.curve[0].step if status.curve else 0, 1)
    # A logger's first step varies, such as with the length of the first episode.
    early = resumed // 2 if spec.trainer.captures_logger else 0
    return resumed > 0 and step <= min(max(first, early), resumed)


def _place_beginning(spec: SweepSpec, status: TrialStatus, step: int | None, value: float | None) -> None:
    """It has either started over, or loaded its checkpoint and reset only its count."""
    attempt, curve = status.attempt, status.curve
    assert attempt and attempt.resume_step is not None
    if curve and (step, value) == (attempt.resume_step, curve[-1].value):
        # It only repeats the checkpoint's own report.
        return
    resumed = is_told_to_resume(spec)
    if not resumed and curve and value is not None:
        resumed = abs(value - curve[-1].value) < abs(value - curve[0].value) or (
            len(curve) == 1 and value != curve[0].value
        )
    if resumed and step is not None:
        attempt.step_offset = attempt.resume_step + (step == 0)
        message = "a resumed trial numbered its steps from the start again, so they were added to its "
        warn(
            status, reasons.STEPS_RENUMBERED, f"{message}checkpoint's step, and it may train longer; {_CURE}"
        )
    elif not resumed:
        if not (curve and value == curve[0].value != curve[-1].value):
            message = "an interrupted trial seems to have started over, so its score did too; to resume it, "
            warn(status, reasons.STEPS_RENUMBERED, f"{message}set trainer.resumeArgs and {_CURE}")
        attempt.resume_step, status.resume, status.checkpoint = None, None, None
        restore(status, Progress(), spec.scoring)

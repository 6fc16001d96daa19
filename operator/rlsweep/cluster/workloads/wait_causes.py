"""Finds out why an attempt has not started. Some causes appear only in Events."""

from datetime import datetime, timedelta

from rlsweep.api import reasons
from rlsweep.api.base import Cause
from rlsweep.cluster.kube.cache import View
from rlsweep.cluster.kube.resources import CLAIMS, EVENTS, JOB_COUNT, POD_COUNT, ApiError, Object
from rlsweep.cluster.operator_context import Context
from rlsweep.cluster.workloads.base import GRACE
from rlsweep.cluster.workloads.views import JobView, PodView

_SLOW = timedelta(seconds=6)
# Waiting pods of one sweep nearly always wait for the same thing.
_LOOK_UPS_PER_GRACE = 5
_ONE_NODE_SIGNS = (
    "Multi-Attach",
    "volume node affinity",
    "ReadWriteOncePod",
    "PersistentVolume's node affinity",
)


def refusal(message: str) -> Cause:
    """Why the API server will not create a Job or a pod."""
    if "quota" in message:
        if JOB_COUNT in message or POD_COUNT in message:
            message += (
                "; finished Jobs and their pods count too. The sweep deletes its own to make room, "
                "so delete other old Jobs or raise the quota"
            )
        elif "exceeded quota" in message:
            message += "; it starts when there is room, so wait, ask for less or raise the quota"
        return Cause(reason=reasons.QUOTA_EXCEEDED, message=message)
    if "PodSecurity" in message:
        return Cause(reason=reasons.POD_SECURITY_REFUSED, message=f"{message}; correct podTemplate")
    return Cause(reason=reasons.CREATE_REFUSED, message=f"{message}; check resources and podTemplate")


class WaitCauses:
    def __init__(self, context: Context, namespace: str) -> None:
        self._context, self._namespace = context, namespace
        self._events: dict[str, tuple[datetime, Object | None]] = {}
        # By uid: a version, and when we first and last saw it.
        self._versions: dict[str, tuple[int, datetime, datetime]] = {}
        self._modes: dict[str, list[str]] = {}

    async def find(self, job: JobView, pod: PodView | None, claim: str | None) -> Cause | None:
        if job.suspended:
            return held(job)
        if pod is None:
            event = await self._last_event(job)
            cause = refusal(event["message"]) if event and event["reason"] == "FailedCreate" else None
        elif pod.waiting:
            cause = pod.waiting
        else:
            event = await self._last_event(pod)
            relevant = event and (event["type"] == "Warning" or event["reason"] == reasons.PULLING)
            cause = Cause(reason=_reason_of(event), message=event["message"]) if event and relevant else None
        if cause is None and self._unchanged_for(pod or job) >= _SLOW:
            what = f"pod {pod.name} has not started yet" if pod else f"Job {job.name} has no pod yet"
            cause = Cause(reason=reasons.SLOW_START, message=f"{what}, and no Event says why")
        if cause and claim and any(sign in cause.message for sign in _ONE_NODE_SIGNS):
            modes = await self._access_modes(claim)
            if modes and "ReadWriteMany" not in modes:
                who = "a trial's pods" if job.size > 1 else "trials"
                instead = "use ReadWriteMany or, with rllib or trainable, storage.uri"
                cure = f"{who} cannot share the {modes[0]} claim {claim}; {instead}"
                return Cause(reason=reasons.CLAIM_NOT_SHARED, message=f"{cure}. {cause.message}")
        return cause

    def _unchanged_for(self, view: View) -> timedelta:
        now = self._context.now()
        self._versions = {uid: seen for uid, seen in self._versions.items() if now - seen[2] < 2 * GRACE}
        version, since, _ = self._versions.get(view.uid, (0, now, now))
        since = since if version == view.version else now
        self._versions[view.uid] = (view.version, since, now)
        return now - since

    async def _last_event(self, view: View) -> Object | None:
        now = self._context.now()
        self._events = {uid: seen for uid, seen in self._events.items() if now - seen[0] < 30 * GRACE}
        asked, event = self._events.get(view.uid, (None, None))
        recent = sum(now - at < GRACE for at, _ in self._events.values())
        allowed = 1 if self._context.many_sweeps else _LOOK_UPS_PER_GRACE
        # A refusal stays true until the pod exists, and then we no longer ask about the Job.
        settled = event is not None and event["reason"] == "FailedCreate"
        if (asked is None or now - asked >= GRACE) and not settled and recent < allowed:
            selector = f"involvedObject.uid={view.uid}"
            events = await self._context.kube.items(EVENTS, self._namespace, fieldSelector=selector)
            relevant = filter(_concerns_start, events)
            event = max(relevant, key=lambda e: int(e["metadata"]["resourceVersion"]), default=None)
            self._events[view.uid] = (now, event)
        return event

    async def _access_modes(self, claim: str) -> list[str]:
        if claim not in self._modes:
            try:
                body = await self._context.kube.get(CLAIMS, self._namespace, claim)
            except ApiError:
                return []
            self._modes[claim] = body["spec"].get("accessModes", [])
        return self._modes[claim]


def _reason_of(event: Object) -> str:
    """For an Event that the kubelet calls just Failed, the reason that the pod will soon show."""
    if event["reason"] != "Failed":
        return str(event["reason"])
    if any(sign in event["message"] for sign in (reasons.INVALID_IMAGE_NAME, "default image tag")):
        return reasons.INVALID_IMAGE_NAME
    pulling = any(sign in event["message"] for sign in ("pull image", "ImagePull"))
    return reasons.ERR_IMAGE_PULL if pulling else reasons.CREATE_CONTAINER_CONFIG_ERROR


def _concerns_start(event: Object) -> bool:
    """Whether it reports progress or a problem. The scheduler's message is read from the pod instead."""
    reason = event.get("reason", "")
    problem = reason.startswith(("Failed", "NetworkNotReady")) and reason != "FailedScheduling"
    return bool(reason and event.get("message")) and (event.get("type") == "Normal" or problem)


def held(job: JobView) -> Cause:
    holder = "Kueue has not admitted it" if job.queued_by_kueue else "something else has suspended it"
    return Cause(reason=reasons.QUEUED, message=f"Job {job.name} is queued: {holder}")

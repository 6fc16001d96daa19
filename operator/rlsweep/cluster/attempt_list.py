"""The list of attempts in a shared pod's annotation. runtime/standalone/pod_protocol.py describes it."""

from pydantic import ConfigDict, ValidationError

from rlsweep.api.base import GROUP, JsonObject, Model
from rlsweep.api.trial import Trial
from rlsweep.api.values import to_json

LIST_ANNOTATION = f"{GROUP}/attempts"
# When the list was last sent. Any change to a pod makes its kubelet write the list's file again.
SENT_ANNOTATION = f"{GROUP}/attempts-sent"
# On a shared pod and its Job: a hash of all that they were built from.
SHARED_LABEL = f"{GROUP}/shared-pod"
# All of a pod's annotations together may hold 256 KiB.
LAUNCH_BYTES = 220 * 1024


def tag_of(trial: Trial, number: int) -> str:
    """The end of the uid tells apart a Trial that was deleted and made again."""
    return f"{trial.spec.index}.{number}.{trial.metadata.uid[-4:]}"


def trial_of(tag: str) -> tuple[str, ...]:
    """What the tags of all of a trial's attempts have in common."""
    return tuple(tag.split(".")[::2])


def size_of(launch: JsonObject | None) -> int:
    return len(to_json(launch).encode()) if launch else 0


class Entry(Model):
    model_config = ConfigDict(frozen=True)

    tag: str
    stop: bool | None = None
    launch: JsonObject | None = None


class AttemptList(Model):
    model_config = ConfigDict(frozen=True)

    attempts: list[Entry] = []
    close: bool = False

    @classmethod
    def parse(cls, text: str | None) -> "AttemptList":
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError:
            # Somebody has edited it. The Trials say what it should hold.
            return cls()

    @property
    def by_tag(self) -> dict[str, Entry]:
        return {entry.tag: entry for entry in self.attempts}

    def awaits_answer(self, exited: set[str]) -> bool:
        """Whether the supervisor has yet to show that it has acted on it."""
        asked = {entry.tag for entry in self.attempts if entry.stop or entry.launch}
        return self.close or bool(asked - exited)

    def asks_more_than(self, earlier: "AttemptList") -> bool:
        """Whether the supervisor has to act on it. If not, it only drops what is done."""
        known = earlier.by_tag
        return self.close != earlier.close or any(
            (old := known.get(entry.tag)) is None
            or (entry.stop and not old.stop)
            or (entry.launch and not old.launch)
            for entry in self.attempts
        )

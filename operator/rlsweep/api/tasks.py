"""Tasks: the envs, or other settings, on all of which each configuration is trained."""

from pydantic import Field

from rlsweep.api.base import Input, JsonObject, Rule


class ScoreRange(Input):
    low: float = Field(description="The score that counts as 0, such as a random policy's return.")
    high: float = Field(description="The score that counts as 1, such as the return of a solved env.")

    rules = (
        Rule(
            "low",
            "low must be below high, even if the objective's mode is Min",
            "double(self.low) < double(self.high)",
            lambda r: r.low < r.high,
        ),
    )

    def scaled(self, score: float) -> float:
        return (score - self.low) / (self.high - self.low)


class Task(Input):
    name: str = Field(min_length=1, max_length=63, description="The task's name in Trials and in the status.")
    config: JsonObject = Field({}, description="Values to merge into the Sweep's config, such as env.")
    range: ScoreRange | None = Field(
        None, description="Scales the objective, so that tasks with different returns count equally."
    )

"""A run with all that was said about it."""

from dataclasses import dataclass

from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score


@dataclass(slots=True)
class RunDetail:
    run: Run
    passed: bool | None
    scores: list[Score]

    @property
    def outcome(self) -> str:
        return {True: "passed", False: "failed", None: "undecided"}[self.passed]

    @property
    def reasons(self) -> list[str]:
        """Why it did not pass."""
        if self.run.error:
            return [self.run.error]
        faults = (score for score in self.scores if score.passed is False or score.status != "measured")
        return [f"{score.metric}: {score.detail or score.reason or 'failed'}" for score in faults]

"""A run with all that was said about it."""

from dataclasses import dataclass
from typing import Literal

from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score

Outcome = Literal["passed", "failed", "undecided"]
OUTCOMES: dict[bool | None, Outcome] = {True: "passed", False: "failed", None: "undecided"}


@dataclass(slots=True)
class RunDetail:
    run: Run
    passed: bool | None
    scores: list[Score]

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.passed]

    @property
    def reasons(self) -> list[str]:
        return reasons_of(self.run.error, self.scores)


def reasons_of(error: str | None, scores: list[Score]) -> list[str]:
    """Why a run did not pass."""
    if error:
        return [error]
    faults = (score for score in scores if score.passed is False or score.status != "measured")
    return [f"{score.metric}: {score.detail or score.reason or 'failed'}" for score in faults]

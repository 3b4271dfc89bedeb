"""What the evaluation loop needs of a judge."""

from typing import Protocol

from everdict_dagster.records.canonical import Json
from everdict_dagster.records.runs import Run
from everdict_dagster.records.scores import Execution, JudgeRef, Reason
from everdict_dagster.records.specs import Requirement


class CannotJudgeError(Exception):
    """Raised by `shown`: the run gets a visible skip, and the judge is not called."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


class Judge(Protocol):
    ref: JudgeRef
    requires: list[Requirement]

    def prepare(self) -> None:
        """Raise SetupError if it cannot run at all, before any agent does."""

    def concurrency(self, asked: int) -> int:
        """How many runs it is worth giving it at once."""

    def shown(self, run: Run) -> Json:
        """All that its scores may depend on."""

    async def score(self, shown: Json) -> Execution:
        """What goes wrong in one run is recorded in its execution, not raised."""

    async def close(self) -> None: ...

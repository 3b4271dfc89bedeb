"""A judge that cannot be built."""

from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef


class UnavailableJudge(Judge):
    """Stands for a judge whose rubric, model or agent is not to be found, so that each run shows why."""

    def __init__(self, ref: JudgeRef, why: str) -> None:
        self.ref, self.requires = ref, []
        self.unavailable: str = why

    def shown(self, run: Run) -> None:
        raise CannotJudgeError("unsupported", self.unavailable)

    async def score(self, shown: None) -> Execution:
        return Execution.skip(self.ref, "unsupported", self.unavailable)

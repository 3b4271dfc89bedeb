"""`builtin` judges, which run in this process."""

import sys

from everdict_dagster.judges.checks import CHECKS, Finding
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.records.data.builtins import CONFIGS, Ceiling, Similarity
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef, Score
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec


class BuiltinJudge(Judge):
    def __init__(self, ref: JudgeRef, spec: BuiltinJudgeSpec) -> None:
        config = CONFIGS[spec.grader].model_validate(spec.config)
        self._check = CHECKS[spec.grader](config)
        self.ref, self.requires = ref, spec.requires
        if isinstance(config, Ceiling):
            direction = spec.direction or "lower_is_better"
            self.ref = ref.replace(gives_verdict=config.max is not None, unbounded=True, direction=direction)
        elif isinstance(config, Similarity):
            self.ref = ref.replace(gives_verdict=config.min is not None)

    @property
    def stretch(self) -> int:
        return sys.maxsize

    def concurrency(self, asked: int) -> int:
        return 1

    def shown(self, run: Run) -> Finding:
        """A check costs nothing, so its preview is its result."""
        return self._check(run)

    async def score(self, shown: Finding) -> Execution:
        value, passed, detail = shown
        return Execution([Score(self.ref.metric, float(value), passed, detail=detail)])

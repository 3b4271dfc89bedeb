"""`builtin` judges, which run in this process."""

from everdict_dagster.judges.checks import CHECKS, Finding
from everdict_dagster.records.builtins import CONFIGS, Ceiling
from everdict_dagster.records.canonical import digest
from everdict_dagster.records.runs import Run
from everdict_dagster.records.scores import Execution, JudgeRef, Score
from everdict_dagster.records.specs import BuiltinJudgeSpec


class BuiltinJudge:
    def __init__(self, spec: BuiltinJudgeSpec) -> None:
        config = CONFIGS[spec.grader].model_validate(spec.config)
        self._check = CHECKS[spec.grader](config)
        self.requires = spec.requires
        self.ref = JudgeRef(
            id=spec.id,
            version=spec.version,
            digest=digest(spec.to_json()),
            kind=spec.kind,
            gives_verdict=not isinstance(config, Ceiling) or config.max is not None,
            unbounded=isinstance(config, Ceiling),
            direction=spec.direction or ("lower_is_better" if isinstance(config, Ceiling) else "higher_is_better"),
        )

    def prepare(self) -> None:
        pass

    def concurrency(self, asked: int) -> int:
        return 1

    def shown(self, run: Run) -> Finding:
        """A check costs nothing, so its preview is its result."""
        return self._check(run)

    async def score(self, shown: Finding) -> Execution:
        value, passed, detail = shown
        return Execution([Score(self.ref.metric, float(value), passed, detail=detail)])

    async def close(self) -> None:
        pass

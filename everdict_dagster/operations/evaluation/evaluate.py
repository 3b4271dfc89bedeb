"""`everdict eval`: a harness over a suite's dataset, to its scorecard."""

from everdict_dagster.operations.build.harnesses import build_agent, default_harness
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.batch_rules import refuse_stopping_early
from everdict_dagster.operations.evaluation.complete import complete
from everdict_dagster.operations.evaluation.plan import make_plan
from everdict_dagster.operations.evaluation.run import begin_evaluation
from everdict_dagster.records.data.evaluations import Subset
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec


def evaluate(
    context: Context,
    suite: SuiteSpec,
    *,
    harness: str | None,
    name: str | None,
    subset: Subset | None,
    fresh: bool,
    baseline: str | None,
    stop_early: bool | None = None,
    promote: bool = False,
) -> Scorecard:
    agent = build_agent(context, harness or default_harness(context, suite, name))
    agent.start()
    plan = make_plan(
        context,
        suite,
        evaluations=[name],
        agent=agent,
        baseline=baseline,
        fresh=fresh,
        stop_early=stop_early,
        promote=promote,
    )
    refuse_stopping_early(plan)
    plan.prepare(plan.judges)
    return complete(plan, begin_evaluation(plan, name=name, subset=subset))

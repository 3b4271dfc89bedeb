"""An evaluation that has begun, to its scorecard."""

from dataclasses import replace

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.finish import finish
from everdict_dagster.operations.evaluation.intake import store_recorded
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.labels import Judged
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.scorecards import Scorecard


def complete(plan: Plan, evaluation: Evaluation) -> Scorecard:
    """All that it lacks, and then its scorecard."""
    score_recorded_outputs(plan, evaluation)
    if plan.agent:
        from everdict_dagster.operations.evaluation.extending import Extending

        evaluation = Extending(plan, evaluation).run()
        raise_refusals(plan.agent.refusers)
    else:
        fill(plan, [evaluation], plan.judges_of(evaluation))
    scorecard = finish(plan, evaluation)
    raise_refusals((judge.model for judge in plan.every_judge), scorecard)
    return scorecard


def score_recorded_outputs(plan: Plan, evaluation: Evaluation) -> None:
    """Over a judged set, the baseline is an evaluation of the outputs that people judged."""
    store, judged_set, name = plan.context.store, evaluation.judged_set, baselines.recorded_name(evaluation)
    if not (judged_set and name):
        return
    plan = replace(plan, agent=None, baseline=name, fresh=False, promote=False)
    recorded = store.find(evaluation.suite, name)
    if recorded is None or store.scorecard(evaluation.suite, name) is None:
        runs = [
            Recorded(name, _recorded_run(case, case.judged))
            for case in store.cases(judged_set.digest)
            if case.judged and case.judged.outputs[0].output is not None
        ]
        if not runs:
            return
        recorded = store_recorded(plan, name, runs)
    complete(plan, recorded)


def _recorded_run(case: Case, judged: Judged) -> Run:
    trace, output = opening(case), judged.outputs[0].output
    for number, call in enumerate(judged.calls):
        trace += [
            traces.tool_call(str(number), call.name, call.args),
            traces.tool_result(str(number), as_text(call.result), ok=call.ok),
        ]
    return Run(case, [*trace, traces.message("assistant", as_text(output))], output)

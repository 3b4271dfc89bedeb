"""`everdict eval`: a harness over a suite's dataset, to its scorecard."""

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.operations.build.harnesses import build_agent, default_harness
from everdict_dagster.operations.build.judges import Panel, build_panel, check_voters
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import check_priced, raise_refusals
from everdict_dagster.operations.evaluation.intake import store_recorded
from everdict_dagster.operations.evaluation.judge import grade_missing, judge_missing
from everdict_dagster.operations.evaluation.run import begin_evaluation, run_missing
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.scorecard import finish_scorecard
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation, Subset
from everdict_dagster.records.data.labels import Judged
from everdict_dagster.records.data.runs import Run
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
) -> Scorecard:
    if name is not None:
        check_name("an evaluation", name)
    agent = build_agent(context, harness or default_harness(context, suite, name))
    panel = build_panel(context, suite.judges)
    check_voters(suite, panel.refs)
    check_priced(suite, panel.models)
    baselines.check_exists(context, suite, baseline, name)
    panel.prepare()
    evaluation = begin_evaluation(context, suite, agent, name=name, subset=subset, also_register=panel.entries)
    run_missing(context, evaluation, agent, panel=panel.refs)
    return judge_and_score(context, evaluation, panel, fresh=fresh, baseline=baseline)


def judge_and_score(
    context: Context, evaluation: Evaluation, panel: Panel, *, fresh: bool, baseline: str | None
) -> Scorecard:
    grade_missing(context, evaluation, panel.refs)
    for judge in panel.judges:
        judge_missing(context, [evaluation], judge, panel=panel.refs, fresh=fresh)
    score_recorded_outputs(context, evaluation, panel)
    scorecard = finish_scorecard(context, evaluation, panel.refs, baseline)
    raise_refusals(panel.models, scorecard)
    return scorecard


def score_recorded_outputs(context: Context, evaluation: Evaluation, panel: Panel) -> None:
    """Over a judged set, the baseline is an evaluation of the outputs that people judged."""
    if not (evaluation.dataset and (name := baselines.recorded_name(evaluation))):
        return
    recorded = context.store.find(evaluation.suite, name)
    if recorded is None or context.store.scorecard(evaluation.suite, name) is None:
        runs = [
            Recorded(name, _recorded_run(case, case.judged))
            for case in context.store.cases(evaluation.dataset.digest)
            if case.judged and case.judged.outputs[0].output is not None
        ]
        if not runs:
            return
        recorded = store_recorded(context, context.suite(evaluation.suite), name, runs, panel)
    judge_and_score(context, recorded, panel, fresh=False, baseline=name)


def _recorded_run(case: Case, judged: Judged) -> Run:
    trace, output = opening(case), judged.outputs[0].output
    for number, call in enumerate(judged.calls):
        trace += [
            traces.tool_call(str(number), call.name, call.args),
            traces.tool_result(str(number), as_text(call.result), ok=call.ok),
        ]
    return Run(case, [*trace, traces.message("assistant", as_text(output))], output)

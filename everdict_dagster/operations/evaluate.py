"""`everdict eval`: a harness over a suite's dataset, to its scorecard."""

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.operations import baselines, grading, judging, running, scoring, spending
from everdict_dagster.operations.agents import build_agent, default_harness
from everdict_dagster.operations.intake import store_recorded
from everdict_dagster.operations.panels import Panel, build_panel, check_voters
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records import traces
from everdict_dagster.records.canonical import as_text
from everdict_dagster.records.cases import Case
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.evaluations import Evaluation, Subset
from everdict_dagster.records.judged import Judged
from everdict_dagster.records.names import check_name
from everdict_dagster.records.runs import Run
from everdict_dagster.records.scorecards import Scorecard


def evaluate(
    workspace: Workspace,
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
    agent = build_agent(workspace, harness or default_harness(workspace, suite, name))
    panel = build_panel(workspace, suite.judges)
    check_voters(suite, panel.refs)
    spending.check_priced(suite, panel.models)
    baselines.check_exists(workspace, suite, baseline, name)
    panel.prepare()
    evaluation = running.begin(workspace, suite, agent, name=name, subset=subset, also_register=panel.entries)
    running.run_missing(workspace, evaluation, agent, panel=panel.refs)
    return judge_and_score(workspace, evaluation, panel, fresh=fresh, baseline=baseline)


def judge_and_score(
    workspace: Workspace, evaluation: Evaluation, panel: Panel, *, fresh: bool, baseline: str | None
) -> Scorecard:
    grading.grade_missing(workspace, evaluation, panel.refs)
    for judge in panel.judges:
        judging.judge_missing(workspace, [evaluation], judge, panel=panel.refs, fresh=fresh)
    score_recorded_outputs(workspace, evaluation, panel)
    scorecard = scoring.finish(workspace, evaluation, panel.refs, baseline)
    spending.raise_refusals(panel.models, scorecard)
    return scorecard


def score_recorded_outputs(workspace: Workspace, evaluation: Evaluation, panel: Panel) -> None:
    """Over a judged set, the baseline is an evaluation of the outputs that people judged."""
    if not (evaluation.dataset and (name := baselines.recorded_name(evaluation))):
        return
    recorded = workspace.store.find(evaluation.suite, name)
    if recorded is None or workspace.store.scorecard(evaluation.suite, name) is None:
        runs = [
            Recorded(name, _recorded_run(case, case.judged))
            for case in workspace.store.cases(evaluation.dataset.digest)
            if case.judged and case.judged.outputs[0].output is not None
        ]
        if not runs:
            return
        recorded = store_recorded(workspace, workspace.suite(evaluation.suite), name, runs, panel)
    judge_and_score(workspace, recorded, panel, fresh=False, baseline=name)


def _recorded_run(case: Case, judged: Judged) -> Run:
    trace, output = opening(case), judged.outputs[0].output
    for number, call in enumerate(judged.calls):
        trace += [
            traces.tool_call(str(number), call.name, call.args),
            traces.tool_result(str(number), as_text(call.result), ok=call.ok),
        ]
    return Run(case, [*trace, traces.message("assistant", as_text(output))], output)

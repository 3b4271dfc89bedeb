"""`everdict eval`: a harness over a suite's dataset, to its scorecard."""

from everdict_dagster.operations import baselines, judging, running, scoring, spending
from everdict_dagster.operations.agents import build_agent, default_harness
from everdict_dagster.operations.panels import Panel, build_panel, check_voters
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.evaluations import Evaluation, Subset
from everdict_dagster.records.names import check_name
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
    for judge in panel.judges:
        judging.judge_missing(workspace, [evaluation], judge, panel=panel.refs, fresh=fresh)
    scorecard = scoring.finish(workspace, evaluation, panel.refs, baseline)
    spending.raise_refusals(panel.models, scorecard)
    return scorecard

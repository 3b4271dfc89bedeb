"""`everdict eval`: a harness over a suite's dataset, to its scorecard."""

from everdict_dagster.operations import judging, running, scoring
from everdict_dagster.operations.agents import build_agent, default_harness
from everdict_dagster.operations.panels import build_panel, check_voters
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.evaluations import Subset
from everdict_dagster.records.names import check_name
from everdict_dagster.records.scorecards import Scorecard


def evaluate(
    workspace: Workspace, suite: SuiteSpec, *, harness: str | None, name: str | None, subset: Subset | None
) -> Scorecard:
    if name is not None:
        check_name("an evaluation", name)
    agent = build_agent(workspace, harness or default_harness(workspace, suite, name))
    panel = build_panel(workspace, suite.judges)
    check_voters(suite, panel.refs)
    panel.prepare()
    evaluation = running.begin(workspace, suite, agent, name=name, subset=subset, also_register=panel.entries)
    running.run_missing(workspace, evaluation, agent)
    for judge in panel.judges:
        judging.judge_missing(workspace, [evaluation], judge)
    return scoring.finish(workspace, evaluation, panel.refs)

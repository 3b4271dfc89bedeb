"""Making an evaluation's scorecard from what is stored."""

from collections.abc import Sequence

from everdict_dagster.operations.panels import build_panel
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.scorecards import Scorecard, Spend, UsageSummary
from everdict_dagster.records.scores import JudgeRef
from everdict_dagster.scorecards.summary import build_scorecard


def compute(workspace: Workspace, evaluation: Evaluation, judges: Sequence[JudgeRef]) -> Scorecard:
    suite = workspace.suite(evaluation.suite)
    with workspace.store.read(evaluation, [*evaluation.recorded, *judges]) as reader:
        agent = Spend.of(reader.harness_usage())
        return build_scorecard(
            reader.outcomes(suite.verdict),
            # An agent that recorded no call may still have made some.
            usage=UsageSummary(harness=agent if agent.calls else agent.replace(usd=None), judges=reader.judge_spend()),
            problems=reader.problems(),
            pending=reader.pending(),
        )


def finish(workspace: Workspace, evaluation: Evaluation, judges: Sequence[JudgeRef]) -> Scorecard:
    return workspace.store.save_scorecard(compute(workspace, evaluation, judges))


def read(workspace: Workspace, suite: str, name: str) -> Scorecard:
    """The newest stored one. An evaluation that has none yet gets one of what it has so far."""
    if stored := workspace.store.scorecard(suite, name):
        return stored
    evaluation = workspace.store.evaluation(workspace.suite(suite).id, name)
    return compute(workspace, evaluation, build_panel(workspace, workspace.suite(suite).judges).refs)

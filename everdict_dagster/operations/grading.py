"""Scoring runs by the graders that their cases declare."""

from collections.abc import Iterable

from everdict_dagster.judges.graders import GradersJudge
from everdict_dagster.operations import judging, spending
from everdict_dagster.operations.bindings import Resolved, bind_model
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.canonical import digest
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.scores import Direction, JudgeRef


def graders_ref(workspace: Workspace, suite: SuiteSpec, directions: dict[str, Direction]) -> JudgeRef:
    """The graders themselves are part of each case's digest, so only their model is part of this one."""
    resolved = Resolved(["graders", str(suite.grader_model)])
    if suite.grader_model:
        bind_model(workspace, suite.grader_model, "anthropic", resolved)
    return JudgeRef(id="graders", version="cases", digest=digest(resolved.parts), kind="graders", directions=directions)


def grade_missing(
    workspace: Workspace, evaluation: Evaluation, panel: Iterable[JudgeRef], *, shard: int = 0, shards: int = 1
) -> None:
    suite = workspace.suite(evaluation.suite)
    for ref in evaluation.recorded:
        if ref.kind == "graders":
            model = bind_model(workspace, suite.grader_model, "anthropic", Resolved()) if suite.grader_model else None
            judge = GradersJudge(ref, model)
            judging.judge_missing(
                workspace, [evaluation], judge, panel=list(panel), fresh=True, shard=shard, shards=shards
            )
            spending.raise_refusals([judge.model])

"""`project.judges`: the authoring loop."""

from collections.abc import Callable
from typing import TypeAlias, TypedDict, Unpack

from everdict_dagster.operations import authoring, comparing
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.authoring import JudgeListing, Preview, RunChoice, Trial, Validation
from everdict_dagster.records.comparisons import JudgeDiff
from everdict_dagster.records.specs import JudgeSpec
from everdict_dagster.reports.notebook import ShownJudgeDiff

Draft: TypeAlias = str | JudgeSpec
"""A reference, the path of a spec file or of a script, or a spec."""


class WhichRun(TypedDict, total=False):
    """What is left out defaults to the first run of the newest evaluation."""

    suite: str | None
    evaluation: str | None
    case_id: str | None
    trial: int | None


class Judges:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def get(self, judge: Draft) -> JudgeSpec:
        return authoring.draft(self._workspace, judge) if isinstance(judge, str) else judge

    def validate(self, judge: Draft) -> Validation:
        return authoring.validate(self._workspace, self.get(judge))

    def preview(self, judge: Draft, **run: Unpack[WhichRun]) -> Preview:
        """Exactly what the judge would be given for one stored run. It costs nothing."""
        return authoring.preview(self._workspace, self.get(judge), RunChoice(**run))

    def try_on(self, judge: Draft, *, on_stderr: Callable[[str], None] | None = None, **run: Unpack[WhichRun]) -> Trial:
        """Run the judge on one stored run. Nothing is stored or registered."""
        return authoring.try_judge(self._workspace, self.get(judge), RunChoice(**run), on_stderr)

    def diff(self, suite: str, before: str, after: str) -> JudgeDiff:
        """Which verdicts flipped between two judges that scored the same runs, and whether the ranking moved."""
        return ShownJudgeDiff.of(comparing.judge_diff(self._workspace, self._workspace.suite(suite), before, after))

    def list(self) -> list[JudgeListing]:
        return authoring.list_judges(self._workspace)

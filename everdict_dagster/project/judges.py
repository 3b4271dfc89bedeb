"""`project.judges` and `project.rubrics`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypedDict, Unpack

from everdict_dagster.operations import authoring, catalog, comparing, confinement
from everdict_dagster.operations.panels import panel_of
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.authoring import Preview, RunChoice, Trial, Validation, VersionListing
from everdict_dagster.records.comparisons import JudgeDiff
from everdict_dagster.records.errors import ConflictError, InputError
from everdict_dagster.records.models import RubricSpec
from everdict_dagster.records.specs import JudgeSpec
from everdict_dagster.reports.notebook import ShownJudgeDiff

Draft: TypeAlias = str | JudgeSpec
"""A reference, a spec, or, for the operator, the path of a spec file or of a script."""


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
        workspace = self._workspace
        if isinstance(judge, str):
            return workspace.resolve("judge", judge) if workspace.caller else authoring.draft(workspace, judge)
        spec: JudgeSpec = confinement.confined(workspace, judge) if workspace.caller else workspace.frozen(judge)
        return spec

    def all(self) -> list[VersionListing]:
        return catalog.list_versions(self._workspace, "judge")

    def validate(self, judge: Draft) -> Validation:
        return authoring.validate(self._workspace, self.get(judge))

    def preview(self, judge: Draft, **run: Unpack[WhichRun]) -> Preview:
        """Exactly what the judge would be given for one stored run. It costs nothing."""
        return authoring.preview(self._workspace, self.get(judge), RunChoice(**run))

    def try_on(self, judge: Draft, *, on_stderr: Callable[[str], None] | None = None, **run: Unpack[WhichRun]) -> Trial:
        """Run the judge on one stored run. Nothing is stored or registered."""
        return authoring.try_judge(self._workspace, self.get(judge), RunChoice(**run), on_stderr)

    def register(self, judge: Draft) -> VersionListing:
        """Now, with its rubric and model, and not at its first use."""
        spec = self.get(judge)
        catalog.check_free(self._workspace, "judge", spec)
        if problems := authoring.validate(self._workspace, spec).problems:
            raise InputError(" ".join(problems))
        return catalog.register(self._workspace, "judge", spec, panel_of(self._workspace, [spec]).entries)

    def set_tags(self, reference: str, tags: Sequence[str]) -> VersionListing:
        return catalog.set_tags(self._workspace, "judge", self._workspace.resolve("judge", reference), tags)

    def diff(self, suite: str, before: str, after: str) -> JudgeDiff:
        """Which verdicts flipped between two judges that scored the same runs, and whether the ranking moved."""
        return ShownJudgeDiff.of(comparing.judge_diff(self._workspace, self._workspace.suite(suite), before, after))


class Rubrics:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def get(self, reference: str) -> RubricSpec:
        return self._workspace.resolve("rubric", reference)

    def all(self) -> list[VersionListing]:
        return catalog.list_versions(self._workspace, "rubric")

    def validate(self, rubric: RubricSpec) -> Validation:
        try:
            catalog.check_free(self._workspace, "rubric", rubric)
        except ConflictError as conflict:
            return Validation(reference=rubric.reference, valid=False, problems=[str(conflict)], notes=[])
        return Validation(reference=rubric.reference, valid=True, problems=[], notes=[])

    def register(self, rubric: RubricSpec) -> VersionListing:
        return catalog.register(self._workspace, "rubric", rubric)

    def set_tags(self, reference: str, tags: Sequence[str]) -> VersionListing:
        return catalog.set_tags(self._workspace, "rubric", self.get(reference), tags)

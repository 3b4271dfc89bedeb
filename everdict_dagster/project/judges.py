"""`project.judges` and `project.rubrics`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypedDict, Unpack

from everdict_dagster.operations.authoring import catalog, confinement
from everdict_dagster.operations.authoring.drafts import draft, preview_judge, try_judge, validate_judge
from everdict_dagster.operations.build.judges import build_judge, with_version
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.compare import judge_diff
from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.records.results.authoring import Preview, RunChoice, Trial, Validation, VersionListing
from everdict_dagster.records.results.comparisons import JudgeDiff
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.rubrics import RubricSpec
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
    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, judge: Draft) -> JudgeSpec:
        context = self._context
        if isinstance(judge, str):
            return context.resolve("judge", judge) if context.caller else draft(context, judge)
        spec: JudgeSpec = confinement.confined(context, judge) if context.caller else context.frozen(judge)
        return spec

    def all(self) -> list[VersionListing]:
        return catalog.list_versions(self._context, "judge")

    def validate(self, judge: Draft) -> Validation:
        return validate_judge(self._context, self.get(judge))

    def preview(self, judge: Draft, **run: Unpack[WhichRun]) -> Preview:
        """Exactly what the judge would be given for one stored run. It costs nothing."""
        return preview_judge(self._context, self.get(judge), RunChoice(**run))

    def try_on(self, judge: Draft, *, on_stderr: Callable[[str], None] | None = None, **run: Unpack[WhichRun]) -> Trial:
        """Run the judge on one stored run. Nothing is stored or registered."""
        return try_judge(self._context, self.get(judge), RunChoice(**run), on_stderr)

    def register(self, judge: Draft) -> VersionListing:
        """Now, with its rubric and model, and not at its first use."""
        spec = with_version(self._context, self.get(judge))
        catalog.check_free(self._context, "judge", spec)
        if problems := validate_judge(self._context, spec).problems:
            raise InputError(" ".join(problems))
        return catalog.register(self._context, "judge", spec, build_judge(self._context, spec)[1])

    def set_tags(self, reference: str, tags: Sequence[str]) -> VersionListing:
        spec = with_version(self._context, self._context.resolve("judge", reference))
        return catalog.set_tags(self._context, "judge", spec, tags)

    def diff(self, suite: str, before: str, after: str) -> JudgeDiff:
        """Which verdicts flipped between two judges that scored the same runs, and whether the ranking moved."""
        return ShownJudgeDiff.of(judge_diff(self._context, self._context.suite(suite), before, after))


class Rubrics:
    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, reference: str) -> RubricSpec:
        return self._context.resolve("rubric", reference)

    def all(self) -> list[VersionListing]:
        return catalog.list_versions(self._context, "rubric")

    def validate(self, rubric: RubricSpec) -> Validation:
        try:
            catalog.check_free(self._context, "rubric", rubric)
        except ConflictError as conflict:
            return Validation(reference=rubric.reference, valid=False, problems=[str(conflict)], notes=[])
        return Validation(reference=rubric.reference, valid=True, problems=[], notes=[])

    def register(self, rubric: RubricSpec) -> VersionListing:
        return catalog.register(self._context, "rubric", rubric)

    def set_tags(self, reference: str, tags: Sequence[str]) -> VersionListing:
        return catalog.set_tags(self._context, "rubric", self.get(reference), tags)

"""`project.judges` and `project.rubrics`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from everdict_dagster.operations.authoring import catalog, confinement
from everdict_dagster.operations.authoring.drafts import draft, is_draft_file, preview_judge, try_judge, validate_judge
from everdict_dagster.operations.build.judges import build_judge, with_version
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases
from everdict_dagster.operations.results.judge_diff import judge_diff
from everdict_dagster.project.specs import as_spec
from everdict_dagster.records.base.errors import ConflictError, InputError, NotFoundError
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.results.authoring import RunChoice
from everdict_dagster.records.results.calibration import Split
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.project import BudgetSpec
from everdict_dagster.records.specs.rubrics import RubricSpec
from everdict_dagster.reports.notebook import ShownJudgeDiff
from everdict_dagster.reports.shown_judges import ShownPreview, ShownTrial, ShownValidation, ShownVersion, ShownVersions

if TYPE_CHECKING:
    from everdict_dagster.reports.alignment import ShownAlignment
    from everdict_dagster.reports.calibration import ShownCalibration

type Draft = str | os.PathLike[str] | JudgeSpec | Mapping[str, Any]
"""A reference, a spec or a dict of its keys, or, for the operator, the path of a spec file or of a script."""


class WhichRun(TypedDict, total=False):
    """What is left out defaults to the first run of the newest evaluation."""

    suite: str | None
    evaluation: str | None
    case_id: str | None
    trial: int | None


class Calibrating(TypedDict, total=False):
    evaluation: str | None
    split: Split | None
    """Default: all three, which counts as a look at the test cases."""
    by: str | None
    """A column, as for `slices`, or `split` or `evaluation`."""
    threshold: float | None
    """Cut the scores here, whatever their own verdicts."""
    budget_usd: float | None
    budget_tokens: int | None
    routine: bool
    """For a scheduled check: stored scores only, no look at test recorded, and none of test's disagreements."""


def _budget(usd: float | None, tokens: int | None) -> BudgetSpec | None:
    return None if usd is None and tokens is None else validated(BudgetSpec, {"usd": usd, "tokens": tokens})


class Judges:
    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, judge: Draft) -> JudgeSpec:
        context = self._context
        if isinstance(judge, str | os.PathLike):
            name = os.fspath(judge)
            return context.resolve("judge", name) if context.caller else draft(context, name)
        judge = as_spec("judge", judge)
        spec: JudgeSpec = confinement.confined(context, judge) if context.caller else context.frozen(judge)
        return spec

    def all(self) -> ShownVersions:
        return ShownVersions(catalog.list_versions(self._context, "judge"))

    def validate(self, judge: Draft) -> ShownValidation:
        return ShownValidation.of(validate_judge(self._context, self.get(judge)))

    def preview(self, judge: Draft, **run: Unpack[WhichRun]) -> ShownPreview:
        """Exactly what the judge would be given for one stored run. It costs nothing."""
        return ShownPreview.of(preview_judge(self._context, self.get(judge), RunChoice(**run)))

    def try_on(
        self, judge: Draft, *, on_stderr: Callable[[str], None] | None = None, **run: Unpack[WhichRun]
    ) -> ShownTrial:
        """Run the judge on one stored run. Nothing is stored or registered."""
        return ShownTrial.of(try_judge(self._context, self.get(judge), RunChoice(**run), on_stderr))

    def register(self, judge: Draft) -> ShownVersion:
        """Now, with its rubric and model, and not at its first use."""
        spec = with_version(self._context, self.get(judge))
        catalog.check_free(self._context, "judge", spec)
        if problems := validate_judge(self._context, spec).problems:
            raise InputError(" ".join(problems))
        return ShownVersion.of(catalog.register(self._context, "judge", spec, build_judge(self._context, spec)[1]))

    def set_tags(self, reference: str, tags: Sequence[str]) -> ShownVersion:
        spec = with_version(self._context, self._context.resolve("judge", reference))
        return ShownVersion.of(catalog.set_tags(self._context, "judge", spec, tags))

    def calibrate(self, suite: str, *judges: Draft, **options: Unpack[Calibrating]) -> "ShownCalibration":
        """A draft, or a judge that has never scored the suite, scores the labelled runs now. No scorecard changes."""
        from everdict_dagster.operations.people.calibrate import calibrate
        from everdict_dagster.reports.calibration import ShownCalibration

        for name in options.keys() - Calibrating.__annotations__.keys():
            raise NotFoundError("option", name, Calibrating.__annotations__)
        result = calibrate(
            self._context,
            self._context.suite(suite),
            [self._named_or_drafted(judge) for judge in judges],
            evaluation=self._evaluation(suite, options.get("evaluation")),
            split=options.get("split"),
            by=options.get("by"),
            threshold=options.get("threshold"),
            budget=_budget(options.get("budget_usd"), options.get("budget_tokens")),
            routine=options.get("routine", False),
        )
        return ShownCalibration.showing(result)

    def align(
        self,
        suite: str,
        judge: Draft,
        *,
        evaluation: str | None = None,
        models: Sequence[str] | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        ignore_cost: bool = False,
    ) -> "ShownAlignment":
        """Fit on train, choose on dev, and test the choice once. It proposes a spec, and registers nothing.

        `models` are those to try in place of the judge's own; by default, the project's cheaper ones.
        With `ignore_cost`, the best on dev is tested even if a cheaper one comes close.
        """
        from everdict_dagster.operations.people.align import align
        from everdict_dagster.reports.alignment import ShownAlignment

        result = align(
            self._context,
            self._context.suite(suite),
            self._named_or_drafted(judge),
            evaluation=self._evaluation(suite, evaluation),
            models=[models] if isinstance(models, str) else models,
            budget=_budget(budget_usd, budget_tokens),
            ignore_cost=ignore_cost,
        )
        return ShownAlignment.of(result)

    def _named_or_drafted(self, judge: Draft) -> str | JudgeSpec:
        """A name stays one, since it may be a recorded score's."""
        if isinstance(judge, str) and (self._context.caller or not is_draft_file(judge)):
            return judge
        return self.get(judge)

    def _evaluation(self, suite: str, name: str | None) -> str | None:
        return name and aliases.named(self._context, suite, name)

    def diff(self, suite: str, before: str, after: str) -> ShownJudgeDiff:
        """Which verdicts flipped between two judges that scored the same runs, and which gate decisions would."""
        return ShownJudgeDiff.of(judge_diff(self._context, self._context.suite(suite), before, after))


class Rubrics:
    def __init__(self, context: Context) -> None:
        self._context = context

    def get(self, reference: str) -> RubricSpec:
        return self._context.resolve("rubric", reference)

    def all(self) -> ShownVersions:
        return ShownVersions(catalog.list_versions(self._context, "rubric"))

    def validate(self, rubric: RubricSpec | Mapping[str, Any]) -> ShownValidation:
        rubric = as_spec("rubric", rubric)
        try:
            catalog.check_free(self._context, "rubric", rubric)
        except ConflictError as conflict:
            return ShownValidation(reference=rubric.reference, valid=False, problems=[str(conflict)], notes=[])
        return ShownValidation(reference=rubric.reference, valid=True, problems=[], notes=[])

    def register(self, rubric: RubricSpec | Mapping[str, Any]) -> ShownVersion:
        return ShownVersion.of(catalog.register(self._context, "rubric", as_spec("rubric", rubric)))

    def set_tags(self, reference: str, tags: Sequence[str]) -> ShownVersion:
        return ShownVersion.of(catalog.set_tags(self._context, "rubric", self.get(reference), tags))

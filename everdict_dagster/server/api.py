"""The HTTP routes. Each is one call of the project, and its function's name is also its MCP tool's."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query
from pydantic import Field

from everdict_dagster.project import WhichRun
from everdict_dagster.records.base.record import Record, Spec
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.data.judgments import (
    JudgeClass,
    Judgment,
    JudgmentFilter,
    JudgmentPage,
    JudgmentWithCopy,
    Name,
    NewJudgeClass,
    NewJudgment,
    Place,
    Weight,
)
from everdict_dagster.records.results.authoring import Preview, Trial, Validation, VersionListing
from everdict_dagster.records.results.calibration import Calibration, Split
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.records.results.scorecards import Listing, Scorecard
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.rubrics import RubricSpec
from everdict_dagster.server.guard import Admin, Member, Viewer

router = APIRouter(generate_unique_id_function=lambda route: route.name)

PageSize = Annotated[int, Query(ge=1, le=100)]


class JudgeOnRun(Spec):
    """The run defaults to the first of the newest evaluation."""

    judge: JudgeSpec | Name
    suite: Name | None = None
    evaluation: Name | None = None
    case_id: Name | None = None
    trial: Place | None = None

    @property
    def run(self) -> WhichRun:
        return WhichRun(suite=self.suite, evaluation=self.evaluation, case_id=self.case_id, trial=self.trial)


class Tags(Spec):
    tags: list[str]


class JudgmentQuery(JudgmentFilter):
    limit: int = Field(default=25, ge=1, le=100)
    cursor: str | None = None


class ClassChange(Spec):
    weight: Weight | None = None
    description: str | None = None


class FromJudgments(Spec):
    suite: Name
    version: Name | None = None
    evaluation: Name | None = None
    harness: Name | None = None
    classes: list[Name] | None = None
    min_judgments: int | None = None
    since: datetime | None = None
    until: datetime | None = None


class Backfill(Spec):
    judge: Name
    dry_run: bool = True


class CasePage(Record):
    data: list[dict[str, Any]]
    has_more: bool
    next_cursor: str | None


@router.post("/judges", status_code=201)
def create_judge(judge: Annotated[JudgeSpec, Body()], caller: Member) -> VersionListing:
    """Register a version of a judge. A code judge prints {"metric": "judge", "value": 1, "pass": true} last."""
    return caller.project.judges.register(judge)


@router.post("/judges/validate")
def validate_judge(judge: Annotated[JudgeSpec, Body()], caller: Member) -> Validation:
    """Check a judge without registering it."""
    return caller.project.judges.validate(judge)


@router.post("/judges/preview")
def preview_judge(asked: JudgeOnRun, caller: Member) -> Preview:
    """Show exactly what a judge, given by spec or reference, would see of one stored run. It costs nothing."""
    return caller.project.judges.preview(asked.judge, **asked.run)


@router.post("/judges/try")
def try_judge(asked: JudgeOnRun, caller: Member) -> Trial:
    """Run a judge, given by spec or reference, on one stored run. Nothing is stored."""
    return caller.project.judges.try_on(asked.judge, **asked.run)


@router.get("/judges")
def list_judges(caller: Viewer) -> list[VersionListing]:
    """List the versions of the workspace's own and of shared judges."""
    return caller.project.judges.all()


@router.get("/judges/{name}/versions/{version}")
def get_judge(name: str, version: str, caller: Viewer) -> dict[str, Any]:
    """Get a judge's spec. The version may be `latest`."""
    return caller.project.judges.get(f"{name}@{version}").to_json()


@router.put("/judges/{name}/versions/{version}/tags")
def set_judge_version_tags(name: str, version: str, tags: Tags, caller: Member) -> VersionListing:
    """Replace a judge version's tags."""
    return caller.project.judges.set_tags(f"{name}@{version}", tags.tags)


@router.post("/rubrics", status_code=201)
def create_rubric(rubric: RubricSpec, caller: Member) -> VersionListing:
    """Register a version of a rubric."""
    return caller.project.rubrics.register(rubric)


@router.post("/rubrics/validate")
def validate_rubric(rubric: RubricSpec, caller: Member) -> Validation:
    """Check a rubric without registering it."""
    return caller.project.rubrics.validate(rubric)


@router.get("/rubrics")
def list_rubrics(caller: Viewer) -> list[VersionListing]:
    """List the versions of the workspace's own and of shared rubrics."""
    return caller.project.rubrics.all()


@router.get("/rubrics/{name}/versions/{version}")
def get_rubric(name: str, version: str, caller: Viewer) -> dict[str, Any]:
    """Get a rubric. The version may be `latest`."""
    return caller.project.rubrics.get(f"{name}@{version}").to_json()


@router.put("/rubrics/{name}/versions/{version}/tags")
def set_rubric_version_tags(name: str, version: str, tags: Tags, caller: Member) -> VersionListing:
    """Replace a rubric version's tags."""
    return caller.project.rubrics.set_tags(f"{name}@{version}", tags.tags)


@router.post("/judgments", status_code=201)
def create_judgment(judgment: NewJudgment, caller: Member) -> Judgment:
    """Record a yes or no on one item of a run. An app names its own user with `participantId`."""
    return caller.project.judgments.record_all([judgment]).judgments[0]


@router.get("/judgments")
def list_judgments(query: Annotated[JudgmentQuery, Query()], caller: Viewer) -> JudgmentPage:
    """List live judgments, newest first."""
    return caller.project.judgments.page(**dict(query))


@router.get("/judgments/{judgment}")
def get_judgment(judgment: str, caller: Viewer) -> JudgmentWithCopy:
    """Get a judgment, live or not, with the copy of its run."""
    return caller.project.judgments.get(judgment)


@router.delete("/judgments/{judgment}")
def unregister_judgment(judgment: str, caller: Member) -> dict[str, bool]:
    """Withdraw a judgment: your own, or as an admin anyone's. It stays in the history."""
    judgments = caller.project.judgments
    if judgments.get(judgment).asserted_by != caller.access.principal and not caller.access.allows("admin"):
        raise HTTPException(403, "Only its author or an admin can withdraw a judgment.")
    return {"unregistered": judgments.remove(judgment)}


@router.post("/judge-classes", status_code=201)
def create_judge_class(new: NewJudgeClass, caller: Admin) -> JudgeClass:
    """Create a class: a group of people whose judgments carry a weight."""
    return caller.project.judgments.create_class(**dict(new))


@router.get("/judge-classes")
def list_judge_classes(caller: Viewer, retired: bool = False) -> list[JudgeClass]:
    """List the live classes, or with `retired` all."""
    return caller.project.judgments.classes(retired=retired)


@router.get("/judge-classes/{name}")
def get_judge_class(name: str, caller: Viewer) -> JudgeClass:
    """Get a class by its id or name."""
    return caller.project.judgments.get_class(name)


@router.patch("/judge-classes/{name}")
def update_judge_class(name: str, change: ClassChange, caller: Admin) -> JudgeClass:
    """Change a class's weight or description."""
    return caller.project.judgments.update_class(name, **dict(change))


@router.delete("/judge-classes/{name}")
def unregister_judge_class(name: str, caller: Admin) -> JudgeClass:
    """Retire a class. The judgments that name it keep it."""
    return caller.project.judgments.retire_class(name)


@router.post("/judged-sets/{name}/versions/from-judgments", status_code=201)
def build_judged_set(name: str, settings: FromJudgments, caller: Member) -> DatasetRef:
    """Freeze a version of a judged set from a suite's live judgments."""
    return caller.project.judged_sets.build(name, **dict(settings))


@router.get("/judged-sets")
def list_judged_sets(caller: Viewer) -> list[DatasetRef]:
    """List the versions of judged sets."""
    return caller.project.judged_sets.all()


@router.get("/judged-sets/{name}/versions/{version}/cases")
def list_judged_cases(
    name: str, version: str, caller: Viewer, limit: PageSize = 25, cursor: Annotated[int, Query(ge=0)] = 0
) -> CasePage:
    """List a judged set's cases, with their labels."""
    cases = caller.project.judged_sets.cases(f"{name}@{version}")
    more = cursor + limit < len(cases)
    page = [case.to_json() for case in cases[cursor : cursor + limit]]
    return CasePage(data=page, has_more=more, next_cursor=str(cursor + limit) if more else None)


@router.get("/evaluations")
def list_evaluations(caller: Viewer, suite: str | None = None) -> list[Listing]:
    """List the stored evaluations, oldest first."""
    return caller.project.evaluations(suite)


@router.get("/suites/{suite}/evaluations/{evaluation}/scorecard")
def get_scorecard(suite: str, evaluation: str, caller: Viewer) -> Scorecard:
    """Get an evaluation's scorecard."""
    return caller.project.scorecard(suite, evaluation)


@router.get("/suites/{suite}/comparison")
def compare_evaluations(suite: str, baseline: str, candidate: str, caller: Viewer) -> Comparison:
    """Compare two evaluations case by case, with the gate's decision."""
    return caller.project.compare(suite, baseline, candidate)


@router.post("/suites/{suite}/backfills")
def score_stored_runs(suite: str, asked: Backfill, caller: Admin) -> Rejudging:
    """Score a suite's stored runs with a judge. It only counts the work and its cost unless `dryRun` is false."""
    origin = caller.project.origin  # the suite's judges as they are now decide whose scorecards these are
    project = origin.load().for_caller(caller.access) if origin else caller.project
    return project.rejudge(suite, judges=[asked.judge], dry_run=asked.dry_run)


@router.get("/suites/{suite}/calibration")
def calibrate_judge(suite: str, caller: Viewer, judge: str | None = None, split: Split | None = None) -> Calibration:
    """Show how far a judge agrees with people."""
    return caller.project.calibrate(suite, *filter(None, [judge]), split=split)

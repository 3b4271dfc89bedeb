"""The HTTP routes that look into evaluations, as the site's pages do."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from everdict_dagster.records.base.record import Spec
from everdict_dagster.records.data.judgments import Name
from everdict_dagster.records.results.authoring import AddedCase
from everdict_dagster.records.results.cases import CaseHistory, CaseRuns
from everdict_dagster.records.results.overviews import SideBySide, SuiteOverview
from everdict_dagster.records.results.runs import FailureGroup, RunPage, RunQuery, RunSlice
from everdict_dagster.server.api import PageSize
from everdict_dagster.server.guard import Member, Viewer

router = APIRouter(generate_unique_id_function=lambda route: route.name)

Offset = Annotated[int, Query(ge=0, le=2**31)]


class PageOfRuns(RunQuery):
    limit: int = Field(default=25, ge=1, le=100)


class FromRun(Spec):
    suite: Name
    evaluation: Name
    case_id: Name
    expected: str | None = None


@router.get("/suites")
def list_suites(caller: Viewer) -> list[SuiteOverview]:
    """List the suites, each with its latest scorecard and its recent evaluations."""
    return caller.project.suites()


@router.get("/suites/{suite}/evaluations/{evaluation}/runs")
def list_runs(suite: str, evaluation: str, query: Annotated[PageOfRuns, Query()], caller: Viewer) -> RunPage:
    """List an evaluation's runs, those that broke first. The evaluation may be `latest`, `previous` or `baseline`."""
    return caller.project.browse(suite, evaluation, against=query.against).runs(query)


@router.get("/suites/{suite}/evaluations/{evaluation}/case")
def get_case_runs(suite: str, evaluation: str, case: str, caller: Viewer, against: str | None = None) -> CaseRuns:
    """Get a case's runs beside the baseline's: traces, where they part, and each judge's prompt and reply."""
    return caller.project.run(suite, evaluation, case, against=against)


@router.get("/suites/{suite}/evaluations/{evaluation}/slices")
def list_slices(suite: str, evaluation: str, caller: Viewer, by: str = "tag") -> list[RunSlice]:
    """Get the pass rate by a column of the dataset, a metric, or `tag`, `tool`, `last_tool`, `trial` and so on."""
    return caller.project.slices(suite, evaluation, by)


@router.get("/suites/{suite}/evaluations/{evaluation}/failures")
def list_failure_groups(suite: str, evaluation: str, caller: Viewer) -> list[FailureGroup]:
    """Group the failures by what they share, the largest group first. A group's `where` filters `list_runs`."""
    return caller.project.failures(suite, evaluation)


@router.get("/suites/{suite}/case")
def get_case_history(suite: str, case: str, caller: Viewer, offset: Offset = 0) -> CaseHistory:
    """Get a case's results over the suite's evaluations, newest first."""
    return caller.project.case_history(suite, case, offset=offset)


@router.get("/suites/{suite}/side-by-side")
def put_side_by_side(
    suite: str, of: Annotated[list[str], Query()], caller: Viewer, offset: Offset = 0, limit: PageSize = 25
) -> SideBySide:
    """Get 2 to 8 evaluations case by case, the cases on which they differ first."""
    return caller.project.side_by_side(suite, *of, offset=offset, limit=limit)


@router.post("/datasets/{dataset}/cases", status_code=201)
def add_case(dataset: str, source: FromRun, caller: Member) -> AddedCase:
    """Add a stored run's case to a dataset's file, as a regression case."""
    named = f"{source.suite}/{source.evaluation}/{source.case_id}"
    return caller.project.add_case(dataset, named, expected=source.expected)

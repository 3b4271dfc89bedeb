"""The pages of suites, evaluations, runs and cases."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from everdict_dagster.project import Browsing
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.results.runs import RunQuery
from everdict_dagster.reports.links import Links
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.server.guard import Caller, Member, Viewer
from everdict_dagster.server.pages.rendering import Field, page, to
from everdict_dagster.server.pages.review import marked_modes

router = APIRouter()

ROWS_A_PAGE = 50
_EVALUATION = "/ui/suites/{suite}/evaluations/{name}"

Offset = Annotated[int, Query(ge=0, le=2**31)]
Several = Annotated[list[str], Query(default_factory=list)]


@router.get("/")
@router.get("/ui")
@router.get("/ui/")
def home(request: Request, caller: Viewer) -> Response:
    return page(request, "home.html", suites=caller.project.suites())


@router.get("/ui/suites/{suite}")
def evaluations(request: Request, suite: str, caller: Viewer, offset: Offset = 0) -> Response:
    listings = caller.project.evaluations(suite)[::-1]
    shown = listings[offset : offset + ROWS_A_PAGE]
    return page(
        request, "suite.html", suite=suite, listings=shown, offset=offset, total=len(listings), size=ROWS_A_PAGE
    )


@router.get("/ui/suites/{suite}/side-by-side")
def side_by_side(request: Request, suite: str, caller: Viewer, of: Several, offset: Offset = 0) -> Response:
    found = caller.project.side_by_side(suite, *of, offset=offset, limit=ROWS_A_PAGE)
    return page(request, "side_by_side.html", found=found, size=ROWS_A_PAGE)


@router.get("/ui/suites/{suite}/case")
def case_history(request: Request, suite: str, case: str, caller: Viewer, offset: Offset = 0) -> Response:
    return page(request, "case.html", history=caller.project.case_history(suite, case, offset=offset), offset=offset)


def _tab(request: Request, template: str, browsing: Browsing, against: str, **values: object) -> Response:
    overview = browsing.overview()
    links = Links(overview.card.suite, overview.card.evaluation, against or None)
    return page(request, template, 422 if values.get("error") else 200, overview=overview, links=links, **values)


@router.get(_EVALUATION)
def runs(
    request: Request,
    suite: str,
    name: str,
    caller: Viewer,
    where: Several,
    only: str = "",
    search: str = "",
    sort: str = "",
    against: str = "",
    offset: Offset = 0,
    column: str = "",
) -> Response:
    """With `column`, it offers that column's values as filters."""
    browsing, error = caller.project.browse(suite, name, against=against or None), None
    asked = {"only": only or None, "where": list(dict.fromkeys(where)), "search": search or None, "sort": sort or None}
    try:
        found = browsing.runs(validated(RunQuery, asked | {"offset": offset, "limit": ROWS_A_PAGE}))
        values = browsing.slices(column) if column else []
    except InputError as cause:
        found, values, error = None, [], str(cause)
    groups = {group.where: group for group in browsing.failures()} if any("run:cause=" in one for one in where) else {}
    shown = {"found": found, "asked": asked, "column": column, "choices": values, "groups": groups, "error": error}
    return _tab(request, "runs.html", browsing, against, columns=browsing.columns(), size=ROWS_A_PAGE, **shown)


@router.get(f"{_EVALUATION}/failures")
def failures(
    request: Request, suite: str, name: str, caller: Viewer, by: str = "", against: str = "", offset: Offset = 0
) -> Response:
    browsing = caller.project.browse(suite, name, against=against or None)
    columns = browsing.columns()
    slices = {column: browsing.slices(column) for column in ([by] if by else columns["Run"][:3])}
    shown = {"groups": browsing.failures(), "slices": slices, "columns": columns, "by": by, "offset": offset}
    return _tab(request, "failures.html", browsing, against, size=ROWS_A_PAGE, **shown)


@router.get(f"{_EVALUATION}/scorecard")
def scorecard(request: Request, suite: str, name: str, caller: Viewer, against: str = "") -> Response:
    browsing = caller.project.browse(suite, name, against=against or None)
    shown = scorecard_page(browsing.overview().card.replace(worst_cases=[], slices=[]))
    return _tab(request, "scorecard.html", browsing, against, shown=shown)


@router.get(f"{_EVALUATION}/run")
def run(
    request: Request,
    suite: str,
    name: str,
    case: str,
    caller: Viewer,
    trial: int | None = None,
    beside: int | None = None,
    against: str = "",
    as_typed: bool = False,
    whole: bool = False,
) -> Response:
    found = caller.project.run(suite, name, case, against=against or None)
    shown = next((one for one in found.runs if trial in (None, one.trial)), None)
    if shown is None and trial is not None:
        raise NotFoundError(f"trial of the case {case!r} numbered", str(trial), (str(one.trial) for one in found.runs))
    beside = shown.beside if shown and beside is None else beside
    return page(
        request,
        "run.html",
        found=found,
        run=shown,
        other=next((one for one in found.baseline_runs if beside in (None, one.trial)), None),
        links=Links(suite, found.evaluation, against or None),
        as_typed=as_typed,
        whole=whole,
        datasets=_datasets(caller),
        form=caller.project.judgments.review(suite, found.evaluation, "runs").form,
        classes=[one for one in caller.project.judgments.classes() if one.suite in (None, suite)],
    )


def _datasets(caller: Caller) -> list[str]:
    return list(dict.fromkeys(spec.id for spec in caller.project.config.datasets if spec.path))


@router.post(f"{_EVALUATION}/run/judgment")
def judge_run(
    suite: str,
    name: str,
    case: str,
    trial: int,
    caller: Member,
    run_id: Field,
    verdict: Field,
    modes: Annotated[list[str], Form(default_factory=list)],
    seen: Annotated[list[str], Form(default_factory=list)],
    reason: Field = "",
    judge_class: Field = "",
    against: str = "",
) -> Response:
    review = caller.project.judgments.review(suite, name, "runs")
    review.answer(run_id, {0: verdict}, reason.replace("\r\n", "\n"), judge_class or None, seen, marked_modes(modes))
    return to(Links(suite, name, against or None).run(case, trial=trial))


@router.post(f"{_EVALUATION}/run/dataset")
def add_to_dataset(
    request: Request, suite: str, name: str, case: str, caller: Member, dataset: Field, expected: Field = ""
) -> Response:
    added = caller.project.add_case(dataset, f"{suite}/{name}/{case}", expected=expected.replace("\r\n", "\n"))
    lines = [f"Added the case {added.case['id']} to {added.file}.", *added.notes]
    return page(request, "done.html", lines=lines, onward=("Back to the run", Links(suite, name).run(case)))

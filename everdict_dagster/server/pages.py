"""The pages: review queues and judges. They are plain forms, and a small script adds the keys."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import jinja2
from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from everdict_dagster.project import QueueKind
from everdict_dagster.records.base.errors import EverdictError
from everdict_dagster.records.base.record import Record, validated
from everdict_dagster.records.data.judgments import Verdict
from everdict_dagster.records.specs.judges import CodeJudgeSpec
from everdict_dagster.reports import judges as judge_pages
from everdict_dagster.reports import templating
from everdict_dagster.reports.page import Page
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.server import api
from everdict_dagster.server.guard import COOKIE, Caller, Member, Viewer

router = APIRouter()

_STARTER = """import json, sys

context = json.load(open(sys.argv[1]))  # case, trace, snapshot, output
passed = "sorry" not in str(context.get("output")).lower()
print(json.dumps({"metric": "judge", "value": int(passed), "pass": passed}))
"""
_SIGNED_IN_SECONDS = 30 * 86400

Field = Annotated[str, Form()]


@cache
def _templates() -> jinja2.Environment:
    shared = templating.environment()
    return shared.overlay(loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), shared.loader]))  # type: ignore[list-item]


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    caller: Caller | None = getattr(request.state, "caller", None)
    return HTMLResponse(_templates().get_template(template).render(values, access=caller and caller.access), status)


def _to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


@router.get("/ui/style.css")
def style() -> Response:
    return Response(_templates().get_template("pages.css").render(), media_type="text/css")


@router.get("/ui/review.js")
def script() -> Response:
    return FileResponse(Path(__file__).with_name("templates") / "review.js", media_type="text/javascript")


@router.get("/ui/sign-in")
def follow_link(request: Request, token: str = "") -> Response:
    if not (token and request.app.state.authenticate(token.strip())):
        return page(request, "sign_in.html", 401 if token else 200, refused=bool(token))
    response = _to("/")
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, token.strip(), _SIGNED_IN_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/ui/sign-in")
def sign_in(request: Request, token: Field = "") -> Response:
    return follow_link(request, token)


@router.post("/ui/sign-out")
def sign_out() -> Response:
    response = _to("/ui/sign-in")
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
def home(request: Request, caller: Viewer) -> Response:
    return page(request, "home.html", evaluations=caller.project.evaluations()[::-1])


@router.get("/ui/scorecards/{suite}/{evaluation}")
def scorecard(request: Request, suite: str, evaluation: str, caller: Viewer) -> Response:
    return page(request, "report_page.html", shown=scorecard_page(caller.project.scorecard(suite, evaluation)))


def _review_path(suite: str, evaluation: str, queue: str) -> str:
    return "/ui/review/" + "/".join(quote(part, safe="@") for part in (suite, evaluation, queue))


@router.get("/ui/review/{suite}/{evaluation}/{queue}")
def review(
    request: Request,
    suite: str,
    evaluation: str,
    queue: QueueKind,
    caller: Viewer,
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    judgments = caller.project.judgments
    step = judgments.review(suite, evaluation, queue, skip=skip)
    here = _review_path(suite, evaluation, queue)
    return page(
        request,
        "review.html",
        step=step,
        suite=suite,
        evaluation=evaluation,
        queue=queue,
        skip=skip,
        here=here,
        classes=judgments.classes(),
    )


@router.post("/ui/review/{suite}/{evaluation}/{queue}")
def answer(
    suite: str,
    evaluation: str,
    queue: QueueKind,
    caller: Member,
    run_id: Field,
    item: Field,
    verdict: Annotated[Verdict, Form()],
    reason: Field = "",
    judge_class: Field = "",
    skip: int = 0,
) -> Response:
    caller.project.judgments.record(
        run_id=run_id, item={"key": item}, verdict=verdict, reason=reason, judge_class_id=judge_class or None
    )
    return _to(f"{_review_path(suite, evaluation, queue)}?skip={skip}")


@router.post("/ui/review/{suite}/{evaluation}/{queue}/undo")
def undo(suite: str, evaluation: str, queue: QueueKind, caller: Member, judgment: Field, skip: int = 0) -> Response:
    api.unregister_judgment(judgment, caller)
    return _to(f"{_review_path(suite, evaluation, queue)}?skip={skip}")


@router.post("/ui/review/{suite}/{evaluation}/sample/draw")
def draw(suite: str, evaluation: str, caller: Member, size: Annotated[int, Form()]) -> Response:
    caller.project.judgments.draw_sample(suite, evaluation, size=size)
    return _to(_review_path(suite, evaluation, "sample"))


@router.get("/ui/judges")
def judges(request: Request, caller: Viewer) -> Response:
    return page(request, "judges.html", judges=caller.project.judges.all())


@router.get("/ui/judges/{name}/{version}")
def judge(request: Request, name: str, version: str, caller: Viewer) -> Response:
    spec = caller.project.judges.get(f"{name}@{version}").to_json()
    versions = [one for one in caller.project.judges.all() if one.id == name]
    return page(request, "judge.html", spec=spec, versions=versions)


class JudgeForm(Record):
    action: Literal["validate", "preview", "try", "register"] = "validate"
    id: str = ""
    version: str = "1.0.0"
    language: str = "python"
    model: str = ""
    image: str = ""
    code: str = _STARTER
    evaluation: str = ""
    case: str = ""


def _judge_form(
    request: Request, caller: Caller, form: JudgeForm, result: Page | None = None, error: str = ""
) -> Response:
    choices = {
        "evaluations": caller.project.evaluations()[::-1],
        "models": dict.fromkeys(model.id for model in caller.project.config.models),
    }
    return page(request, "new_judge.html", 422 if error else 200, form=form, result=result, error=error, **choices)


@router.get("/ui/new-judge")
def new_judge(request: Request, caller: Member) -> Response:
    return _judge_form(request, caller, JudgeForm())


@router.post("/ui/new-judge")
def work_on_judge(request: Request, form: Annotated[JudgeForm, Form()], caller: Member) -> Response:
    """Whatever goes wrong, the form comes back with what was typed."""
    own, (suite, _, evaluation) = caller.project.judges, form.evaluation.partition("/")
    optional = {"model": form.model or None, "image": form.image.strip() or None}
    given = {
        "id": form.id.strip(),
        "version": form.version.strip(),
        "language": form.language,
        "code": form.code.replace("\r\n", "\n"),
    }
    try:
        spec = validated(CodeJudgeSpec, {"kind": "code", **given, **optional})
        run = api.JudgeOnRun(
            judge=spec, suite=suite or None, evaluation=evaluation or None, case_id=form.case.strip() or None
        ).run
        match form.action:
            case "register":
                listing = own.register(spec)
                return _to(f"/ui/judges/{quote(listing.id)}/{quote(listing.version)}")
            case "try":
                result = judge_pages.trial_page(own.try_on(spec, **run), with_stderr=True)
            case "preview":
                result = judge_pages.preview_page(own.preview(spec, **run))
            case _:
                result = judge_pages.validation_page([own.validate(spec)])
    except EverdictError as error:
        return _judge_form(request, caller, form, error=str(error))
    return _judge_form(request, caller, form, result)

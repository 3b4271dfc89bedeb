"""The pages of judges: listing them, writing one, and scoring stored runs with it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from everdict_dagster.project import Project, WhichRun
from everdict_dagster.records.base.errors import EverdictError, InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import DERIVED_VERSION, next_version
from everdict_dagster.records.base.record import Record, validated
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.reports import judges as judge_pages
from everdict_dagster.reports.comparisons import rejudging_page
from everdict_dagster.reports.links import address
from everdict_dagster.reports.page import Page
from everdict_dagster.server import api
from everdict_dagster.server.guard import Admin, Caller, Member, Viewer
from everdict_dagster.server.pages.rendering import Field, page, to

router = APIRouter()

_STARTER = """import json, sys

context = json.load(open(sys.argv[1]))  # case, trace, snapshot, output
passed = "sorry" not in str(context.get("output")).lower()
print(json.dumps({"metric": "judge", "value": int(passed), "pass": passed}))
"""
_TEXT_FIELDS = {"code": "code", "model": "rubric"}
"""The kinds that the form can write, each with the field that its large box holds."""


class JudgeForm(Record):
    action: Literal["validate", "preview", "try", "register"] = "validate"
    like: str = ""
    """The judge that this is a new version of, whose other settings it keeps."""
    kind: Literal["code", "model"] = "code"
    id: str = ""
    version: str = ""
    language: str = "python"
    model: str = ""
    image: str = ""
    text: str = ""
    evaluation: str = ""
    case: str = ""


@router.get("/ui/judges")
def judges(request: Request, caller: Viewer) -> Response:
    return page(request, "judges.html", judges=caller.project.judges.all())


@router.get("/ui/judges/{name}/{version}")
def judge(request: Request, name: str, version: str, caller: Viewer) -> Response:
    project = caller.project
    versions = [one for one in project.judges.all() if one.id == name]
    is_unused = any(one.version == version and one.declared and not one.registered for one in versions)
    is_draft = is_unused and DERIVED_VERSION.fullmatch(version)
    spec = {"version": version} | project.judges.get(name if is_draft else f"{name}@{version}").to_json()
    return page(
        request,
        "judge.html",
        spec=spec,
        versions=versions,
        can_be_edited=isinstance(spec.get(_TEXT_FIELDS.get(spec["kind"], "")), str),
        suites=[one.suite for one in project.suites()],
    )


@router.post("/ui/judges/{name}/{version}/score")
def score_stored_runs(
    request: Request, name: str, version: str, caller: Admin, suite: Field, agreed: Annotated[bool, Form()] = False
) -> Response:
    """The cost is shown first."""
    done = api.score_stored_runs(suite, api.Backfill(judge=f"{name}@{version}", dry_run=not agreed), caller)
    return page(request, "scoring.html", shown=rejudging_page(done), done=done, name=name, version=version)


def _form_page(
    request: Request, caller: Caller, form: JudgeForm, result: Page | None = None, error: str = ""
) -> Response:
    choices = {
        "evaluations": caller.project.evaluations()[::-1],
        "models": dict.fromkeys([*(model.id for model in caller.project.config.models), form.model]),
    }
    return page(request, "new_judge.html", 422 if error else 200, form=form, result=result, error=error, **choices)


@router.get("/ui/new-judge")
def new_judge(request: Request, caller: Member, like: str = "", kind: Literal["code", "model"] = "code") -> Response:
    if not like:
        return _form_page(
            request, caller, JudgeForm(kind=kind, version="1.0.0", text=_STARTER if kind == "code" else "")
        )
    spec = caller.project.judges.get(like).to_json()
    if not isinstance(text := spec.get(_TEXT_FIELDS.get(spec["kind"], "")), str):
        raise InputError(f"Only the project file can give {like} a new version.")
    form = JudgeForm(
        like=like,
        version=next_version(one.version for one in caller.project.judges.all() if one.id == spec["id"]),
        model=_model_name(spec),
        text=text,
        **{name: spec[name] for name in ("kind", "id", "language", "image") if name in spec},
    )
    return _form_page(request, caller, form)


def _model_name(spec: dict[str, Json]) -> str:
    model = spec.get("model", "")
    return str(model["ref"] if isinstance(model, dict) else model)


def _spec_of(project: Project, form: JudgeForm) -> JudgeSpec:
    if not form.text.strip():
        raise InputError(f"The {_TEXT_FIELDS[form.kind]} is empty.")
    spec = project.judges.get(form.like).to_json() if form.like else {}
    spec |= {"kind": form.kind, "id": form.id.strip(), "version": form.version.strip()}
    spec[_TEXT_FIELDS[form.kind]] = form.text.replace("\r\n", "\n")
    if form.model != _model_name(spec):
        spec["model"] = form.model or None
    if form.kind == "code":
        spec |= {"language": form.language, "image": form.image.strip() or None}
    found = validated(api.JudgeOnRun, {"judge": spec}).judge
    assert not isinstance(found, str)
    return found


@router.post("/ui/new-judge")
def work_on_judge(request: Request, form: Annotated[JudgeForm, Form()], caller: Member) -> Response:
    """Whatever goes wrong, the form comes back with what was typed."""
    own, (suite, _, evaluation) = caller.project.judges, form.evaluation.partition("/")
    run = WhichRun(suite=suite or None, evaluation=evaluation or None, case_id=form.case.strip() or None)
    try:
        spec = _spec_of(caller.project, form)
        match form.action:
            case "register":
                _check_works(caller.project, spec, run)
                listing = own.register(spec)
                return to(address("judges", listing.id, listing.version))
            case "try":
                result = judge_pages.trial_page(own.try_on(spec, **run), with_stderr=True)
            case "preview":
                result = judge_pages.preview_page(own.preview(spec, **run))
            case _:
                result = judge_pages.validation_page([own.validate(spec)])
    except EverdictError as error:
        return _form_page(request, caller, form, error=str(error))
    return _form_page(request, caller, form, result)


def _check_works(project: Project, spec: JudgeSpec, run: WhichRun) -> None:
    """A version is for good, so it is tried on a stored run first."""
    if problems := project.judges.validate(spec).problems:
        raise InputError(" ".join(problems))
    scores = project.judges.try_on(spec, **run).scores if run.get("evaluation") else []
    if broken := next(
        (one for one in scores if one.reason in ("grader_error", "grader_timeout", "contract_violation")), None
    ):
        raise InputError(f"It was not registered, since it fails on the chosen run. {broken.detail}")

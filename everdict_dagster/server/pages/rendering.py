"""What all pages share: the templates, the style and the script."""

from functools import cache
from typing import Annotated

import jinja2
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from everdict_dagster.reports import templating
from everdict_dagster.server.guard import Caller

router = APIRouter()

Field = Annotated[str, Form()]


@cache
def _templates() -> jinja2.Environment:
    shared = templating.environment()
    assert shared.loader is not None
    return shared.overlay(loader=jinja2.ChoiceLoader([jinja2.PackageLoader("everdict_dagster.server"), shared.loader]))


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    caller: Caller | None = getattr(request.state, "caller", None)
    shared = {"access": caller and caller.access, "path": request.scope["path"]}
    return HTMLResponse(_templates().get_template(template).render(values | shared), status)


def to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


@cache
def _static(name: str) -> str:
    return _templates().get_template(name).render()


@router.get("/ui/style.css")
def style() -> Response:
    return Response(_static("site.css"), media_type="text/css")


@router.get("/ui/site.js")
def script() -> Response:
    return Response(_static("site.js"), media_type="text/javascript")

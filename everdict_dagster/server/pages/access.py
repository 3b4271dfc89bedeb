"""Signing in and out, and inviting people."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from everdict_dagster.records.data.access import Role
from everdict_dagster.reports.links import address
from everdict_dagster.server.guard import COOKIE, Admin, Caller
from everdict_dagster.server.pages.rendering import Field, page, to

router = APIRouter()

_SIGNED_IN_SECONDS = 30 * 86400
_OUR_PAGE = re.compile(r"/ui/[!-~]*")


def _is_secure(request: Request) -> bool:
    """Any proxy is believed, since a false claim of TLS only makes the cookie stricter."""
    told = f"proto={request.headers.get('x-forwarded-proto', '')};{request.headers.get('forwarded', '')}"
    is_from_tls = request.headers.get("origin", "").startswith("https:")
    return request.url.scheme == "https" or is_from_tls or "proto=https" in told.lower().replace('"', "")


@router.get("/ui/sign-in")
def follow_link(request: Request, token: str = "", going_to: Annotated[str, Query(alias="next")] = "") -> Response:
    token = request.app.state.tickets.pop(token, token).strip()
    if not (token and request.app.state.authenticate(token)):
        return page(request, "sign_in.html", 401 if token else 200, refused=bool(token), going_to=going_to)
    response = to(going_to if _OUR_PAGE.fullmatch(going_to) else "/")
    response.set_cookie(COOKIE, token, _SIGNED_IN_SECONDS, httponly=True, samesite="lax", secure=_is_secure(request))
    return response


@router.post("/ui/sign-in")
def sign_in(request: Request, token: Field = "", going_to: Field = "") -> Response:
    return follow_link(request, token, going_to)


@router.post("/ui/sign-out")
def sign_out() -> Response:
    response = to("/ui/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _people(request: Request, caller: Caller, going_to: str, link: str | None = None) -> Response:
    tokens = [one for one in caller.project.access.tokens() if one.workspace == caller.access.workspace]
    return page(request, "people.html", tokens=tokens, going_to=going_to, link=link)


@router.get("/ui/people")
def people(request: Request, caller: Admin, going_to: Annotated[str, Query(alias="next")] = "") -> Response:
    return _people(request, caller, going_to)


@router.post("/ui/people")
def invite(
    request: Request, caller: Admin, name: Field, role: Annotated[Role, Form()], going_to: Field = ""
) -> Response:
    token, _ = caller.project.access.create_token(name, role=role)
    config = caller.project.config
    site = config.site_url if "site_url" in config.model_fields_set else request.headers.get("origin", config.site_url)
    return _people(request, caller, going_to, site.rstrip("/") + address("sign-in", token=token, next=going_to))


@router.post("/ui/people/revoke")
def revoke(caller: Admin, token_id: Field) -> Response:
    if any((one.id, one.workspace) == (token_id, caller.access.workspace) for one in caller.project.access.tokens()):
        caller.project.access.revoke(token_id)
    return to("/ui/people")

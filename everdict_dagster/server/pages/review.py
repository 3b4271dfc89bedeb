"""The review queues, and a reviewer's own answers."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from everdict_dagster.project import QueueKind
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.reports.links import Links
from everdict_dagster.server import api
from everdict_dagster.server.guard import Caller, Member, Viewer
from everdict_dagster.server.pages.rendering import Field, page, to

router = APIRouter()

_QUEUE = "/ui/review/{suite}/{evaluation}/{queue}"
_ANSWERS_A_PAGE = 50

Skip = Annotated[int, Query(ge=0, le=2**31)]
Listed = Annotated[list[str], Form(default_factory=list)]


def marked_modes(fields: list[str]) -> list[str]:
    """Of ticked boxes, or of one field with commas in it."""
    return [name.strip() for name in re.split("[,;]", ",".join(fields)) if name.strip()]


def _review_page(
    request: Request, caller: Caller, links: Links, queue: QueueKind, skip: int, run: str | None, **refused: object
) -> Response:
    judgments = caller.project.judgments
    review = judgments.review(links.suite, links.evaluation, queue)
    return page(
        request,
        "review.html",
        409 if refused else 200,
        step=review.step(skip, run),
        links=Links(links.suite, review.evaluation.name),
        queue=queue,
        form=review.form,
        skip=skip,
        classes=[one for one in judgments.classes() if one.suite in (None, links.suite)],
        as_typed="as_typed" in request.query_params,
        refused=refused,
    )


@router.get(_QUEUE)
def review(
    request: Request, suite: str, evaluation: str, queue: QueueKind, caller: Viewer, skip: Skip = 0, run: str = ""
) -> Response:
    return _review_page(request, caller, Links(suite, evaluation), queue, skip, run or None)


@router.post(_QUEUE)
def answer(
    request: Request,
    suite: str,
    evaluation: str,
    queue: QueueKind,
    caller: Member,
    run_id: Field,
    seen: Listed,
    verdict: Listed,
    modes: Listed,
    reason: Field = "",
    judge_class: Field = "",
    skip: Skip = 0,
) -> Response:
    """There is a `verdict` for each item that was asked about, in order, and empty where there is no answer."""
    links, reason = Links(suite, evaluation), reason.replace("\r\n", "\n")
    verdicts, marked = {place: said for place, said in enumerate(verdict) if said}, marked_modes(modes)
    try:
        caller.project.judgments.review(suite, evaluation, queue).answer(
            run_id, verdicts, reason, judge_class or None, seen, marked
        )
    except InputError as cause:
        return _review_page(request, caller, links, queue, skip, run_id, error=str(cause), reason=reason, modes=marked)
    return to(links.review(queue, skip=skip or None))


@router.post(f"{_QUEUE}/undo")
def undo(
    suite: str, evaluation: str, queue: QueueKind, caller: Member, run_id: Field, seen: Listed, skip: Skip = 0
) -> Response:
    caller.project.judgments.review(suite, evaluation, queue).undo(run_id, seen)
    return to(Links(suite, evaluation).review(queue, run=run_id, skip=skip or None))


@router.post("/ui/review/{suite}/{evaluation}/sample/draw")
def draw(suite: str, evaluation: str, caller: Member, size: Annotated[int, Form()]) -> Response:
    caller.project.judgments.draw_sample(suite, evaluation, size=size)
    return to(Links(suite, evaluation).review("sample"))


@router.get("/ui/answers")
def my_answers(request: Request, caller: Viewer, cursor: str | None = None) -> Response:
    found = caller.project.judgments.page(limit=_ANSWERS_A_PAGE, cursor=cursor, principal_id=caller.access.principal.id)
    return page(request, "answers.html", found=found)


@router.post("/ui/answers/withdraw")
def withdraw(caller: Member, judgment: Field) -> Response:
    api.unregister_judgment(judgment, caller)
    return to("/ui/answers")

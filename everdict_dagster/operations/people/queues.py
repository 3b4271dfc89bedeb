"""What people are asked to judge, and the sheets that carry it to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from everdict_dagster.judgments import sets
from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people.record import items_of
from everdict_dagster.operations.results.report import details, writing
from everdict_dagster.operations.results.sample import majority, whole_judgments
from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import Judgment, JudgmentFilter, Principal
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.reports.exports import write_csv
from everdict_dagster.reports.page import clipped

QueueKind: TypeAlias = Literal["runs", "items", "sample", "new", "disagreements"]

_SHEET_COLUMNS = (
    "evaluation",
    "case_id",
    "trial",
    "item",
    "participant",
    "task",
    "expected",
    "output",
    "verdict",
    "reason",
    "class",
)
_LONGEST_CELL = 30_000  # Excel's limit is 32,767


@dataclass(frozen=True)
class Question:
    run: Run
    item: OutputItem


def queue(context: Context, evaluation: Evaluation, kind: QueueKind) -> Iterator[Question]:
    store = context.store
    if kind in ("sample", "disagreements"):
        order = store.sample(evaluation) if kind == "sample" else _disputed(context, evaluation)
        found = {run.id: run for run in store.stream_runs(evaluation, set(order))}
        runs: Iterator[Run] = (found[run_id] for run_id in order if run_id in found)
    else:
        with store.read(evaluation) as reader:
            runs = store.stream_runs(evaluation, set(reader.run_ids()))
    for run in runs:
        if run.status == "completed":
            yield from (Question(run, item) for item in _asked(context, evaluation, run, kind))


@dataclass(frozen=True)
class ReviewStep:
    question: Question | None
    done: int
    total: int
    last: Judgment | None
    """The reviewer's latest answer in this queue."""
    last_result: RunDetail | None
    """What the judges made of that run, once the reviewer has nothing more to say of it."""


class Reviewer:
    """One person's way through queues."""

    def __init__(self, context: Context, principal: Principal) -> None:
        self._context, self._principal = context, principal
        self._keys = lru_cache(maxsize=8)(self._list_keys)

    def _list_keys(self, suite: str, name: str, kind: QueueKind, state: object) -> list[tuple[str, str]]:
        return [
            (ask.run.id, ask.item.key)
            for ask in queue(self._context, self._context.store.evaluation(suite, name), kind)
        ]

    def step(self, evaluation: Evaluation, kind: QueueKind, skip: int) -> ReviewStep:
        store, suite, name = self._context.store, evaluation.suite, evaluation.name
        judgments, card = (
            store.judgments.all(JudgmentFilter(suite=suite, evaluation=name)),
            store.scorecard(suite, name),
        )
        # A queue is listed again only when what it is made from has changed.
        state = (
            card.created_at if card else object(),
            len(store.sample(evaluation)),
            tuple(one.id for one in judgments if kind == "disagreements"),
        )
        keys = self._keys(suite, name, kind, state)
        mine = {
            (one.run_id, one.item.key): one
            for one in judgments
            if one.asserted_by == self._principal and not one.participant_id
        }
        waiting, in_queue = [key for key in keys if key not in mine], set(keys)
        last = next((one for key, one in mine.items() if key in in_queue), None)
        result = None
        if last and card and card.voters and all(run_id != last.run_id for run_id, _ in waiting):
            result = next(
                (one for one in details(self._context, card, {last.case_id}) if one.run.id == last.run_id), None
            )
        question = self._question(evaluation, *waiting[skip]) if skip < len(waiting) else None
        return ReviewStep(question, len(keys) - len(waiting), len(keys), last, result)

    def _question(self, evaluation: Evaluation, run_id: str, key: str) -> Question:
        [run] = self._context.store.stream_runs(evaluation, {run_id})
        return Question(run, next(item for item in items_of(self._context, evaluation, run)[0] if item.key == key))


def _asked(context: Context, evaluation: Evaluation, run: Run, kind: QueueKind) -> list[OutputItem]:
    items, left_out = items_of(context, evaluation, run)
    if kind not in ("items", "new"):
        return [item for item in items if item.rank is None]
    if left_out:
        raise InputError(f"Case {run.case.id}: {left_out[0]} Raise it under the suite's `items`.")
    if kind == "items":
        return items
    if run.case.judged is None:
        return []
    new = [
        found.item.pointer for found in sets.score_against(run.output, run.case.judged, k=1).matches if not found.label
    ]
    # Where people judge the elements of a list, the list as a whole is not a question.
    only_elements = (
        all(label.key not in ("answer", "output") for label in run.case.judged.outputs[0].items) and len(items) > 1
    )
    return [item for item in items if item.pointer in new and not (only_elements and item.rank is None)]


def _disputed(context: Context, evaluation: Evaluation) -> list[str]:
    """Runs on which people differ from the verdict or from each other."""
    card = context.store.scorecard(evaluation.suite, evaluation.name)
    if not (card and (judgments := whole_judgments(context, evaluation.suite, evaluation.name))):
        return []
    with context.store.read(evaluation, card.judges) as reader:
        verdicts = reader.run_verdicts(card.voting)
    weights = context.store.judgments.weights()
    return [
        run_id
        for run_id, (_, passed, _) in verdicts.items()
        if (group := judgments.get(run_id))
        and (len({one.verdict for one in group}) > 1 or passed not in (None, majority(group, weights)))
    ]


def export_sheets(
    context: Context, evaluation: Evaluation, kind: QueueKind, path: Path, reviewers: Sequence[str]
) -> list[Path]:
    """No verdict of a judge or of another person is shown, so that none can sway the reviewer."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: a sheet is written as .csv. It can come back as .csv or .xlsx.")
    paths = {
        reviewer: path.with_stem(path.stem + "-" + re.sub(r"[^\w.-]", "_", reviewer)) if len(reviewers) > 1 else path
        for reviewer in reviewers or [""]
    }
    if taken := [str(target) for target in paths.values() if target.exists()]:
        raise ConflictError(f"{', '.join(taken)} is already there, and may hold someone's work. Choose another name.")
    if len(set(paths.values())) < len(paths):
        raise InputError("Two reviewers' names give the same file name. Export their sheets one at a time.")
    questions = list(queue(context, evaluation, kind))
    if not questions:
        raise InputError(f"The queue {kind!r} of {evaluation.name!r} is empty.")
    for reviewer, target in paths.items():
        rows = (
            [evaluation.name, ask.run.case.id, ask.run.trial, ask.item.key, reviewer]
            + [
                clipped(text, _LONGEST_CELL)
                for text in (ask.run.case.task, ask.run.case.expected or "", ask.item.value)
            ]
            + ["", "", ""]
            for ask in questions
        )
        with writing(target):
            write_csv(target, _SHEET_COLUMNS, rows)
    return list(paths.values())

"""What people are asked to judge, and the sheets that carry it to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from everdict_dagster.judgments import sets
from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people.record import items_of
from everdict_dagster.operations.people.teaching import most_telling
from everdict_dagster.operations.results.sample import consensus, form_of, whole_judgments
from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.reports.exports import write_csv, writing
from everdict_dagster.reports.page import clipped
from everdict_dagster.store.run_index import PASSED, UNDECIDED, RunIndex, index_of

QueueKind = Literal["runs", "items", "sample", "new", "disagreements", "teach"]

OF_ITEMS = ("items", "new")

_TIE = 1e-9
_LONGEST_CELL = 30_000  # Excel's limit is 32,767


@dataclass(frozen=True)
class Question:
    run: Run
    item: OutputItem


def queue(context: Context, evaluation: Evaluation, kind: QueueKind) -> Iterator[Question]:
    order = run_order(context, evaluation, "runs" if kind in OF_ITEMS else kind)
    runs = context.store.stream_runs(evaluation, set(order))
    if kind in ("sample", "disagreements", "teach"):
        found = {run.id: run for run in runs}
        runs = (found[run_id] for run_id in order)
    for run in runs:
        items, left_out = items_of(context, evaluation, run)
        if left_out and kind in OF_ITEMS:
            raise InputError(f"Case {run.case.id}: {left_out[0]} Raise it under the suite's `items`.")
        yield from (Question(run, item) for item in _asked(run, items, kind))


def run_order(context: Context, evaluation: Evaluation, kind: QueueKind, *, settled_too: bool = False) -> list[str]:
    """The ids of the runs that the queue asks about."""
    if kind in OF_ITEMS:
        return list(item_keys(context, evaluation, kind))
    if kind == "disagreements":
        return _disputed(context, evaluation, settled_too)
    index = _index(context, evaluation)
    if kind == "teach":
        taken = {*context.store.sample(evaluation), *context.store.judgments.judged(evaluation, to_teach=False)}
        if not settled_too:
            taken.update(context.store.judgments.judged(evaluation, to_teach=True))
        return [one for one in index.facts.get("teach", lambda: most_telling(context, index)) if one not in taken]
    if kind == "sample":
        rows = (index.row_of.get(run_id) for run_id in context.store.sample(evaluation))
        return [index.run_ids[row] for row in rows if row is not None and index.has_output[row]]
    return index.facts.get("queue", lambda: [index.run_ids[row] for row in np.flatnonzero(index.has_output)])


def item_keys(context: Context, evaluation: Evaluation, kind: QueueKind) -> dict[str, set[str]]:
    """By run, what a page of items asks. A run whose only list is too long is there to say so."""

    def make() -> dict[str, set[str]]:
        order, found = run_order(context, evaluation, "runs"), {}
        for run in context.store.stream_runs(evaluation, set(order)):
            items, _, left_out = on_the_page(context, evaluation, run, kind)
            if items or left_out:
                found[run.id] = {item.key for item in items}
        return {run_id: found[run_id] for run_id in order if run_id in found}

    return _index(context, evaluation).facts.get(("queue", kind), make)


def on_the_page(
    context: Context, evaluation: Evaluation, run: Run, kind: QueueKind
) -> tuple[list[OutputItem], list[OutputItem], list[str]]:
    """The items that are asked about, the other elements of the run's lists, and what the limits left out."""
    items, left_out = items_of(context, evaluation, run) if run.status == "completed" else ([], [])
    if kind not in OF_ITEMS:
        return _asked(run, items, kind), [], []
    asked = [item for item in _asked(run, items, kind) if item.rank is not None or kind == "new"]
    return asked, [item for item in items if item.rank is not None and item not in asked], left_out


def _index(context: Context, evaluation: Evaluation) -> RunIndex:
    card = context.store.scorecard(evaluation.suite, evaluation.name)
    return index_of(context.store, evaluation, card.judges if card else [], card.voting if card else [])


def _asked(run: Run, items: list[OutputItem], kind: QueueKind) -> list[OutputItem]:
    if kind not in OF_ITEMS:
        return [item for item in items if item.rank is None]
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


def _disputed(context: Context, evaluation: Evaluation, settled_too: bool) -> list[str]:
    """Runs on which people differ from the verdict or from each other, until someone settles it."""
    index, judgments = _index(context, evaluation), context.store.judgments
    yes, no, lead = judgments.votes(evaluation, index.facts.get("ids", lambda: pa.array(index.run_ids, pa.string())))
    against_judges = np.where(index.verdicts == PASSED, lead < _TIE, lead > -_TIE) & (index.verdicts != UNDECIDED)
    is_disputed = (yes + no > 0) & ((yes * no > 0) | against_judges)
    if not (form := form_of(context, evaluation.suite)).is_yes_or_no:
        weights = judgments.weights()
        for run_id, group in whole_judgments(context, evaluation.suite, evaluation.name).items():
            if (row := index.row_of.get(run_id)) is not None:
                passed, verdict = consensus(group, weights, form).passed, index.verdicts[row]
                differs = passed is not None and verdict != UNDECIDED and passed != (verdict == PASSED)
                is_disputed[row] = differs or _are_apart(group)
    is_disputed[index.rows_of(judgments.settled(evaluation))] = settled_too
    return [index.run_ids[row] for row in np.flatnonzero(is_disputed).tolist()]


def _are_apart(group: list[Judgment]) -> bool:
    """By their choices, by pass and fail, or by half the scale or more."""
    grades = [one.grade for one in group if one.grade is not None]
    return (
        len({one.label for one in group if one.label}) > 1
        or {"yes", "no"} <= {one.verdict for one in group}
        or max(grades, default=0) - min(grades, default=0) >= 0.5 - _TIE
    )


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
    form = form_of(context, evaluation.suite)
    for reviewer, target in paths.items():
        rows = (_sheet_row(evaluation, kind, form, ask, reviewer) for ask in questions)
        columns = list(_sheet_row(evaluation, kind, form, questions[0], reviewer))
        with writing(target):
            write_csv(target, columns, (list(row.values()) for row in rows))
    return list(paths.values())


def _sheet_row(
    evaluation: Evaluation, kind: QueueKind, form: LabelForm, ask: Question, reviewer: str
) -> dict[str, Json]:
    case = ask.run.case
    shown = {"task": case.task, "expected": case.expected or "", "output": ask.item.value}
    row: dict[str, Json] = {"evaluation": evaluation.name, "case_id": case.id, "trial": ask.run.trial}
    row |= {"item": ask.item.key, "participant": reviewer}
    row |= {name: clipped(text, _LONGEST_CELL) for name, text in shown.items()}
    if form.is_yes_or_no:
        row["verdict"] = ""
    else:
        row |= {"answer_with": (form if ask.item.rank is None else LabelForm()).wanted, "label": ""}
    row |= {"reason": "", "class": "", "modes": ""}
    if form.modes:
        row["modes_to_choose_from"] = "; ".join(form.modes)
    if kind == "teach":
        row["queue"] = kind
    return row

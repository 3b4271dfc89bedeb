"""Sheets of judgments, as people fill them in."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.columns import Columns, is_blank
from everdict_dagster.importers.datasets import id_text
from everdict_dagster.importers.label_columns import modes_in
from everdict_dagster.importers.run_tables import trial_number
from everdict_dagster.importers.tables import Row, read_rows
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import first_problem
from everdict_dagster.records.data.judgments import NewJudgment
from everdict_dagster.records.specs.label_form import LabelForm

_COLUMNS = {
    "evaluation": ("evaluation",),
    "case_id": ("case_id", "case"),
    "trial": ("trial",),
    "item": ("item", "item_key"),
    "verdict": ("verdict", "label", "value", "rating"),
    "reason": ("reason",),
    "class": ("class", "judge_class", "judge_class_id"),
    "participant": ("participant", "participant_id", "reviewer"),
    "task": ("task",),
    "modes": ("modes", "failure_modes"),
    "queue": ("queue",),
    "teaches": ("teaches",),
    "settles": ("settles",),
}
_GUARDED = re.compile(r"'(?=['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")  # what our export put before a formula


def typed_text(value: Json) -> str:
    text = id_text(value)
    return text[1:] if _GUARDED.match(text) else text


def read_judgments(path: Path, suite: str, form: LabelForm) -> Iterator[tuple[str, NewJudgment | None]]:
    """None for a row with no answer. The answer is as typed, since its item decides which form it is in."""
    columns = Columns(_COLUMNS, {})
    for row in read_rows(path, ["verdict", "case_id"]):
        fields, _ = columns.split(row)
        if "verdict" not in fields:
            raise columns.missing(row, "verdict")
        if "item_value" in row.values:
            fields["verdict"] = _answer_of_judgment(row, form)
        cells = {name: typed_text(value) for name, value in fields.items() if not is_blank(value)}
        if "verdict" not in cells:
            if modes_in(fields.get("modes")):
                raise InputError(f"{row.place}: the row has a failure mode, but no answer.")
            yield row.place, None
            continue
        for name in ("evaluation", "case_id"):
            if name not in cells:
                raise InputError(f"{row.place}: `{name}` is empty.") if name in fields else columns.missing(row, name)
        given = {name: cells.get(name) for name in ("evaluation", "case_id", "reason")} | {
            "label": typed_text(unformatted(fields["verdict"])),
            "modes": modes_in(fields.get("modes")),
            "teaches": cells.get("queue") == "teach" or cells.get("teaches", "").lower() == "true",
            "settles": cells.get("settles", "").lower() == "true",
            "suite": suite,
            "trial": trial_number(row, cells.get("trial")),
            "item": {"key": cells["item"]} if "item" in cells else None,
            "judge_class_id": cells.get("class"),
            "participant_id": cells.get("participant"),
        }
        try:
            yield row.place, NewJudgment.model_validate(given)
        except ValidationError as cause:
            raise InputError(f"{row.place}: {first_problem(cause, given)[1]}") from cause


def _answer_of_judgment(row: Row, form: LabelForm) -> Json:
    """A frame of judgments has each answer up to three times, and an edit to any of them must not be passed over."""
    given = {name: row.values[name] for name in ("label", "value", "verdict") if not is_blank(row.values.get(name))}
    if not given:
        return None
    first, *others = given
    try:
        answer = form.read(typed_text(given[first])) if others else None
    except InputError:
        return given[first]  # recording it says what is wrong
    for name in others:
        if given[name] != getattr(answer, name) and typed_text(given[name]) != typed_text(getattr(answer, name)):
            raise InputError(f"{row.place}: its `{name}` does not go with its `{first}`. Drop the column `{name}`.")
    return given[first]

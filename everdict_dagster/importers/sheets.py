"""Sheets of judgments and of golden labels, as people fill them in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.columns import Columns, is_blank
from everdict_dagster.importers.datasets import cell_text, id_text
from everdict_dagster.importers.label_columns import modes_in
from everdict_dagster.importers.run_tables import trial_number
from everdict_dagster.importers.tables import Row, read_rows
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import first_problem
from everdict_dagster.records.data.judgments import NewJudgment, Verdict

_COLUMNS = {
    "evaluation": ("evaluation",),
    "case_id": ("case_id", "case"),
    "trial": ("trial",),
    "item": ("item", "item_key"),
    "verdict": ("verdict",),
    "reason": ("reason",),
    "class": ("class", "judge_class"),
    "participant": ("participant", "participant_id", "reviewer"),
    "task": ("task",),
}
_VERDICTS: dict[str, Verdict] = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "pass"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "fail"), "no"),
}
_OF_JUDGMENTS = {
    "verdict": ("verdict", "label", "value", "rating"),
    "modes": ("modes", "failure_modes"),
    "queue": ("queue",),
}
_GUARDED = re.compile(r"'(?=['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")  # what our export put before a formula


@dataclass(frozen=True)
class GoldenLabel:
    place: str
    case_id: str
    item: str
    verdict: Verdict
    reason: str | None
    task: str | None


def _filled_rows(path: Path, required: tuple[str, ...]) -> Iterator[tuple[Row, dict[str, Json] | None]]:
    """Each row's cells as text, or None for a row whose verdict is blank."""
    columns = Columns(_COLUMNS, {})
    for row in read_rows(path, ["verdict", "case_id"]):
        fields, _ = columns.split(row)
        if "verdict" not in fields:
            raise columns.missing(row, "verdict")
        if is_blank(fields["verdict"]):
            yield row, None
            continue
        cells = {name: _text(value) for name, value in fields.items() if not is_blank(value)}
        for name in required:
            if name not in cells:
                raise InputError(f"{row.place}: `{name}` is empty.") if name in fields else columns.missing(row, name)
        if (verdict := _VERDICTS.get(_text(unformatted(fields["verdict"])).lower())) is None:
            raise InputError(f"{row.place}: the verdict must be yes or no, not {cell_text(fields['verdict'])[:60]!r}.")
        yield row, cells | {"verdict": verdict}


def _text(value: Json) -> str:
    text = id_text(value)
    return text[1:] if _GUARDED.match(text) else text


def read_judgments(path: Path, suite: str) -> Iterator[tuple[str, NewJudgment | None]]:
    """None for a row with no answer. The answer is as typed, since its item decides which form it is in."""
    columns = Columns(_COLUMNS | _OF_JUDGMENTS, {})
    for row in read_rows(path, ["verdict", "case_id"]):
        fields, _ = columns.split(row)
        if "verdict" not in fields:
            raise columns.missing(row, "verdict")
        cells = {name: _text(value) for name, value in fields.items() if not is_blank(value)}
        if "verdict" not in cells:
            if modes_in(fields.get("modes")):
                raise InputError(f"{row.place}: the row has a failure mode, but no answer.")
            yield row.place, None
            continue
        for name in ("evaluation", "case_id"):
            if name not in cells:
                raise InputError(f"{row.place}: `{name}` is empty.") if name in fields else columns.missing(row, name)
        given = {name: cells.get(name) for name in ("evaluation", "case_id", "reason")} | {
            "label": _text(unformatted(fields["verdict"])),
            "modes": modes_in(fields.get("modes")),
            "teaches": cells.get("queue") == "teach",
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


def read_golden_labels(path: Path) -> Iterator[GoldenLabel]:
    for row, cells in _filled_rows(path, ("case_id", "item")):
        if cells:
            yield GoldenLabel(
                row.place, cells["case_id"], cells["item"], cells["verdict"], cells.get("reason"), cells.get("task")
            )

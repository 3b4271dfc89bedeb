"""Golden labels: a verdict, a grade of relevance or both on each item of a case, with no run behind them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from everdict_dagster.importers.columns import Columns, is_blank
from everdict_dagster.importers.datasets import cell_text
from everdict_dagster.importers.sheets import typed_text
from everdict_dagster.importers.tables import Row, read_rows
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json

_COLUMNS = {
    "case_id": ("case_id", "case"),
    "item": ("item", "item_key"),
    "verdict": ("verdict",),
    "grade": ("grade", "relevance"),
    "reason": ("reason",),
    "task": ("task",),
}
_VERDICTS: dict[str, Literal["yes", "no"]] = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "pass"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "fail"), "no"),
}
_TIES = ("tie", "neither")


@dataclass(frozen=True)
class GoldenLabel:
    place: str
    case_id: str
    item: str
    verdict: Literal["yes", "no"]
    grade: float | None
    reason: str | None
    task: str | None


def read_golden_labels(path: Path) -> Iterator[GoldenLabel]:
    """A row with neither a verdict nor a grade is passed over."""
    columns, is_graded = Columns(_COLUMNS, {}), None
    for row in read_rows(path, ["verdict", "case_id"]):
        fields, _ = columns.split(row)
        if "verdict" not in fields and "grade" not in fields:
            raise columns.missing(row, "verdict")
        filled = {name: value for name, value in fields.items() if not is_blank(value)}
        if "verdict" not in filled and "grade" not in filled:
            continue
        for name in ("case_id", "item"):
            if name not in filled:
                raise InputError(f"{row.place}: `{name}` is empty.") if name in fields else columns.missing(row, name)
        if is_graded not in (None, "grade" in filled):
            raise InputError(f"{row.place}: some labels have a grade and some have none. Grade all of them, or none.")
        is_graded = "grade" in filled
        grade = _grade(row, filled["grade"]) if is_graded else None
        text = {name: typed_text(value) for name, value in filled.items()}
        said = (grade, text.get("reason"), text.get("task"))
        if text.get("verdict", "").lower() in _TIES:  # one opinion on each side
            yield GoldenLabel(row.place, text["case_id"], text["item"], "yes", *said)
            yield GoldenLabel(row.place, text["case_id"], text["item"], "no", grade, None, None)
        else:
            verdict = _verdict(row, filled.get("verdict"), grade)
            yield GoldenLabel(row.place, text["case_id"], text["item"], verdict, *said)


def _grade(row: Row, value: Json) -> float:
    try:
        grade = float(typed_text(unformatted(value)))
    except ValueError:
        grade = math.nan
    if not 0 <= grade < math.inf:
        raise InputError(f"{row.place}: the grade must be a number from 0 up, not {cell_text(value)[:60]!r}.")
    return grade


def _verdict(row: Row, value: Json, grade: float | None) -> Literal["yes", "no"]:
    if value is None:
        return "yes" if grade else "no"
    if (verdict := _VERDICTS.get(typed_text(unformatted(value)).lower())) is None:
        advice = " For graded relevance, name the column `grade`." if cell_text(value).isdigit() else ""
        raise InputError(f"{row.place}: the verdict must be yes, no or tie, not {cell_text(value)[:60]!r}.{advice}")
    if verdict == "yes" and grade == 0:
        raise InputError(f"{row.place}: the verdict is yes, but the grade is 0.")
    return verdict

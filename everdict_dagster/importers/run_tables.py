"""Tables of outputs or conversations to runs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from everdict_dagster.importers.columns import Columns, Source, is_blank
from everdict_dagster.importers.datasets import build_case, cell_text, check_id, id_text, structured_field
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.tables import Row
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.json import ABSENT, Json, as_text
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.data.traces import Event

SCORE_PREFIX = "score."

RUN_COLUMNS = {
    "caseId": ("case_id", "id", "task_id", "sample_id"),
    "trial": ("trial", "epoch", "repetition"),
    "task": ("task", "question", "prompt", "query", "instruction", "problem", "input"),
    "output": (
        "output",
        "response",
        "completion",
        "prediction",
        "actual_output",
        "model_output",
        "model_answer",
        "actual",
        "answer",
    ),
    "expected": (
        "expected",
        "expected_output",
        "expected_answer",
        "ideal",
        "target",
        "reference",
        "ground_truth",
        "answer",
    ),
    "messages": ("messages", "conversation", "trajectory", "traj"),
    "milestones": ("milestones",),
    "tags": ("tags",),
    "metadata": ("metadata",),
}


class NoOutputError(InputError):
    """A row has nothing that makes it a run, so its file may not be a table at all."""


class RunTable:
    """Rows are numbered across all files, and before `where` leaves any out."""

    def __init__(self, mapping: Mapping[str, str], where: Mapping[str, str]) -> None:
        self.columns = Columns(RUN_COLUMNS, mapping, prefix=SCORE_PREFIX)
        self._where = {Source(source): wanted for source, wanted in where.items()}
        self._mapped_metrics = [field for field in self.columns.mapped if field.startswith(SCORE_PREFIX)]
        self._rows = 0
        self._has_ids: bool | None = None
        for field in self._mapped_metrics:
            if field.removeprefix(SCORE_PREFIX).partition(":")[0] in ("judge", "verdict"):
                raise InputError(f"`{field}`: the metric names `verdict`, `judge` and `judge:...` are reserved.")

    @property
    def needed(self) -> list[str]:
        return self.columns.names_for("output", "messages", *self._mapped_metrics)

    def read(self, rows: Iterable[Row]) -> Iterator[Recorded]:
        for row in rows:
            self._rows += 1
            if all(_matches(row, source, wanted) for source, wanted in self._where.items()):
                yield self._recorded(row)

    def _recorded(self, row: Row) -> Recorded:
        fields, others = self.columns.split(row)
        for name in ("caseId", "trial", "task", "output", "messages"):
            if source := self.columns.mapped.get(name):
                if name not in fields:
                    raise self.columns.missing(row, name)
                if name in ("output", "messages"):
                    others.pop(source.column, None)  # it is in the trace, and can be large
        fields |= {name: others.pop(name) for name in list(others) if name.startswith(SCORE_PREFIX)}
        metrics = dict.fromkeys([*self._mapped_metrics, *(name for name in fields if name.startswith(SCORE_PREFIX))])
        if not (metrics or fields.keys() & {"output", "messages"}):
            raise NoOutputError(str(self.columns.missing(row, "output")))

        self._has_ids = check_id(row, fields.get("caseId"), self._has_ids)
        if (
            row.all_text
            and "task" in fields
            and all(is_blank(fields.get(name)) for name in ("task", "output", "messages"))
        ):
            raise InputError(f"{row.place}: the row has no task and no output. If it is a total or a note, remove it.")
        trace, output = _trace(row, fields)
        if fields.get("messages") and not is_blank(others.get("system")):  # Anthropic keeps it beside the messages
            trace.insert(0, traces.message("system", chat.text_of(others["system"])))
        has_task = not is_blank(fields.get("task"))
        if not has_task or chat.is_conversation(fields["task"]):
            fields["task"] = traces.first_request(trace)
        case_id = fields["caseId"] if self._has_ids else self._rows - 1
        case = build_case(row, fields | {"id": case_id, "messages": None}, others)
        run = Run(case, trace, output, has_fixed_task=has_task or not self._has_ids)
        scores = [recorded_score(row.place, name.removeprefix(SCORE_PREFIX), fields.get(name)) for name in metrics]
        return Recorded(row.place, run, trial_number(row, fields.get("trial")), self._has_ids, scores)


def _matches(row: Row, source: Source, wanted: str) -> bool:
    value = source.read(row)
    if value is ABSENT:
        raise InputError(f"{row.place}: there is no {source.text!r} to filter on.{suggest(source.column, row.values)}")
    return wanted in (cell_text(value), id_text(value))


def _trace(row: Row, fields: dict[str, Json]) -> tuple[list[Event], Json]:
    task, output = fields.get("task"), fields.get("output")
    messages = structured_field(row, fields, "messages")
    if messages is None and type(task) is type(output) is str and not is_blank(task):  # by far the commonest row
        return [traces.message("user", task), traces.message("assistant", output)], output
    if messages is None and not is_blank(task):
        messages = task if chat.is_conversation(task) else [{"role": "user", "content": cell_text(task)}]
    try:
        trace = chat.to_events(messages or [])
        if chat.is_conversation(output):
            trace, output = trace + chat.to_events(output), None
    except ValueError as cause:
        raise InputError(f"{row.place}: {cause}.") from cause
    if len(trace) > 2:
        chat.separate_reused_ids(trace)
    answer = traces.final_answer(trace)
    if is_blank(output) and (answer is not None or "output" not in fields):
        return trace, answer
    output = "" if is_blank(output) and not isinstance(output, str) else output
    if as_text(output) != answer:
        trace.append(traces.message("assistant", as_text(output)))
    return trace, output


def trial_number(row: Row, value: Json) -> int | None:
    if is_blank(value):
        return None
    with suppress(ValueError):
        if (number := float(cell_text(value))).is_integer() and 0 <= number < 1e9:
            return int(number)
    raise InputError(f"{row.place}: the trial must be a whole number from 0, not {as_text(value)[:60]!r}.")


def recorded_score(place: str, metric: str, value: Json) -> Score:
    text = "" if is_blank(value) else cell_text(unformatted(value)).strip().lower()
    if text in ("", "nan"):
        return Score.not_recorded(metric)
    try:
        number = float(text == "true") if text in ("true", "false") else float(text)
    except ValueError:
        number = math.inf
    if not math.isfinite(number):
        hint = " Write decimals with a point." if "," in text else ""
        raise InputError(
            f"{place}: the score {metric!r} must be a number, true, false or empty, not {as_text(value)[:60]!r}.{hint}"
        )
    return Score(metric, number)

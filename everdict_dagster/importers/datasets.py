"""Rows to cases."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.case_images import mapped_images, split_message, take_images
from everdict_dagster.importers.choices import AnswerKey, Question, question_of
from everdict_dagster.importers.columns import Columns, is_blank
from everdict_dagster.importers.earlier_turns import sendable
from everdict_dagster.importers.layouts import apply_layouts, single_questions
from everdict_dagster.importers.tables import Row, read_rows, row_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.base.record import first_problem, scalar_text
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.cases import EXPECTED_COLUMNS, TASK_COLUMNS, Case
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.specs.datasets import DatasetSpec

CASE_COLUMNS = {
    "id": ("id", "case_id"),
    "task": TASK_COLUMNS,
    "input": ("input", "inputs"),
    "messages": ("messages",),
    "choices": (),  # found among the other columns, where they also stay
    "images": (),
    "expected": EXPECTED_COLUMNS,
    "milestones": ("milestones",),
    "tags": ("tags",),
    "metadata": ("metadata",),
    "timeoutSec": ("timeout_sec",),
}
EVERDICT_FIELDS = ("env", "graders", "image", "resources", "network", "fixtures", "placement")


def columns_of(spec: DatasetSpec) -> Columns:
    mapped = {("id" if field in ("caseId", "case_id") else field): source for field, source in spec.columns.items()}
    return Columns(CASE_COLUMNS, mapped)


def read_cases(spec: DatasetSpec, folder: Path) -> Iterator[Case]:
    columns = columns_of(spec)
    beside = [(folder / spec.path).parent, folder] if spec.path else [folder]

    def rows() -> Iterator[tuple[Row, dict[str, Json], dict[str, Json]]]:
        for row in single_questions(_rows(spec, folder, columns.names_for("task", "input", "messages"))):
            fields, others = columns.split(row)
            try:
                apply_layouts(row, fields, others, columns.mapped)
            except chat.UnknownFormError as cause:
                raise InputError(f"{row.place}: {cause}.") from cause
            yield row, fields, others

    key = AnswerKey(lambda: filter(None, (_question(row, fields) for row, fields, _ in rows())), spec.choices_by)
    places: dict[str, str] = {}
    has_ids = None
    for number, (row, fields, others) in enumerate(rows()):
        has_ids = check_id(row, fields.get("id"), has_ids)
        question = _question(row, fields)
        fields["choices"] = question and question.choices
        if question:
            fields["expected"] = key.expected(question)
        if "images" in columns.mapped:
            fields["images"] = mapped_images(row.place, fields.get("images"), beside)
        else:
            fields["images"] = take_images(row.place, others, beside)
        _settle_task(row, fields, columns)
        case = build_case(row, fields if has_ids else fields | {"id": number}, others)
        if case.id in places:
            raise InputError(f"{row.place}: the case id {case.id!r} is already used at {places[case.id]}.")
        places[case.id] = row.place.rpartition(", ")[2]
        yield case
    columns.check_all_seen()
    if not places:
        raise InputError(f"{folder / spec.path if spec.path else f'The dataset {spec.id!r}'} has no cases.")


def _rows(spec: DatasetSpec, folder: Path, needed: list[str]) -> Iterable[Row]:
    if spec.path is not None:
        return read_rows(folder / (f"{spec.path}#{spec.sheet}" if spec.sheet else spec.path), needed)
    values = (case.to_json() if isinstance(case, Case) else case for case in spec.cases or [])
    return (row_of(f"The dataset {spec.id!r}, case {n}", value) for n, value in enumerate(values, 1))


def _question(row: Row, fields: dict[str, Json]) -> Question | None:
    if is_blank(choices := fields.get("choices")) or choices == []:
        return None
    return question_of(row.place, choices, fields.get("expected"))


def check_id(row: Row, case_id: Json, others_have_ids: bool | None) -> bool:
    """All rows have an id or none has: a row number could collide with an id."""
    has_id = not is_blank(case_id)
    if others_have_ids not in (None, has_id):
        mine, theirs = ("a", "none") if has_id else ("no", "one")
        raise InputError(f"{row.place}: this row has {mine} case id, but earlier rows have {theirs}.")
    return has_id


def _settle_task(row: Row, fields: dict[str, Json], columns: Columns) -> None:
    """The task may be the last turn of a conversation, or the input."""
    if "task" in columns.mapped and "task" not in fields:
        raise columns.missing(row, "task")
    if not fields.keys() & {"task", "input", "messages"}:
        raise columns.missing(row, "task")
    earlier = fields["messages"] = structured_field(row, fields, "messages") or []
    if is_blank(fields.get("task")) and not earlier:
        given = fields.get("input")
        fields["task"] = given if isinstance(decoded(given), dict) else fields.pop("input", None)
    task = fields.get("task")
    if chat.is_conversation(turns := decoded(task)) or (is_blank(task) and (turns := earlier)):
        if chat.role_of(turns[-1]) not in ("user", "system"):
            raise InputError(f"{row.place}: the last message must be the user's, since it is the task.")
        text, images = split_message(row.place, turns[-1])
        fields["messages"], fields["images"] = turns[:-1], images + fields["images"]
        fields["task"] = "[image]" if images and is_blank(text) else text
    if is_blank(fields.get("task")):
        raise InputError(f"{row.place}: the task is empty.")


def structured_field(row: Row, fields: dict[str, Json], name: str) -> Json:
    """A list or an object, which a table often keeps as JSON text."""
    value = fields.get(name)
    if is_blank(value):
        return None
    value = decoded(value)
    expected = dict if name == "metadata" else list
    if not isinstance(value, expected):
        wanted = "object" if expected is dict else "list"
        raise InputError(f"{row.place}: `{name}` must be a JSON {wanted}, not {as_text(value)[:60]!r}.")
    return value


def cell_text(value: Json) -> str:
    return value if type(value) is str else as_text(scalar_text(value))


def id_text(value: Json) -> str:
    """pandas writes whole numbers as `3.0` once a column has a gap."""
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole else cell_text(value).strip()


def build_case(row: Row, fields: dict[str, Json], others: dict[str, Json]) -> Case:
    data = {name: value for name, value in fields.items() if name in CASE_COLUMNS and not is_blank(value)}
    data["id"], data["task"] = id_text(data["id"]), cell_text(data.get("task", ""))
    if "expected" in data:
        data["expected"] = cell_text(data["expected"])
    if "input" in data and row.all_text:
        data["input"] = decoded(data["input"])
    if "tags" in data:
        data["tags"] = _tags_in(decoded(data["tags"]))
    if "milestones" in data:
        data["milestones"] = structured_field(row, data, "milestones")
    if others and _is_everdict_case(others):  # else `image` is just a column
        data |= {name: decoded(value) for name in EVERDICT_FIELDS if not is_blank(value := others.pop(name, None))}
    if "metadata" in data:
        others = others | structured_field(row, data, "metadata")
        del data["metadata"]
    if others:
        data["metadata"] = dict(sorted(others.items()))  # so that the order of columns changes no digest
    try:
        if "messages" in data:
            data["messages"] = sendable(data["messages"])
        return Case.model_validate(data, context={"lenient": row.place})
    except ValidationError as cause:
        raise InputError(f"{row.place}: {first_problem(cause, data)[1]}") from cause
    except ValueError as cause:
        raise InputError(f"{row.place}: {cause}.") from cause


def _tags_in(value: Json) -> list[Json]:
    if isinstance(value, str):
        return [tag.strip() for tag in re.split("[,;]", value) if tag.strip()]
    return value if isinstance(value, list) else [value]


def _is_everdict_case(columns: dict[str, Json]) -> bool:
    env = decoded(columns.get("env"))
    return (isinstance(env, dict) and "kind" in env) or isinstance(decoded(columns.get("graders")), list)

"""The layouts of other tools' exports and of public benchmarks, as our fields. The columns stay in the metadata."""

import re
from collections.abc import Collection, Iterable, Iterator

from everdict_dagster.importers.choices import lettered_in, with_first_moved
from everdict_dagster.importers.columns import is_blank
from everdict_dagster.importers.tables import Row, row_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.cases import CHOICE_LETTERS, EXPECTED_COLUMNS, TASK_COLUMNS

_FLATTENED = re.compile(r"(input|output)s?[._](.+)", re.IGNORECASE)
_ONE_CHOICE = re.compile(r"(?:option|choice)?([a-z])|(?:option|choice|ending)(\d)")
_CHOICES, _OPTIONS = ("choices", "mc1_targets", "target_scores"), ("options", "endings")
_ANSWER_KEYS = ("answer_key", "label", "gold", "correct", "correct_answer", "answer_index", "answer_idx")


def single_questions(rows: Iterable[Row]) -> Iterator[Row]:
    """SQuAD nests its questions in paragraphs, and those in articles."""
    for row in rows:
        paragraphs = row.values.get("paragraphs")
        if not (isinstance(paragraphs, list) and paragraphs and all(map(_has_questions, paragraphs))):
            yield row
            continue
        questions = ((paragraph, asked) for paragraph in paragraphs for asked in paragraph["qas"])
        for number, (paragraph, asked) in enumerate(questions, 1):
            one = row_of(f"{row.place} question {number}", asked)
            yield Row(one.place, {"title": row.values.get("title"), "context": paragraph.get("context")} | one.values)


def _has_questions(paragraph: Json) -> bool:
    return isinstance(paragraph, dict) and isinstance(paragraph.get("qas"), list)


def apply_layouts(row: Row, fields: dict[str, Json], others: dict[str, Json], mapped: Collection[str]) -> None:
    """Adds to `fields` what the other columns hold. What the user has mapped stays."""
    columns = {column_key(name): value for name, value in others.items()}
    found = _example(row, fields, others, columns)
    found |= _multiple_choice(fields | found, columns) or _extractive(fields, columns)
    if found.get("choices") and found["choices"] is _named(columns, ("mc1_targets",)):
        found["choices"] = with_first_moved(found["choices"])
    is_alpaca = "output" in columns and "instruction" in map(column_key, row.values)
    if is_alpaca and "expected" not in fields | found:
        found["expected"] = columns["output"]
    fields |= {name: value for name, value in found.items() if name not in mapped}


def _named(values: dict[str, Json], names: Iterable[str]) -> Json:
    by_key = {column_key(name): value for name, value in values.items()}
    return next((by_key[key] for key in map(column_key, names) if key in by_key), None)


def _example(row: Row, fields: dict[str, Json], others: dict[str, Json], columns: dict[str, Json]) -> dict[str, Json]:
    """LangSmith and Phoenix keep an example as an object of inputs and one of outputs. Their CSV flattens both."""
    if fields.keys() & {"task", "messages"}:
        return {}
    found: dict[str, Json] = {}
    inputs, outputs = chat.decoded(fields.get("input")), chat.decoded(columns.get("outputs", columns.get("output")))
    if "input" not in fields:
        flat = [(match, value) for name, value in others.items() if (match := _FLATTENED.fullmatch(name))]
        inputs, outputs = (
            {m[2]: chat.decoded(v) for m, v in flat if m[1].lower() == side} for side in ("input", "output")
        )
        if not inputs:
            return {}
        found["input"] = inputs
        if "id" not in fields and "exampleid" in columns:
            found["id"] = columns["exampleid"]
    elif not isinstance(inputs, dict) or "expected" in fields:
        return {}
    elif "outputs" not in columns and not (isinstance(outputs, dict) and _named(inputs, (*TASK_COLUMNS, "messages"))):
        return {}  # a flow's input

    found |= _asked(row, inputs)
    return found if "expected" in fields else found | {"expected": _reference(outputs)}


def _asked(row: Row, inputs: dict[str, Json]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    task = _named(inputs, (*TASK_COLUMNS, "input", "user_input"))
    if task is None and len(inputs) == 1:
        [task] = inputs.values()
    if "messages" in inputs:
        found |= {"messages": inputs["messages"], "input": {k: v for k, v in inputs.items() if k != "messages"} or None}
    if (isinstance(task, str) or chat.is_conversation(task)) and task is not inputs.get("messages"):
        if is_blank(task):
            raise InputError(f"{row.place}: the task is empty.")
        found["task"] = task
        if not isinstance(task, str):
            found["input"] = {name: value for name, value in inputs.items() if value is not task} or None
    if isinstance(choices := structure_in(inputs.get("choices")), list):
        found["choices"] = choices
    return found


def _reference(outputs: Json) -> Json:
    if isinstance(outputs, dict) and not chat.is_message(outputs):
        named = _named(outputs, (*EXPECTED_COLUMNS, "output"))
        if len(outputs) <= 1:
            outputs = next(iter(outputs.values()), None)
        elif named is not None:
            outputs = named
    turns = [outputs] if isinstance(outputs, dict) else outputs
    return (chat.is_conversation(turns) and chat.said_in(turns[-1])) or outputs


def _multiple_choice(fields: dict[str, Json], columns: dict[str, Json]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    choices = fields.get("choices")
    if isinstance(task := fields.get("task"), dict) and task.keys() >= {"stem", "choices"}:  # ARC, CommonsenseQA
        found["task"], choices = task["stem"], task["choices"]
    if is_blank(choices):
        choices = _named(columns, _CHOICES)
    if is_blank(choices):
        choices = _options(structure_in(_named(columns, _OPTIONS))) or _one_in_each_column(columns)
    if is_blank(choices) or choices == []:
        return {"choices": None} if "choices" in fields else {}
    if not fields.keys() & {"task", "input", "messages"} and (stem := _named(columns, ("ctx", "question_stem"))):
        found["task"] = stem
    if is_blank(fields.get("expected")):
        found["expected"] = _named(columns, _ANSWER_KEYS)
    if "task" in fields and "input" not in fields and not is_blank(columns.get("passage")):  # AGIEval
        found["input"] = columns["passage"]
    return found | {"choices": choices}


def may_hold_choices(column: str) -> bool:
    key = column_key(column)
    return key in map(column_key, (*_CHOICES, *_OPTIONS)) or _ONE_CHOICE.fullmatch(key) is not None


def choices_among(columns: dict[str, Json]) -> Json:
    """What a row of recorded runs says that the agent chose from, if anything."""
    by_key = {column_key(name): value for name, value in columns.items()}
    return _multiple_choice({}, by_key).get("choices")


def _options(value: Json) -> Json:
    """`options` may as well be an agent's settings."""
    value = lettered_in(value) if isinstance(value, str) else value
    is_lettered = isinstance(value, dict) and "".join(value).upper() == CHOICE_LETTERS[: len(value)]
    is_list = isinstance(value, list) and not any(isinstance(option, dict | list) for option in value)
    return value if (is_lettered or is_list) and len(value) > 1 else None


def _one_in_each_column(columns: dict[str, Json]) -> Json:
    """`A`, `B`, `C`, or `option_a`, or `choice1`. Two columns `a` and `b` are more often operands."""
    named = {key: match[1] or match[2] for key in sorted(columns) if (match := _ONE_CHOICE.fullmatch(key))}
    marks = "".join(named.values())
    least = 3 if all(len(key) == 1 for key in named) else 2
    if len(marks) < least or not any(
        run.startswith(marks) for run in (CHOICE_LETTERS.lower(), "0123456789", "123456789")
    ):
        return None
    if least == 3 and not all(isinstance(columns[key], str | None) for key in named):
        return None
    choices = [columns[key] for key in named]
    while choices and is_blank(choices[-1]):
        choices.pop()
    return choices


def _extractive(fields: dict[str, Json], columns: dict[str, Json]) -> dict[str, Json]:
    """SQuAD: the accepted answers are spans of a passage, which the agent must be given."""
    answers = chat.decoded(columns.get("answers"))
    if "expected" in fields or "context" not in columns:
        return {}
    if isinstance(answers, list) and all(isinstance(answer, dict) and "text" in answer for answer in answers):
        answers = {"text": [answer["text"] for answer in answers]}
    if not (isinstance(answers, dict) and isinstance(answers.get("text"), list)):
        return {}
    accepted = list(dict.fromkeys(map(str, answers["text"])))
    expected = accepted[0] if len(accepted) == 1 else accepted
    return {"expected": expected or None, "input": fields.get("input", columns["context"])}

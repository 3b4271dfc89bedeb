"""The columns that runs are sliced, filtered and sorted by: the dataset's own, each metric, and facts of the run."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import get_args

import numpy as np
from jsonpointer import escape

from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.base.record import scalar_text
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.runs import RunStatus
from everdict_dagster.records.data.scores import Score
from everdict_dagster.reports.page import outcome_of
from everdict_dagster.store import run_facts
from everdict_dagster.store.reader import Reader
from everdict_dagster.store.run_index import Rows, RunIndex

type Values = dict[str, Json]
"""By run id. A list is several values."""

OF_THE_RUN = "run:"
"""Before a fact's name, it tells it from a column of the dataset's that has the same."""
_MOST_NUMBERS = 12
"""With more than these, numbers are put into ranges."""
_RANGES = 5
_DEEPEST = 3
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-?[0-9]{1,2})?")  # 02100 is a code
_LONGEST_VALUE = 120


def tool_use(index: RunIndex) -> dict[str, run_facts.ToolUse]:
    return index.read("tools", run_facts.tool_use)


def _stored(column: str) -> Callable[[RunIndex], Values]:
    return lambda index: index.read(("run", column), lambda reader: run_facts.of_run(reader, column))


def _of_case(pointer: str, index: RunIndex) -> Values:
    return index.read(("case", pointer), lambda reader: run_facts.of_case(reader, pointer))


_FACTS: dict[str, Callable[[RunIndex], Values]] = {
    "tag": _stored("tags"),
    "tool": lambda index: {run_id: use.names for run_id, use in tool_use(index).items()},
    "last_tool": lambda index: {run_id: use.names[-1:] for run_id, use in tool_use(index).items()},
    "tool_calls": _stored("tool_calls"),
    "duration_ms": _stored("duration_ms"),
    "usd": _stored("usd"),
    "status": _stored("status"),
    "trial": _stored("trial"),
    "expected": partial(_of_case, "/expected"),
    "case": _stored("case_id"),
}
_OTHER_SPELLINGS = {"tags": "tag", "tools": "tool", "case_id": "case", "id": "case"}


def column_names(opened: Opened) -> dict[str, list[str]]:
    """Those worth offering, under a heading each."""
    own = [name for name, (_, is_short) in _own_columns(opened.index).items() if is_short]
    facts = [OF_THE_RUN + name if name in _own_columns(opened.index) else name for name in _FACTS]
    return {"Run": facts, "Dataset": own, "Judges": [metric.metric for metric in opened.card.metrics]}


def _own_columns(index: RunIndex) -> dict[str, tuple[str, bool]]:
    """By name, with `.` between nested keys: its pointer into a case, and whether its values are short."""

    def query(reader: Reader) -> dict[str, tuple[str, bool]]:
        found: dict[str, tuple[str, bool]] = {}
        for case in run_facts.some_cases(reader):
            for holder in ("input", "metadata"):
                for name, pointer, value in _leaves(case.get(holder), "", f"/{holder}", 0):
                    found[name] = pointer, found.get(name, ("", True))[1] and _is_short(value)
        return found

    return index.read("columns", query)


def _leaves(value: Json, name: str, pointer: str, depth: int) -> Iterator[tuple[str, str, Json]]:
    if isinstance(value, dict) and depth < _DEEPEST:
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else key, f"{pointer}/{escape(key)}", depth + 1)
    elif name:
        yield name, pointer, value


def _is_short(value: Json) -> bool:
    parts = value if isinstance(value, list) else [value]
    return all(not isinstance(part, dict | list) and len(as_text(part)) <= _LONGEST_VALUE for part in parts)


def _source(opened: Opened, name: str, of_score: Callable[[Score], Json]) -> Values:
    index, own = opened.index, _own_columns(opened.index)
    metrics = {metric.metric: metric.metric for metric in opened.card.metrics}
    metrics = {judge.id: judge.metric for judge in index.judges if judge.metric in metrics} | metrics
    fact = _OTHER_SPELLINGS.get(bare := name.removeprefix(OF_THE_RUN), bare)
    if name in own:
        return _of_case(own[name][0], index)
    if metric := metrics.get(name):
        scores = index.read(("scores", metric), lambda reader: run_facts.scores_of(reader, metric))
        return {run_id: of_score(score) for run_id, score in scores.items()}
    if fact in _FACTS:
        return _FACTS[fact](index)
    alike = [pointer for column, (pointer, _) in own.items() if column_key(column) == column_key(name)]
    for pointer in [*alike, "/metadata" + (name if name.startswith("/") else f"/{escape(name)}")]:
        if found := _of_case(pointer, index):  # a column that only later rows have, or a pointer into one
            return found
    raise NotFoundError("column", name, [*own, *metrics, *_FACTS])


def groups_by(opened: Opened, name: str) -> dict[str | None, Rows]:
    """The rows that have each value. Numbers come in order, and other values the commonest first."""

    def of_score(score: Score) -> Json:
        if score.status == "measured" and score.passed is None and score.label is None:
            return score.value
        return outcome_of(score).partition(":")[0] if score.value is None else outcome_of(score)

    return opened.index.facts.get(("groups", name), lambda: _groups(opened.index, _source(opened, name, of_score)))


def _groups(index: RunIndex, values: Values) -> dict[str | None, Rows]:
    found = [(row, one) for row, run_id in enumerate(index.run_ids) for one in _each(values.get(run_id))]
    numbers = np.array([number for _, one in found if (number := _number(one)) is not None])
    ranges = _ranges(numbers) if len(np.unique(numbers)) > _MOST_NUMBERS else []
    rows: dict[str | None, dict[int, None]] = defaultdict(dict)
    order: dict[str | None, float] = {}
    for row, one in found:
        label, number = (None, None) if one is None else (as_text(scalar_text(one)), _number(one))
        if number is not None:
            number, label = next(((low, text) for low, high, text in ranges if number <= high), (number, label))
            order[label] = number
        rows[label][row] = None
    labels = sorted(
        rows, key=lambda label: (label is None, label not in order, order.get(label, -len(rows[label])), label)
    )
    return {label: np.array(list(rows[label]), np.int64) for label in labels}


def _each(value: Json) -> list[Json]:
    """A run with no value has the one value None."""
    parts = value if isinstance(value, list) else [value]
    return [part for part in parts if part not in (None, "")] or [None]


def _number(value: Json) -> float | None:
    """Also of a table's cell, where every number is text."""
    if type(value) in (int, float):
        return float(value)
    return float(value) if isinstance(value, str) and _NUMERAL.fullmatch(value) else None


def is_number(value: Json) -> bool:
    return _number(value) is not None


def _ranges(numbers: np.ndarray) -> list[tuple[float, float, str]]:
    """About as many in each, named by the lowest and the highest that it holds."""
    ordered = np.sort(numbers)
    tops = np.unique(np.quantile(ordered, np.linspace(0, 1, _RANGES + 1)[1:], method="inverted_cdf"))
    ends = [0, *ordered.searchsorted(tops, "right").tolist()]
    spans = [(float(ordered[start]), float(ordered[end - 1])) for start, end in pairwise(ends)]
    for digits in (4, 15):
        labels = [" to ".join(dict.fromkeys(_written(end, digits) for end in span)) for span in spans]
        if len(set(labels)) == len(labels):
            break
    return [(low, high, label) for (low, high), label in zip(spans, labels, strict=True)]


def _written(number: float, digits: int) -> str:
    return f"{number:.0f}" if number.is_integer() or abs(number) >= 10**digits else f"{number:.{digits}g}"


def rows_with(opened: Opened, name: str, value: str) -> Rows:
    """`value` is a slice's, or one number out of a range. An empty one stands for none."""
    groups = groups_by(opened, name)
    if (value or None) in groups:
        return groups[value or None]
    if value and _number(value) is None:
        if value in ("pass", "fail", "unmeasured", *get_args(RunStatus)) or not opened.is_finished:
            return np.arange(0)
        raise NotFoundError(f"run whose {name} is", value, filter(None, groups))
    values = _source(opened, name, lambda score: score.value)
    same = (run_id for run_id, one in values.items() if value and _number(value) in map(_number, _each(one)))
    return opened.index.rows_of(same)


def ranks_by(opened: Opened, name: str) -> np.ndarray:
    """For each row, the place of its value among all, or NaN if it has none."""

    def make() -> np.ndarray:
        values = _source(opened, name, lambda score: score.value)
        firsts = [_each(values.get(run_id))[0] for run_id in opened.index.run_ids]
        keys = [None if one is None else _sort_key(one) for one in firsts]
        places = {key: place for place, key in enumerate(sorted(set(filter(None, keys))))}
        return np.array([np.nan if key is None else places[key] for key in keys])

    return opened.index.facts.get(("ranks", name), make)


def _sort_key(value: Json) -> tuple[bool, float, str]:
    number = _number(value)
    return (True, 0, as_text(value).casefold()) if number is None else (False, number, "")

"""What a judge's function is given: the arguments that it names."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from everdict_dagster.harnesses.signatures import signature_of
from everdict_dagster.judges.evidence import contexts_of
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.json import Json, load
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.cases import EXPECTED_COLUMNS
from everdict_dagster.records.data.runs import Run

EVIDENCE: dict[str, Callable[[Run], Any]] = {
    "output": lambda run: run.answer if run.output is None else run.output,
    "answer": lambda run: run.answer,
    "expected": lambda run: run.case.expected,
    "task": lambda run: run.case.task,
    "input": lambda run: run.case.task if run.case.input is None else run.case.input,
    "contexts": contexts_of,
    "metadata": lambda run: run.case.metadata,
    "tags": lambda run: run.case.tags,
    "choices": lambda run: run.case.choices or None,
    "case": lambda run: run.case,
    "tool_calls": lambda run: run.tool_calls,
    "trace": lambda run: run.trace,
    "run": lambda run: run,
}
"""Each gives None where the run lacks it."""
_FOR_KWARGS = ("output", "answer", "expected", "task", "input", "contexts", "metadata", "case")
"""The rest hold times and ids, with which no verdict would ever be reused."""
_LIKE_EXPECTED = {column_key(name) for name in EXPECTED_COLUMNS}


def columns_of(run: Run) -> dict[str, Json]:
    case = run.case
    given = case.input if isinstance(case.input, dict) else {}
    return {**given, **case.metadata, **(run.evidence or {}).get("custom", {})}


def column(run: Run, name: str) -> Json:
    key = column_key(name)
    found = run.case.column_values({key}) | {column_key(name): value for name, value in columns_of(run).items()}
    if key == "context" and found.get(key) is None:
        return run.case.context
    return found.get(key, run.case.expected if key in _LIKE_EXPECTED else None)


def _in_the_form_of(output: Json, expected: str) -> Json:
    """A case holds its expected answer as text, which would never equal an output that is a number or an object."""
    with suppress(ValueError):
        value = load(expected)
        if type(value) is type(output) or {type(value), type(output)} == {int, float}:
            return value
    return expected


class Arguments:
    def __init__(self, function: Callable[..., Any], params: Mapping[str, Json], judge: str) -> None:
        try:
            every = list(signature_of(function).parameters.values())
        except (TypeError, ValueError) as cause:
            raise InputError(f"The entrypoint of the judge {judge} must be a function: {cause}.") from cause
        named = {one.name: one for one in every if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
        self._takes_any = any(one.kind is one.VAR_KEYWORD for one in every)
        self._positional = [one for one in every if one.kind is one.POSITIONAL_ONLY]
        if hasattr(function, "dispatch") and not self._positional:  # `singledispatch` looks only at a positional one
            self._positional = [one for one in every[:1] if one.kind is one.POSITIONAL_OR_KEYWORD]
        self._params = {name: value for name, value in params.items() if name in named or self._takes_any}
        for name in params:
            if name in EVIDENCE:
                raise InputError(f"The judge {judge} has the param {name!r}, which would hide the run's. Rename it.")
            if name not in self._params and "params" not in named:
                raise InputError(f"The function of the judge {judge} takes no {name!r}.{suggest(name, named)}")
        if "params" in named:
            self._params.setdefault("params", dict(params))
        # What `functools.partial` has bound is settled, though it shows as a default.
        settled = {*self._params, *getattr(function, "keywords", ())}
        wanted = dict.fromkeys([*named, *(_FOR_KWARGS if self._takes_any else ())])
        self._names = [name for name in wanted if name not in settled]
        self._settled = settled
        self._compares_output = "output" in named and "answer" not in named
        self._required = [name for name in self._names if name in named and named[name].default is named[name].empty]
        self.required_columns = [name for name in self._required if name not in EVIDENCE]
        if not self._names:
            raise InputError(f"The function of the judge {judge} takes nothing of the run, such as `output`.")

    def of(self, run: Run) -> dict[str, Any]:
        found = {}
        for name in self._names:
            if (value := EVIDENCE[name](run) if name in EVIDENCE else column(run, name)) is not None:
                found[name] = value
        if len(found) < len(self._names) and (lacking := [name for name in self._required if name not in found]):
            raise CannotJudgeError("missing_evidence", f"The function takes, and the run lacks: {', '.join(lacking)}.")
        if self._compares_output and "expected" in found and not isinstance(found.get("output", ""), str):
            found["expected"] = _in_the_form_of(found["output"], found["expected"])
        if self._takes_any:
            for name, value in columns_of(run).items():
                if value is not None and not (name in EVIDENCE or name in self._settled or name == "self"):
                    found.setdefault(name, value)
        return found

    def for_call(self, shown: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Copies, so that what the function does to them reaches no other judge and no other call."""
        given = shown | self._params
        if set(map(type, given.values())) != {str}:
            given = pickle.loads(pickle.dumps(given, pickle.HIGHEST_PROTOCOL))
        return [given.pop(one.name, one.default) for one in self._positional] if self._positional else [], given

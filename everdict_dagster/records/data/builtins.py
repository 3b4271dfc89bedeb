"""The `config` of each built-in judge."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Share, Spec, Text


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as cause:
        raise ValueError(f"{pattern!r} is not a regular expression: {cause}") from cause
    return pattern


def _is_schema(schema: dict[str, Json]) -> dict[str, Json]:
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as cause:
        raise ValueError(f"Not a JSON Schema: {cause.message}") from cause
    return schema


Pattern = Annotated[Label, AfterValidator(_compiles)]


class AnswerMatch(Spec):
    mode: Literal["contains", "exact", "numeric"] = "contains"
    expect: Text | None = None
    tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)
    lists: Literal["any", "whole"] | None = None
    """Whether an expected list holds the accepted answers, or is itself the answer."""


class Regex(Spec):
    pattern: Pattern
    absent: bool = False


class JsonSchema(Spec):
    json_schema: Annotated[dict[str, Json], AfterValidator(_is_schema)] = Field(alias="schema")


class JsonFields(Spec):
    min: Share = 1
    """The share of the fields that must be right."""
    extra: Literal["ignore", "forbid"] = "ignore"
    ignore: list[Annotated[str, Field(pattern="^/")]] = Field(default_factory=list)
    """JSON Pointers."""


class Similarity(Spec):
    min: Share | None = None
    """Without it, the judge neither passes nor fails a run."""
    lists: Literal["any", "whole"] = "any"
    """Whether an expected list holds the accepted answers, of which the closest counts, or is itself the answer."""


class ExpectedCall(Spec):
    name: Label
    args: dict[str, Json] = Field(default_factory=dict)


ExpectedCalls = list[
    Annotated[ExpectedCall, BeforeValidator(lambda call: {"name": call} if isinstance(call, str) else call)]
]


class ToolCalls(Spec):
    expect: ExpectedCalls | None = None
    mode: Literal["any_order", "in_order", "exact"] = "any_order"
    forbid: list[Label] = Field(default_factory=list)


class Ceiling(Spec):
    max: float | None = Field(default=None, ge=0)


class JudgedItems(Spec):
    k: int = Field(default=10, ge=1)
    only_list: str | None = Field(default=None, alias="list")
    """The JSON Pointer of the one list to score. By default all lists are ranked together."""
    max_list: int | None = Field(default=None, ge=1)
    max_depth: int | None = Field(default=None, ge=0)


CONFIGS: dict[str, type[Spec]] = {
    "answer-match": AnswerMatch,
    "regex": Regex,
    "json-schema": JsonSchema,
    "json-fields": JsonFields,
    "token-f1": Similarity,
    "edit-similarity": Similarity,
    "tool-calls": ToolCalls,
    "judged-items": JudgedItems,
    "steps": Ceiling,
    "cost": Ceiling,
    "latency": Ceiling,
}

REVISIONS = {"answer-match": 2, "regex": 2, "json-schema": 2, "tool-calls": 2, "judged-items": 3}
"""Part of a judge's digest, for each rule that has changed. Raise one whenever a run's result could differ."""
GRADERS_REVISION = 2
"""Likewise for the cases' graders, `answer-match` among them."""

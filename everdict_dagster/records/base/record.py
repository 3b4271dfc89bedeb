"""The bases of our typed records, and the field types that they share."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import repeat
from operator import is_not
from typing import Annotated, Any, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic import model_validator as validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from everdict_dagster.records.base.errors import EverdictWarning, InputError, suggest
from everdict_dagster.records.base.json import Json, dump, plain


class Decimal(float):
    """A number that remembers how it was typed, so that `version: 1.10` is not read as 1.1."""

    typed: str

    def __new__(cls, typed: str) -> Self:
        number = super().__new__(cls, typed)
        number.typed = typed
        return number


def scalar_text(value: object) -> object:
    """A number or a boolean as the text that it was typed as; anything else unchanged."""
    if type(value) is str:  # the usual case
        return value
    if isinstance(value, Decimal):
        return value.typed
    return dump(value) if isinstance(value, int | float) else value


_AS_TEXT = BeforeValidator(scalar_text, json_schema_input_type=str | float)
Text = Annotated[str, _AS_TEXT]
Label = Annotated[str, Field(min_length=1), _AS_TEXT]
Interval = tuple[float, float]
Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


class Record(BaseModel):
    """Immutable; snake_case in Python and camelCase on the wire."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True, defer_build=True
    )

    def to_json(self) -> dict[str, Json]:
        return self.model_dump(mode="json")

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Spec(Record):
    """A record that people write. An unknown key is an error, or a warning under the context `lenient`."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})

    @validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, (dict, Mapping)):  # a dict is told at once
            return data
        known = _keys_of(cls)
        if type(data) is dict and known.issuperset(data) and all(map(is_not, data.values(), repeat(None))):
            return data
        for key in data:
            if key in known:
                continue
            hint = suggest(str(key), (field.alias or name for name, field in cls.model_fields.items()))
            if not (source := (info.context or {}).get("lenient")):
                details = {"key": key, "hint": hint}
                raise PydanticCustomError("unknown_key", "Unknown key '{key}'.{hint}", details)
            warnings.warn(f"{source}: ignoring the unknown key {key!r}.{hint}", EverdictWarning, stacklevel=1)
        # `judges:` with nothing after it means that there are none.
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def defaults(cls) -> Self:
        """As a field's default. Calling the class would build its validator when its module is imported."""
        return cast("Self", cls.model_construct())

    def to_json(self) -> dict[str, Json]:
        """Defaults are left out, so that a field added later changes no digest."""
        return self.model_dump(mode="json", exclude_defaults=True)


@cache
def _keys_of(spec: type[Spec]) -> frozenset[str]:
    return frozenset(spec.model_fields) | {field.alias or "" for field in spec.model_fields.values()}


def first_problem(error: ValidationError, data: Json) -> tuple[list[str | int], str]:
    return describe_problems(error.errors(), data)


def describe_problems(problems: Sequence[ErrorDetails], data: Json, whole: str = "") -> tuple[list[str | int], str]:
    """Where in `data` the most telling problem is, and a sentence that says what it is. `whole` names all of it."""
    problem = max(problems, key=lambda found: len(_path_in(data, found)))
    path = _path_in(data, problem)
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing" and problem["loc"]:
        message = f"The key {problem['loc'][-1]!r} is missing"
    elif problem["type"] == "union_tag_not_found":
        message = "The key 'kind' is missing"
    elif problem["type"] not in ("value_error", "unknown_key") and isinstance(problem["input"], str | int | float):
        message = f"{message}, not {dump(plain(problem['input']))[:80]}"
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".") or whole
    return path, f"{place}{': ' if place else ''}{message}{'' if message.endswith(('.', '?')) else '.'}"


def _path_in(data: Json, problem: ErrorDetails) -> list[str | int]:
    """Pydantic's location without the names of union members, which are not in the user's file."""
    steps = list(problem["loc"])
    if problem["type"] == "unknown_key":
        steps.append(problem["ctx"]["key"])
    path: list[str | int] = []
    at_new_object = True
    for step in steps:
        if isinstance(data, Mapping) and at_new_object and data.get("kind") == step:
            at_new_object = False
        elif (isinstance(data, Mapping) and step in data) or (isinstance(data, list) and step in range(len(data))):
            path.append(step)
            data, at_new_object = data[step], True  # type: ignore[index]
    return path


def validated[SpecType: Spec](spec: type[SpecType], data: Json) -> SpecType:
    try:
        return spec.model_validate(data)
    except ValidationError as cause:
        raise InputError(first_problem(cause, data)[1]) from None  # the cause quotes the input, which may be a key

"""Validators that are built only for the specs in use. Building them all would slow every command's start."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, Field, GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema


def adapter_for(annotation: Any, data: object) -> TypeAdapter[Any]:
    """Of a union of kinds, that of the kind which `data` names. If it names none, the union's says what is wrong."""
    kind = data.get("kind") if isinstance(data, dict) else None
    member = _kinds(annotation).get(kind) if isinstance(kind, str) else None
    return _adapter(annotation) if member is None else _kind_adapter(member)


@cache
def _kinds(annotation: Any) -> dict[str, type[BaseModel]]:
    members = get_args(get_args(annotation)[0]) if get_origin(annotation) is Annotated else ()
    return {kind: member for member in members for kind in get_args(member.model_fields["kind"].annotation)}


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()  # so that the class and the adapter share one validator
    return TypeAdapter(annotation)


@cache
def _kind_adapter(member: type[BaseModel]) -> TypeAdapter[Any]:
    """A union of one, so that its errors are placed as the whole union's are."""
    member.model_rebuild()
    tagged: Any = Annotated[member, Field(discriminator="kind")]
    return TypeAdapter(tagged)


@dataclass(frozen=True)
class OnDemand:
    """Marks a type whose validator is no part of its holder's: `Annotated[Thing, OnDemand(Thing)]`."""

    annotation: Any

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, _: core_schema.CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(_adapter(self.annotation).core_schema)

    def _validate(self, data: object, info: core_schema.ValidationInfo) -> object:
        if isinstance(data, BaseModel) and type(data) in (self.annotation, *_kinds(self.annotation).values()):
            return data
        return adapter_for(self.annotation, data).validate_python(data, context=info.context)

"""What all versioned specs have, and a reference to one."""

from typing import Literal, Self

from pydantic import Field, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import LATEST, Identifier, Version, split_reference
from everdict_dagster.records.base.record import Label, Spec, Text

Kind = Literal["dataset", "harness", "judge", "model", "rubric"]


class Versioned(Spec):
    id: Identifier
    version: Version | None = None
    description: Text | None = None
    tags: list[Label] = Field(default_factory=list)

    @property
    def source_file(self) -> str | None:
        """A file of the project whose text, and not its name, is part of the version."""
        return None

    @property
    def identity(self) -> dict[str, Json]:
        """What is digested and registered."""
        return self.to_json()

    def with_source(self, text: str) -> Self:
        return self

    @property
    def reference(self) -> str:
        return f"{self.id}@{self.version}" if self.version else self.id


class Reference(Spec):
    id: Label
    version: Label = LATEST

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string"}, handler(schema)]}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return dict(zip(("id", "version"), split_reference(given), strict=True)) if isinstance(given, str) else given

    def __str__(self) -> str:
        return f"{self.id}@{self.version}"

"""The spec of a dataset."""

from typing import Any, Literal, Self

from pydantic import Field, InstanceOf, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.base.json import Json, frame_rows, is_frame
from everdict_dagster.records.base.record import Label
from everdict_dagster.records.base.versioned import Versioned
from everdict_dagster.records.data.cases import Case


class DatasetSpec(Versioned):
    path: Label | None = None
    sheet: Label | None = None
    columns: dict[str, Label] = Field(default_factory=dict)
    choices_by: Literal[0, 1, "letter", "text"] | None = None
    """How the answers name their choices, where the rows leave it open: by counting from 0 or 1, or as said."""
    cases: list[dict[str, Json] | SkipJsonSchema[InstanceOf[Case]]] | None = None
    produced_by: Json = None

    @field_validator("cases", mode="before")
    @classmethod
    def _from_dataframe(cls, cases: Any) -> Any:
        return frame_rows(cases) if is_frame(cases) else cases

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.cases is None):
            raise ValueError("A dataset needs either `path` or `cases`")
        if self.sheet and not (self.path or "").lower().endswith(".xlsx"):
            raise ValueError("`sheet` needs a `path` that ends in .xlsx")
        return self

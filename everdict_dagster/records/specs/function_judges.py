"""The spec of a judge that is a Python function."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field, FiniteFloat, field_serializer, field_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.base.json import Json, plain
from everdict_dagster.records.base.names import check_entrypoint
from everdict_dagster.records.base.record import Label, Seconds
from everdict_dagster.records.specs.judge_base import JudgeBase


class PythonJudgeSpec(JudgeBase):
    kind: Literal["python"]
    entrypoint: str | SkipJsonSchema[Callable[..., Any]]
    params: dict[str, Json] = Field(default_factory=dict)
    """Further arguments of the function. A class is made with them."""
    pass_threshold: FiniteFloat | None = None
    """Without it, a number neither passes nor fails."""
    files: list[Label] = Field(default_factory=list)
    """Globs of further files that make it what it is, such as prompts."""
    timeout_sec: Seconds = 600
    source_digest: SkipJsonSchema[str | None] = None
    """Frozen into the version when it is used."""
    gives_verdict = None

    @field_validator("entrypoint")
    @classmethod
    def _module_and_function(cls, entrypoint: object) -> object:
        return check_entrypoint(entrypoint, "scorers:cited")

    @field_validator("params")
    @classmethod
    def _storable(cls, params: dict[str, Json]) -> Json:
        try:
            return plain(params, strict=True)
        except (TypeError, ValueError) as cause:
            raise ValueError(f"They are stored with the version, so they must be JSON values ({cause})") from cause

    @field_serializer("entrypoint")
    def _by_name(self, entrypoint: object) -> str:
        return self.function_name

    @property
    def function_name(self) -> str:
        if isinstance(self.entrypoint, str):
            return self.entrypoint
        named = self.entrypoint if hasattr(self.entrypoint, "__qualname__") else type(self.entrypoint)
        return f"{named.__module__}:{named.__qualname__}"

"""The specs of judges."""

import ast
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from everdict_dagster.records.base.errors import suggest
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Seconds
from everdict_dagster.records.data.builtins import CONFIGS
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec
from everdict_dagster.records.specs.judge_base import JudgeBase
from everdict_dagster.records.specs.models import ModelBinding, Provider
from everdict_dagster.records.specs.panel_judges import JuryJudgeSpec, PairwiseJudgeSpec
from everdict_dagster.records.specs.prompted_judges import HarnessJudgeSpec, ModelJudgeSpec


class BuiltinJudgeSpec(JudgeBase):
    kind: Literal["builtin"]
    grader: str
    config: dict[str, Json] = Field(default_factory=dict, validate_default=True)

    @field_validator("grader")
    @classmethod
    def _known_grader(cls, grader: str) -> str:
        if grader not in CONFIGS:
            raise ValueError(f"There is no built-in grader {grader!r}.{suggest(grader, CONFIGS)}")
        return grader

    @field_validator("config")
    @classmethod
    def _fits_grader(cls, config: dict[str, Json], info: ValidationInfo) -> dict[str, Json]:
        if "grader" not in info.data:
            return config
        return CONFIGS[info.data["grader"]].model_validate(config, context=info.context).to_json()


class CodeJudgeSpec(JudgeBase):
    kind: Literal["code"]
    language: Literal["python", "node"]
    code: Label | None = None
    path: Label | None = None
    """A file of the project. Its text, not its name, is frozen into the version as `code`."""
    entrypoint: Label | None = None
    image: Label | None = None
    runtime: Label | None = None
    model: ModelBinding | None = None
    provider: Provider = "anthropic"
    network: bool = False
    docker_only: bool = False
    """Even where the operator's runtime is local. The server sets it on all that it is sent."""
    timeout_sec: Seconds = 600
    memory_mb: int = Field(default=1024, ge=64)
    gives_verdict = None

    @property
    def source_file(self) -> str | None:
        return self.path

    def code_problems(self) -> list[str]:
        if self.code and self.code.isspace():
            return ["Its code is empty."]
        try:
            ast.parse(self.code if self.code and self.language == "python" else "")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as problem:
            return [f"Its code does not parse: {problem}."]
        return []

    def with_source(self, text: str) -> Self:
        return self.replace(code=text, path=None)

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if not (self.code or self.path or self.entrypoint):
            raise ValueError("A code judge needs `code`, `path` or `entrypoint`")
        if self.code and self.path:
            raise ValueError("Give `code` or `path`, not both")
        return self


JudgeSpec = Annotated[
    BuiltinJudgeSpec
    | CodeJudgeSpec
    | PythonJudgeSpec
    | ModelJudgeSpec
    | HarnessJudgeSpec
    | JuryJudgeSpec
    | PairwiseJudgeSpec,
    Field(discriminator="kind"),
]

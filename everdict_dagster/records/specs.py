"""The versioned things that a project declares: datasets, harnesses and judges."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.builtins import CONFIGS
from everdict_dagster.records.canonical import Json, frame_rows, is_frame
from everdict_dagster.records.cases import DEFAULT_TIMEOUT_SEC, Case
from everdict_dagster.records.commands import CommandHarnessSpec
from everdict_dagster.records.errors import suggest
from everdict_dagster.records.model import Label, Seconds, Share, Spec, Text
from everdict_dagster.records.models import ModelBinding, Prompted, Provider
from everdict_dagster.records.names import Version
from everdict_dagster.records.scores import Direction
from everdict_dagster.records.versioned import Reference, Versioned


class DatasetSpec(Versioned):
    path: Label | None = None
    columns: dict[str, Label] = Field(default_factory=dict)
    cases: list[dict[str, Json] | SkipJsonSchema[Case]] | None = None
    produced_by: Json = None

    @field_validator("cases", mode="before")
    @classmethod
    def _from_dataframe(cls, cases: Any) -> Any:
        return frame_rows(cases) if is_frame(cases) else cases

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.cases is None):
            raise ValueError("A dataset needs either `path` or `cases`")
        return self


class HarnessBase(Versioned):
    subject: Literal["agent", "flow"] = "agent"


class PythonHarnessSpec(HarnessBase):
    kind: Literal["python"]
    entrypoint: str | SkipJsonSchema[Callable[..., Any]]
    files: list[Label] = Field(default_factory=list)
    """Globs of further files that make it what it is, such as prompts."""
    timeout_sec: Seconds = DEFAULT_TIMEOUT_SEC

    @field_validator("entrypoint")
    @classmethod
    def _module_and_function(cls, entrypoint: object) -> object:
        if isinstance(entrypoint, str):
            module, _, function = entrypoint.partition(":")
            if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
                raise ValueError(f"Expected `module:function`, such as `my_agent:answer`, not {entrypoint!r}")
        return entrypoint

    @field_serializer("entrypoint")
    def _by_name(self, entrypoint: str | Callable[..., Any]) -> str:
        if isinstance(entrypoint, str):
            return entrypoint
        named = entrypoint if hasattr(entrypoint, "__qualname__") else type(entrypoint)
        return f"{named.__module__}:{named.__qualname__}"


class ModelHarnessSpec(HarnessBase):
    kind: Literal["model"]
    model: ModelBinding
    provider: Provider = "anthropic"
    system: Text | None = None
    prompt: Label = "{task}"

    @field_validator("prompt")
    @classmethod
    def _shows_the_case(cls, prompt: str) -> str:
        if "{task}" not in prompt and "{input}" not in prompt:
            raise ValueError("The prompt must hold {task} or {input}. Instructions alone go in `system`")
        return prompt


HarnessSpec: TypeAlias = Annotated[
    PythonHarnessSpec | ModelHarnessSpec | CommandHarnessSpec, Field(discriminator="kind")
]


class Requirement(Spec):
    kind: Literal["final_answer", "tool_call", "artifact", "span", "dom", "screenshot"]
    name: Label | None = None
    role: Label | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, self.role)))


class JudgeBase(Versioned):
    version: Version
    requires: list[Requirement] = Field(default_factory=list)
    direction: Direction | None = None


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

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if not (self.code or self.path or self.entrypoint):
            raise ValueError("A code judge needs `code`, `path` or `entrypoint`")
        if self.code and self.path:
            raise ValueError("Give `code` or `path`, not both")
        return self


class PromptedJudgeBase(JudgeBase, Prompted):
    rubric: str | Reference | None = None
    inputs: list[Literal["trace", "dom", "screenshot"]] = Field(default=["trace"], min_length=1)
    pass_threshold: Share | None = None
    max_evidence_chars: int = Field(default=24_000, ge=200)


class ModelJudgeSpec(PromptedJudgeBase):
    kind: Literal["model"]
    model: ModelBinding
    provider: Provider = "anthropic"

    @model_validator(mode="after")
    def _has_a_question(self) -> Self:
        if not (self.rubric or self.criteria or self.prompt_template):
            raise ValueError("A model judge needs a `rubric`, `criteria` or a `promptTemplate`")
        return self


class HarnessJudgeSpec(PromptedJudgeBase):
    kind: Literal["harness"]
    harness: Reference
    runtime: Label | None = None


JudgeSpec: TypeAlias = Annotated[
    BuiltinJudgeSpec | CodeJudgeSpec | ModelJudgeSpec | HarnessJudgeSpec, Field(discriminator="kind")
]
